//! A node label is added, verified and removed.
//! A node selector is checked when a pod is placed, so removing the label affects only the pods that come later.
//! tags: label, scheduling

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
let fast = workers()[0].alias("fast");

step("Add the label", || {
    assert_eq(nodes("disk"), []);
    fast.label("disk=ssd");
    assert_eq(nodes("disk=ssd"), [fast]);
});

step("As with kubectl, another value is refused without overwrite", || {
    assert_fails("already has a value", || fast.label("disk=hdd"));
    assert_eq(fast.labels.disk, "ssd");
});

step("Verify that pods can select it", || {
    web.patch(#{ spec: #{ template: #{ spec: #{ nodeSelector: #{ disk: "ssd" } } } } });
    web.wait_ready();
    eventually("1m", || web.nodes() == [fast]);
    snapshot("selected");
});

step("Remove it: running pods stay, and a new one has nowhere to go", || {
    fast.label("disk-");
    assert_eq(fast.labels.disk, ());
    consistently("20s", || web.ready_replicas == 3);
    web.scale(4);
    eventually("30s", || web.pods().some(|added| added.unschedulable));
    snapshot("removed");
});
