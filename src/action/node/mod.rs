//! The changes to a Node object.

super::actions! {
    taint,
    untaint,
    cordon,
    uncordon,
    drain,
}
