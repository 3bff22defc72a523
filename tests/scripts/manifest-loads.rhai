//! A real manifest applies, and every workload in it becomes ready.
//! Run it through `just manifests FOLDER`.

let workloads = apply(param("manifest")).filter(|object| object.kind in ["Deployment", "StatefulSet", "DaemonSet", "Job"]);
workloads.wait_ready();
for workload in workloads.filter(|object| object.kind != "Job") {
    assert(workload.ready_replicas > 0, `${workload} has no ready pod`);
}
note(`${workloads.len()} workloads of ${param("manifest")} are ready`);
