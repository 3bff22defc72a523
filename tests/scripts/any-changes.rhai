//! Whatever changes the seed picks, a rollback gives the start again. kubectl is the judge.

import "_objects" as make;

let web = make::new_workload("Deployment", "web", #{ replicas: 2 }, #{});
web.wait_ready();
let config = |name, data| apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: name }, data: data })[0];
let settings = config.call("settings", #{ a: "0" });
exec(["kubectl", "taint", "node", "worker-1", "a=old:NoSchedule"]);
exec(["kubectl", "label", "node", "worker-1", "a=old"]);
exec(["kubectl", "cordon", "worker-2"]);
eventually("1m", || node("worker-2").has_taint("node.kubernetes.io/unschedulable"));

let state = || {
    let listed = exec(["kubectl", "get", "nodes,deployments,configmaps", "-o", "json"]);
    let objects = #{};
    for object in parse_json(listed.stdout).items {
        let about = object.metadata;
        // The controller counts an undo as a revision, and taints have no order.
        let annotations = about.get("annotations") ?? #{};
        annotations.remove("deployment.kubernetes.io/revision");
        if object.get("spec")?.get("taints") != () {
            let taints = object.spec.taints.map(|taint| `${taint.key}=${taint.get("value")}:${taint.effect}`);
            taints.sort();
            object.spec.taints = taints;
        }
        objects[`${object.kind}/${about.name}`] = [about.uid, about.get("labels"), annotations, object.get("spec"), object.get("data")];
    }
    objects
};

let overwrite = #{ overwrite: true };
let key = || pick(["a", "b"]);
let value = || pick(["1", "2", "old"]);
// worker-3 stays open, so that the pods always have somewhere to go.
let host = || node(pick(["worker-1", "worker-2"]));
let anything = || pick([host.call(), web, settings]);
let changes = [
    || host.call().taint(`${key.call()}=${value.call()}:${pick(["NoSchedule", "PreferNoSchedule", "NoExecute"])}`, overwrite),
    || {
        let own = host.call();
        let name = key.call();
        if own.has_taint(name) { own.untaint(name) }
    },
    || host.call().cordon(),
    || host.call().uncordon(),
    || host.call().partition(),
    || host.call().heal(),
    || anything.call().label(`${key.call()}=${value.call()}`, overwrite),
    || anything.call().label(`${key.call()}-`),
    || anything.call().annotate(`${key.call()}=${value.call()}`, overwrite),
    || web.scale(pick([0, 1, 3])),
    || web.set_image(`app:${value.call()}`),
    || web.restart(),
    || web.patch(#{ spec: #{ minReadySeconds: pick([0, 2]) } }),
    || config.call(pick(["settings", "extra"]), pick([#{}, #{ a: "1" }, #{ a: "2", b: "2" }])),
    || sleep(pick([1, 70])),
];
let change = |count| {
    for turn in 0..count {
        pick(changes).call();
    }
};

let start = state.call();
for round in 0..param("rounds", 3) {
    let outer = checkpoint();
    change.call(pick([4, 8, 12]));
    let inner = checkpoint();
    change.call(pick([2, 6]));
    if pick([true, false]) {
        rollback(inner);
        change.call(3);
    }
    rollback(outer);
    assert_eq(state.call(), start);
}
