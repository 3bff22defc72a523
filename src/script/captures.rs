//! Rhai locks a captured variable during a method call on it, so `n.pods().all(|p| p.node == n)` is a
//! data race. For handles we avoid the lock; for the rest we find the place, which Rhai does not give.

use std::collections::HashSet;

use rhai::{AST, ASTNode, Dynamic, Expr, Position, Stmt};

use crate::{base::Error, drill::Handle};

/// A method call whose closure captures the variable that the call starts from.
struct Hazard {
    variable: String,
    source: String,
    position: Position,
}

#[derive(Default)]
pub struct Captures {
    reassigned: HashSet<String>,
    hazards: Vec<Hazard>,
    /// The captured variable that was used last, and so the one that a data race is about.
    latest: String,
}

fn variable_name(expression: &Expr) -> Option<&str> {
    match expression {
        Expr::Variable(variable, ..) => Some(&variable.1),
        _ => None,
    }
}

impl Captures {
    pub fn scan(&mut self, ast: &AST) {
        ast.walk(&mut |path| {
            match path {
                [.., ASTNode::Stmt(Stmt::Assignment(assignment))] => {
                    self.reassigned.extend(variable_name(&assignment.1.lhs).map(Into::into));
                }
                [outer @ .., ASTNode::Expr(Expr::FnCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _))]
                    if call.name == "curry" =>
                {
                    let roots = outer.iter().filter_map(|node| match node {
                        ASTNode::Expr(Expr::Dot(chain, ..)) => Some((variable_name(&chain.lhs)?, chain.lhs.position())),
                        _ => None,
                    });
                    for (variable, position) in
                        roots.filter(|(root, _)| call.args.iter().any(|argument| variable_name(argument) == Some(root)))
                    {
                        self.hazards.push(Hazard {
                            variable: variable.into(),
                            source: ast.source().unwrap_or_default().into(),
                            position,
                        });
                    }
                }
                _ => {}
            }
            true
        });
    }

    /// Returns a copy of a captured handle to avoid Rhai's lock, unless the script reassigns the variable.
    pub fn substitute(&mut self, name: &str, value: &Dynamic) -> Option<Dynamic> {
        name.clone_into(&mut self.latest);
        let handle = (!self.reassigned.contains(name)).then(|| value.read_lock::<Handle>())??;
        Some(Dynamic::from(handle.clone()))
    }

    /// The error for a data race, and its place if that is known.
    pub fn data_race(&self) -> (Error, Option<(String, Position)>) {
        let name = &self.latest;
        let error = Error::usage(format!("`{name}` is locked while a method runs on it, so a closure cannot use it"))
            .help(format!("bind the list first, as in `let list = {name};` or `let list = {name}.pods();`, and call the method on `list`"));
        let hazard = self.hazards.iter().find(|hazard| hazard.variable == *name);
        (error, hazard.map(|hazard| (hazard.source.clone(), hazard.position)))
    }
}
