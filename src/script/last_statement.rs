//! `explore()` must end a script, since it leaves the cluster as its last episode did.

use rhai::{AST, Position, Stmt};

use crate::base::Error;

pub fn error() -> Error {
    Error::usage("nothing may follow explore()").help("make it the last statement of the script")
}

/// The statement that follows a call at the top level. Any other is found when it runs.
pub fn find(ast: &AST) -> Option<(Error, Position)> {
    let is_call = |statement: &Stmt| matches!(statement, Stmt::FnCall(call, _) if call.name == "explore" && call.namespace.is_empty());
    let is_ours = ast.iter_functions().all(|function| function.name != "explore");
    let next = ast.statements().iter().skip_while(|statement| !is_call(statement)).nth(1).filter(|_| is_ours)?;
    Some((error(), next.position()))
}
