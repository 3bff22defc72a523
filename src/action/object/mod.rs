//! The actions on any object.

super::actions! {
    label,
    annotate,
    patch,
    delete,
}
