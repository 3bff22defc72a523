//! The actions on pods and workloads.

super::actions! {
    evict,
    scale,
    set_image,
    restart,
    reapply,
    rollout_undo,
    load,
}
