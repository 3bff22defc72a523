//! The faults that a script is seen to need before it runs.

use rhai::{AST, ASTNode, Expr, Stmt};

use crate::change::fault::FaultKind;

/// Empty for a script that calls `backend()`, since it may avoid the faults that the backend does not support.
pub fn find(ast: &AST) -> Vec<&'static FaultKind> {
    let (mut faults, mut adapts) = (vec![], false);
    ast.walk(&mut |path| {
        if let [
            ..,
            ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _)),
        ] = path
            && !ast.iter_functions().any(|function| function.name == call.name)
            && call.namespace.is_empty()
        {
            adapts |= call.name == "backend";
            let word =
                if let Some(Expr::StringConstant(word, _)) = call.args.last() { Some(word.as_str()) } else { None };
            faults.extend(
                crate::action::definitions()
                    .find(|definition| definition.name == call.name)
                    .and_then(|definition| definition.fault(word)),
            );
        }
        true
    });
    if adapts { vec![] } else { faults }
}
