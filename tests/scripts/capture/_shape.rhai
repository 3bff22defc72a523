//! A cluster as the real kubectl shows it, to compare an original with its twin.

fn table(kind, columns) {
    let rows = exec(["kubectl", "get", kind, "-A", "--no-headers", "-o", `custom-columns=NAME:.metadata.name,${columns}`]);
    rows.stdout
}

fn all() {
    let taints = nodes().map(|node| `${node.name} ${node.taints}`);
    let ready = `READY:.status.conditions[?(@.type=="Ready")].status`;
    `${taints}` + "\n"
        + table("nodes", `LABELS:.metadata.labels,CORDONED:.spec.unschedulable,ROOM:.status.allocatable,${ready}`)
        + table("pods", `NODE:.spec.nodeName,PRIORITY:.spec.priority,GRACE:.metadata.deletionGracePeriodSeconds,${ready}`)
        + table("pods", `OWNER:.metadata.ownerReferences[?(@.kind!="Cluster")].name`)
        + table("deployments,replicasets,statefulsets", "WANTED:.spec.replicas,READY:.status.readyReplicas,UPDATED:.status.updatedReplicas")
        + table("deployments", "PAUSED:.spec.paused,STRATEGY:.spec.strategy,AVAILABLE:.status.availableReplicas")
        + table("statefulsets,daemonsets", "STRATEGY:.spec.updateStrategy,UPDATED:.status.updatedNumberScheduled")
        + table("pv,pvc", "PHASE:.status.phase,VOLUME:.spec.volumeName,AFFINITY:.spec.nodeAffinity")
        + table("pdb", "ALLOWED:.status.disruptionsAllowed")
        + table("storageclasses,priorityclasses", "DEFAULT:.globalDefault,VALUE:.value")
}
