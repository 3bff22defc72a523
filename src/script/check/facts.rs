//! What must be known about a whole file before any line of it can be judged.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use rhai::{AST, ASTFlags, ASTNode, Expr, FnCallExpr, ImmutableString, Module, Position, ScriptFuncDef, Stmt};

/// Rhai's functions that can put anything into an array.
const FILLERS: [&str; 7] = ["push", "insert", "append", "set", "pad", "splice", "for_each"];

pub struct Import {
    /// Absent unless it is a literal.
    pub path: Option<ImmutableString>,
    pub alias: ImmutableString,
    pub position: Position,
    pub always_runs: bool,
}

#[derive(Default)]
pub struct Facts {
    /// Overloads by name. Closures are here too, under names that no script can write.
    pub functions: HashMap<ImmutableString, Vec<Arc<ScriptFuncDef>>>,
    pub imports: Vec<Import>,
    pub exports: Vec<ImmutableString>,
    /// Variables that may come to hold another value.
    pub reassigned: HashSet<ImmutableString>,
    /// Variables that may come to hold other items.
    pub refilled: HashSet<ImmutableString>,
    /// Keys under which a map may hold a closure, which can then be called as a method.
    pub callable_keys: HashSet<ImmutableString>,
    /// The text given to `exec`, which may name files that are yet to be made.
    pub commands: Vec<ImmutableString>,
    /// Whether variables can come from elsewhere than a visible `let`.
    pub has_open_scopes: bool,
}

/// Rhai nests the chain `a.b[c].d()` to the right: each link holds the rest as its right-hand side.
fn rest_of_chain(expression: &Expr) -> Option<(&Expr, &Expr)> {
    match expression {
        Expr::Dot(chain, ..) | Expr::Index(chain, ..) => Some((&chain.lhs, &chain.rhs)),
        _ => None,
    }
}

fn variable(expression: &Expr) -> Option<ImmutableString> {
    if let Expr::Variable(variable, ..) = expression { Some(variable.1.clone()) } else { None }
}

/// Rhai shows the statements of a function only to a walk over a whole script.
pub fn body_of(function: &Arc<ScriptFuncDef>) -> Vec<Stmt> {
    let (mut module, mut statements) = (Module::new(), vec![]);
    module.set_script_fn(function.clone());
    AST::new_from_module(module).walk(&mut |path| {
        if let [ASTNode::Stmt(statement)] = path {
            statements.push((*statement).clone());
        }
        true
    });
    statements
}

impl Facts {
    pub fn of(ast: &AST) -> Self {
        let mut facts = Self::default();
        for function in ast.iter_fn_def() {
            facts.functions.entry(function.name.clone()).or_default().push(function.clone());
        }
        let is_import = |statement: &&Stmt| matches!(statement, Stmt::Import(..));
        let top_imports: HashSet<Position> = ast.statements().iter().filter(is_import).map(Stmt::position).collect();
        ast.walk(&mut |path| {
            match path.last() {
                Some(ASTNode::Stmt(statement)) => facts.note_statement(statement, &top_imports),
                Some(ASTNode::Expr(expression)) => facts.note_expression(expression),
                _ => {}
            }
            true
        });
        facts
    }

    fn note_statement(&mut self, statement: &Stmt, top_imports: &HashSet<Position>) {
        match statement {
            Stmt::Import(import, position) => self.imports.push(Import {
                path: import.0.get_literal_value(None).and_then(|path| path.into_immutable_string().ok()),
                alias: import.1.name.clone(),
                position: import.0.position(),
                always_runs: top_imports.contains(position),
            }),
            Stmt::Var(declaration, flags, _) if flags.contains(ASTFlags::EXPORTED) => {
                self.exports.push(declaration.0.name.clone());
            }
            Stmt::Export(names, _) => {
                self.exports.push(if names.1.name.is_empty() { &names.0 } else { &names.1 }.name.clone());
            }
            Stmt::Assignment(assignment) => {
                let mut target = &assignment.1.lhs;
                self.reassigned.extend(variable(target));
                self.refilled.extend(rest_of_chain(target).and_then(|(root, _)| variable(root)));
                while let Some((_, rest)) = rest_of_chain(target) {
                    target = rest;
                }
                match target {
                    Expr::Property(property, _) => drop(self.callable_keys.insert(property.2.clone())),
                    Expr::StringConstant(key, _) => drop(self.callable_keys.insert(key.clone())),
                    _ => {}
                }
            }
            Stmt::FnCall(call, _) => self.note_call(call),
            _ => {}
        }
    }

    fn note_expression(&mut self, expression: &Expr) {
        match expression {
            Expr::FnCall(call, _) => self.note_call(call),
            Expr::Dot(chain, ..) => {
                let first = rest_of_chain(&chain.rhs).map_or(&chain.rhs, |(first, _)| first);
                let (Some(name), Expr::MethodCall(call, _)) = (variable(&chain.lhs), first) else { return };
                // A script's own method may assign to `this`.
                if call.name == "call" || self.functions.contains_key(&call.name) {
                    self.reassigned.insert(name);
                } else if FILLERS.contains(&&*call.name) {
                    self.refilled.insert(name);
                }
            }
            Expr::Map(map, _) => {
                let is_data = |value: &Expr| value.is_constant() && !matches!(value, Expr::DynamicConstant(..));
                let keys = map.0.iter().filter(|(_, value)| !is_data(value)).map(|(key, _)| key.name.clone());
                self.callable_keys.extend(keys);
            }
            _ => {}
        }
    }

    fn note_call(&mut self, call: &FnCallExpr) {
        self.has_open_scopes |= call.capture_parent_scope || call.name == "is_def_var";
        if FILLERS.contains(&&*call.name) {
            self.refilled.extend(call.args.first().and_then(variable));
        }
        for argument in call.args.iter().filter(|_| call.name == "exec") {
            argument.walk(&mut vec![], &mut |path| {
                if let Some(ASTNode::Expr(Expr::StringConstant(text, _))) = path.last() {
                    self.commands.push(text.clone());
                }
                true
            });
        }
    }
}
