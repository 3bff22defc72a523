//! The actions that need no handle.

super::actions! {
    apply,
    apply_yaml,
    helm,
    kustomize,
    add_node,
    exec,
    simulate,
}
