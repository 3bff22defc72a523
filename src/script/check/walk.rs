//! Going through a script in the order in which it runs, keeping track of variables and their types.

use std::sync::Arc;

use rhai::{ASTFlags, Dynamic, Expr, FnPtr, ImmutableString, Position, ScriptFuncDef, Stmt};

use super::{
    Language,
    facts::body_of,
    literals::Verdicts,
    sources::{self, Script},
};
use crate::{
    base::{Error, Order, text},
    script::{errors, types::Type},
};

pub struct Variable {
    name: ImmutableString,
    holds: Type,
    /// The value of a `const` that is a literal.
    pub constant: Option<Dynamic>,
}

pub struct Walk<'a> {
    pub language: &'a Language,
    pub all: &'a [Script],
    pub script: &'a Script,
    /// The script, then those that import it: Rhai lets a module use their functions and modules too.
    pub visible: Vec<&'a Script>,
    pub verdicts: &'a mut Verdicts,
    pub findings: Vec<Error>,
    scope: Vec<Variable>,
}

pub fn findings(language: &Language, all: &[Script], index: usize, verdicts: &mut Verdicts) -> Vec<Error> {
    let (script, visible) = (&all[index], sources::with_importers(all, index));
    let mut walk = Walk { language, all, script, visible, verdicts, findings: script.findings.clone(), scope: vec![] };
    walk.block(script.ast.as_ref().map_or(&[], |ast| ast.statements()));
    for function in script.facts.functions.values().flatten().filter(|function| !is_closure(&function.name)) {
        walk.function(function, 0, Type::Any);
    }
    let place = |error: &Error| (error.locations.last().map(|at| (at.line, at.column)), error.message.clone());
    walk.findings.order_by_key(place);
    walk.findings.dedup_by_key(|error| place(error));
    walk.findings
}

pub fn is_closure(function: &str) -> bool {
    function.contains('$')
}

/// If the expression is a closure: the name of its function, and how many variables it captures.
pub fn closure_in(expression: &Expr) -> Option<(String, usize)> {
    // Rhai writes a closure that captures as a block that shares its variables and curries it with them.
    let (pointer, captured) = match expression {
        Expr::Stmt(block) => match block.statements() {
            [Stmt::Share(shared), Stmt::Expr(curried)] => match &**curried {
                Expr::FnCall(curry, _) => (curry.args.first()?, shared.len()),
                _ => return None,
            },
            _ => return None,
        },
        _ => (expression, 0),
    };
    let Expr::DynamicConstant(value, _) = pointer else { return None };
    value.read_lock::<FnPtr>().map(|closure| (closure.fn_name().into(), captured))
}

