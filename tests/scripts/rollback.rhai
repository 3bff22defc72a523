//! A rollback reverses the script's changes, and only those.

import "_objects" as make;

let first = node("worker-1");
let second = node("worker-2");
let kubectl = |line| exec(["kubectl"] + line.split(" "));
let config = |data| apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "config" }, data: data })[0];
let web = make::new_workload("Deployment", "web", #{ replicas: 2 }, #{});
web.wait_ready();
config.call(#{ kept: "1", changed: "1", dropped: "1" });
kubectl.call("taint node worker-1 shared=old:NoSchedule gone:PreferNoSchedule");
kubectl.call("label node worker-1 tier=old");
kubectl.call("cordon worker-2");
sleep("1s");

step("Everything comes back as it was", || {
    let start = checkpoint();
    first.taint("shared=new:NoSchedule", #{ overwrite: true });
    first.untaint("gone");
    first.label("tier=new", #{ overwrite: true });
    first.annotate("note=it's $(here)");
    [first, second].cordon();
    web.scale(4);
    web.set_image("app:2");
    assert_matches(changes_since(start), [
        #{ object: "deployment/web", field: "spec.replicas", before: 2, after: 4 },
        #{ object: "deployment/web", field: "spec.template.spec.containers[main].image", before: "app:1", after: "app:2" },
        #{ object: "node/worker-1", field: "labels.tier", before: "old", after: "new" },
        #{ object: "node/worker-1", field: "annotations.note", before: (), after: "it's $(here)" },
        #{ object: "node/worker-1", field: "taints.shared:NoSchedule", before: "shared=old:NoSchedule", after: "shared=new:NoSchedule" },
    ]);
    let settings = config.call(#{ kept: "1", changed: "2", added: "2" });
    assert_eq(settings.object.data, #{ kept: "1", changed: "2", added: "2" });
    let extra = make::new_pod("extra", #{});
    extra.patch(#{ spec: #{ activeDeadlineSeconds: 9999 } });
    let added = add_node("worker");
    let third = node("worker-3");
    third.partition();
    eventually("70s", || !third.ready);
    exec(["kubectl", "create", "secret", "generic", "made"], #{ undo: ["kubectl", "delete", "secret", "made"] });

    for twice in 0..2 {
        rollback(start);
        assert_eq(changes_since(start), []);
        assert_eq(settings.object.data, #{ kept: "1", changed: "1", dropped: "1" });
        assert_eq([extra.exists, added.exists, resource("Secret", "made").exists], [false, false, false]);
        assert_eq([first.cordoned, second.cordoned, third.ready, third.taints, web.ready_replicas], [false, true, true, [], 2]);
    }
});

step("Marks nest, and a fault is never injected again", || {
    let outer = checkpoint();
    first.label("layer=outer");
    first.partition();
    let inner = checkpoint();
    first.label("layer=inner", #{ overwrite: true });
    first.heal();
    rollback(inner);
    assert_eq(first.labels.layer, "outer");
    consistently("70s", || first.ready);
    rollback(outer);
    assert_eq(first.labels.layer, ());
});

step("A colleague's edits survive", || {
    let mark = checkpoint();
    first.taint("ours:NoSchedule");
    first.label("contested=ours");
    let mine = make::new_pod("namesake", #{});
    kubectl.call("taint node worker-1 theirs:NoSchedule");
    kubectl.call("label node worker-1 contested=theirs --overwrite");
    kubectl.call("delete pod namesake --force");
    kubectl.call("run namesake --image=app:1");
    rollback(mark);
    assert_eq([first.has_taint("ours"), first.has_taint("theirs"), first.labels.contested, mine.exists], [false, true, "theirs", true]);
});

step("After an eviction it waits for the workload, and fails if that does not recover", || {
    let mark = checkpoint();
    assert_eq(web.pods().find(|pod| !pod.terminating).evict(), #{ evicted: true, status: 201, reason: "" });
    rollback(mark);
    assert_eq(web.ready_replicas, 2);
    kubectl.call("cordon worker-3");
    web.pods().delete();
    assert_fails("deployment/web did not become ready again", || rollback(mark));
});

rollback();
assert(!web.exists && second.cordoned);
