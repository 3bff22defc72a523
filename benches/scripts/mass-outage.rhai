//! So many nodes are cut off at once that the node controller should evict nothing. Fails if a taint slips through.

cluster(#{ workers: param("workers", 3), control_plane: false });
let lost = pick(workers(), 3);
// Heartbeats and the controller's passes meet in any phase.
sleep(pick([0, 1, 2, 3, 4, 5, 6, 7, 8, 9]) + pick([0.0, 0.2, 0.4, 0.6, 0.8]));
lost.partition();
sleep("90s");
assert(lost.all(|node| !node.ready), "a node was not noticed");
assert(!lost.some(|node| node.has_taint("node.kubernetes.io/unreachable:NoExecute")), "a stray taint");