impl Walk<'_> {
    pub fn report(&mut self, error: Error, position: Position) {
        self.findings.push(self.script.place(error, position));
    }

    pub fn lookup(&self, name: &str) -> Option<&Variable> {
        self.scope.iter().rev().find(|variable| variable.name == name)
    }

    fn declare(&mut self, name: &ImmutableString, first: Type, constant: Option<Dynamic>) {
        let facts = &self.script.facts;
        let holds = match first {
            _ if facts.reassigned.contains(name) => Type::Any,
            Type::Handles(_) if facts.refilled.contains(name) => Type::Array,
            _ => first,
        };
        self.scope.push(Variable { name: name.clone(), holds, constant });
    }

    /// A closure's first parameters are the `captured` variables, which are in scope already.
    fn function(&mut self, function: &Arc<ScriptFuncDef>, captured: usize, first: Type) {
        let outer = self.scope.len();
        for (index, name) in function.params.iter().skip(captured).enumerate() {
            self.declare(name, if index == 0 { first } else { Type::Any }, None);
        }
        self.block(&body_of(function));
        self.scope.truncate(outer);
    }

    fn block(&mut self, statements: &[Stmt]) {
        let outer = self.scope.len();
        statements.iter().for_each(|statement| self.statement(statement));
        self.scope.truncate(outer);
    }

    fn statement(&mut self, statement: &Stmt) {
        match statement {
            Stmt::Var(declaration, flags, _) => {
                let holds = self.expression(&declaration.1);
                let constant = self.literal(&declaration.1).filter(|_| flags.contains(ASTFlags::CONSTANT));
                self.declare(&declaration.0.name, holds, constant);
            }
            Stmt::If(flow, _) | Stmt::While(flow, _) | Stmt::Do(flow, ..) => {
                self.expression(&flow.expr);
                self.block(flow.body.statements());
                self.block(flow.branch.statements());
            }
            Stmt::For(parts, _) => {
                let ((item, counter, flow), outer) = (&**parts, self.scope.len());
                let items = self.expression(&flow.expr);
                self.declare(&item.name, items.item(), None);
                if let Some(counter) = counter {
                    self.declare(&counter.name, Type::Int, None);
                }
                self.block(flow.body.statements());
                self.scope.truncate(outer);
            }
            Stmt::Switch(parts, _) => {
                self.each(
                    [&parts.0].into_iter().chain(parts.1.expressions.iter().flat_map(|arm| [&arm.lhs, &arm.rhs])),
                );
            }
            Stmt::Assignment(assignment) => self.assignment(&assignment.1.lhs, &assignment.1.rhs),
            Stmt::FnCall(call, position) => drop(self.call(call, None, *position)),
            Stmt::Block(block) => self.block(block.statements()),
            Stmt::Expr(value) | Stmt::Return(Some(value), ..) | Stmt::BreakLoop(Some(value), ..) => {
                self.each([&**value])
            }
            Stmt::Import(import, _) => self.each([&import.0]),
            _ => {}
        }
    }

    fn assignment(&mut self, target: &Expr, value: &Expr) {
        self.expression(value);
        if let Expr::Dot(chain, ..) = target
            && let Expr::Property(property, position) = &chain.rhs
            && let Type::Handle(_) = self.expression(&chain.lhs)
        {
            return self.report(errors::read_only(&property.2), *position);
        }
        self.expression(target);
    }

    fn each<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr>) {
        for expression in expressions {
            self.expression(expression);
        }
    }

    /// `item` is what a closure's first parameter will be.
    pub fn argument(&mut self, expression: &Expr, item: Type) -> Type {
        if let Some((name, captured)) = closure_in(expression) {
            let script = self.script;
            for function in script.facts.functions.get(&*name).into_iter().flatten() {
                self.function(function, captured, item);
            }
            return Type::Closure;
        }
        self.plain(expression)
    }

    fn expression(&mut self, expression: &Expr) -> Type {
        self.argument(expression, Type::Any)
    }

    /// Any expression but a closure.
    fn plain(&mut self, expression: &Expr) -> Type {
        let (parts, gives): (Vec<&Expr>, _) = match expression {
            Expr::BoolConstant(..) => (vec![], Type::Bool),
            Expr::IntegerConstant(..) => (vec![], Type::Int),
            Expr::FloatConstant(..) => (vec![], Type::Float),
            Expr::StringConstant(..) => (vec![], Type::String),
            Expr::InterpolatedString(parts, _) => (parts.iter().collect(), Type::String),
            Expr::Array(items, _) => (items.iter().collect(), Type::Array),
            Expr::Map(map, _) => (map.0.iter().map(|(_, value)| value).collect(), Type::Map),
            Expr::And(parts, _) | Expr::Or(parts, _) => (parts.iter().collect(), Type::Bool),
            Expr::Coalesce(parts, _) => (parts.iter().collect(), Type::Any),
            Expr::Variable(variable, _, position) if variable.2.is_empty() => {
                return self.variable(&variable.1, *position);
            }
            Expr::Variable(variable, _, position) => return self.exported(&variable.2, &variable.1, *position),
            Expr::FnCall(call, position) => return self.call(call, None, *position),
            Expr::Dot(chain, ..) | Expr::Index(chain, ..) => {
                let root = self.expression(&chain.lhs);
                return self.rest_of_chain(root, expression);
            }
            Expr::Stmt(block) => {
                self.block(block.statements());
                return Type::Any;
            }
            _ => return Type::Any,
        };
        self.each(parts);
        gives
    }

    fn variable(&mut self, name: &str, position: Position) -> Type {
        if let Some(variable) = self.lookup(name) {
            return variable.holds;
        }
        // The bare name of a function is a pointer to it.
        if !self.visible.iter().any(|script| script.facts.has_open_scopes || script.facts.functions.contains_key(name))
        {
            let known: Vec<&str> = self.scope.iter().map(|variable| variable.name.as_str()).collect();
            let mut error = errors::no_variable(name);
            if text::closest(name, &known).is_some() {
                error = error.suggest(name, known);
            }
            self.report(error, position);
        }
        Type::Any
    }

    /// Follows the right side of a dot or index, whose left side gave `left`.
    fn rest_of_chain(&mut self, left: Type, link: &Expr) -> Type {
        let (rest, is_index, ends) = match link {
            Expr::Dot(chain, ..) => (&chain.rhs, false, false),
            Expr::Index(chain, flags, _) => (&chain.rhs, true, flags.contains(ASTFlags::BREAK)),
            _ => return left,
        };
        let (step, further) = match rest {
            Expr::Dot(chain, ..) | Expr::Index(chain, ..) if !ends => (&chain.lhs, Some(rest)),
            _ => (rest, None),
        };
        let gives = match step {
            _ if is_index => match self.expression(step) {
                Type::Int => left.item(),
                _ => Type::Any,
            },
            Expr::Property(property, position) => self.property(left, &property.2, *position),
            Expr::MethodCall(call, position) => self.call(call, Some(left), *position),
            _ => Type::Any,
        };
        further.map_or(gives, |further| self.rest_of_chain(gives, further))
    }
}
