//! The faults that a script is seen to need before it runs.

use rhai::{AST, ASTNode, Expr, Stmt};

use crate::{k8s::node::Pressure, sim::failure::Fault};

/// None for a script that asks for `backend()`, since it may well avoid what that backend cannot do.
pub fn find(ast: &AST) -> Vec<Fault> {
    let (mut faults, mut adapts) = (vec![], false);
    ast.walk(&mut |path| {
        if let [
            ..,
            ASTNode::Expr(Expr::FnCall(call, _) | Expr::MethodCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _)),
        ] = path
            && !ast.iter_functions().any(|own| own.name == call.name)
            && call.namespace.is_empty()
        {
            adapts |= call.name == "backend";
            faults.extend(match (call.name.as_str(), call.args.last()) {
                ("pressure", Some(Expr::StringConstant(word, _))) => Pressure::parse(word).ok().map(Fault::Pressure),
                (name, _) => Fault::NAMED
                    .iter()
                    .find(|(own, _)| *own == name && !name.ends_with("pressure"))
                    .map(|(_, fault)| *fault),
            });
        }
        true
    });
    if adapts { vec![] } else { faults }
}
