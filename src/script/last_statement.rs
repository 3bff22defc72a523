//! `explore()` must end a script, since it leaves the cluster as its last episode did.

use rhai::{AST, Expr, FnCallExpr, Position, Stmt};

use crate::base::Error;

pub fn error() -> Error {
    Error::usage("nothing may follow explore()").help("make it the last statement of the script")
}

/// The statement that follows a call at the top level. Any other is found when it runs.
pub fn find(ast: &AST) -> Option<(Error, Position)> {
    let is_explore = |call: &FnCallExpr| call.name == "explore" && call.namespace.is_empty();
    let is_call = |statement: &Stmt| match statement {
        Stmt::FnCall(call, _) => is_explore(call),
        Stmt::Expr(expression) => matches!(&**expression, Expr::FnCall(call, _) if is_explore(call)),
        _ => false,
    };
    let is_ours = ast.iter_functions().all(|function| function.name != "explore");
    let next = ast.statements().iter().skip_while(|statement| !is_call(statement)).nth(1).filter(|_| is_ours)?;
    Some((error(), next.position()))
}
