//! Comparisons whose result is thrown away. They look like checks, and check nothing.

use rhai::{AST, ASTNode, Expr, FnCallExpr, Position, Stmt};

use super::check::{COMPARISONS, body_of, closure_in};
use crate::base::{Error, Order};

/// The functions that only return a bool.
const QUESTIONS: [&str; 8] =
    ["!", "contains", "is_empty", "starts_with", "ends_with", "has_taint", "tolerates", "can_i"];
/// The properties that only return a bool.
const FLAGS: [&str; 7] = ["ready", "working", "exists", "cordoned", "terminating", "unschedulable", "is_empty"];

struct Search<'a> {
    ast: &'a AST,
    found: Vec<Position>,
}

/// In the order of their lines.
pub fn find(ast: &AST) -> Vec<(Error, Position)> {
    let mut search = Search { ast, found: vec![] };
    search.discard(ast.statements());
    ast.iter_fn_def().for_each(|function| search.discard_all_but_last(&body_of(function)));
    ast.walk(&mut |path| {
        match path.last() {
            Some(ASTNode::Expr(Expr::Stmt(block)) | ASTNode::Stmt(Stmt::Block(block))) => {
                search.discard_all_but_last(block.statements());
            }
            Some(ASTNode::Stmt(Stmt::If(flow, _))) => {
                search.discard_all_but_last(flow.body.statements());
                search.discard_all_but_last(flow.branch.statements());
            }
            Some(ASTNode::Stmt(Stmt::While(flow, _) | Stmt::Do(flow, ..))) => search.discard(flow.body.statements()),
            Some(ASTNode::Stmt(Stmt::For(parts, _))) => search.discard(parts.2.body.statements()),
            _ => {}
        }
        true
    });
    search.found.order();
    search.found.dedup();
    let error = Error::usage("the result of this comparison is thrown away, so it checks nothing")
        .help("put it in assert(…), or join it to the rest of the condition with &&");
    search.found.into_iter().map(|position| (error.clone(), position)).collect()
}

impl Search<'_> {
    /// The last statement of a block is its value, even with a semicolon.
    fn discard_all_but_last(&mut self, statements: &[Stmt]) {
        self.discard(&statements[..statements.len().saturating_sub(1)]);
    }

    fn discard(&mut self, statements: &[Stmt]) {
        let last = |statements: &'_ [Stmt]| statements.len().saturating_sub(1);
        for statement in statements {
            match statement {
                Stmt::Block(block) => self.discard(&block.statements()[last(block.statements())..]),
                Stmt::If(flow, _) => {
                    for block in [flow.body.statements(), flow.branch.statements()] {
                        self.discard(&block[last(block)..]);
                    }
                }
                Stmt::Expr(value) if self.only_answers(value, true) => self.found.push(value.start_position()),
                Stmt::FnCall(call, position) if self.call_only_answers(call, true) => self.found.push(*position),
                _ => {}
            }
        }
    }

    /// With `follow`, it looks into a function or closure that is nothing but such an expression.
    fn only_answers(&self, expression: &Expr, follow: bool) -> bool {
        match expression {
            Expr::FnCall(call, _) | Expr::MethodCall(call, _) => self.call_only_answers(call, follow),
            // `a == b || fail()` acts on its comparison.
            Expr::And(parts, _) | Expr::Or(parts, _) => {
                parts.last().is_some_and(|last| self.only_answers(last, follow))
            }
            Expr::Dot(chain, ..) => self.only_answers(&chain.rhs, follow),
            Expr::Index(chain, ..) => matches!(chain.rhs, Expr::Dot(..)) && self.only_answers(&chain.rhs, follow),
            Expr::Property(property, _) => FLAGS.contains(&&*property.2),
            _ => false,
        }
    }

    fn call_only_answers(&self, call: &FnCallExpr, follow: bool) -> bool {
        let closure = call.args.last().filter(|_| ["all", "some"].contains(&&*call.name)).and_then(closure_in);
        let name = closure.map_or(call.name.to_string(), |(name, _)| name);
        let mut defined = self.ast.iter_fn_def().filter(|function| function.name == name).peekable();
        if defined.peek().is_none() || !call.namespace.is_empty() {
            return call.namespace.is_empty() && COMPARISONS.iter().chain(&QUESTIONS).any(|known| *known == name);
        }
        follow
            && defined.all(|function| match &body_of(function)[..] {
                [Stmt::Expr(value)] => self.only_answers(value, false),
                [Stmt::FnCall(call, _)] => self.call_only_answers(call, false),
                _ => false,
            })
    }
}

#[cfg(test)]
mod tests {
    fn count(script: &str) -> usize {
        super::find(&crate::script::engine::unbound().compile(script).unwrap()).len()
    }

    #[test]
    fn a_comparison_counts_only_where_its_value_goes_nowhere() {
        for script in [
            "a == 1;",
            "f(|| { a < 1; b == 2 });",
            "for a in b { a != 1 }",
            "if a { b >= 1 } f();",
            "a && b == 1; f();",
            "!a.b; f();",
            "a[0].has_taint(b);",
            "a.pods().all(|p| p.ready);",
            "fn holds(a) { a == 1 } holds(2);",
        ] {
            assert_eq!(count(script), 1, "{script}");
        }
        for script in [
            "let a = b == 1; assert(a == b);",
            "f(|| { g(); if a { b == 1 } else { b == 2; } });",
            "a == 1 || fail();",
            "a.all(|p| { assert(p); true });",
            "fn contains(a) { a.delete(); } contains(1);",
            "a[b == 1];",
        ] {
            assert_eq!(count(script), 0, "{script}");
        }
    }
}
