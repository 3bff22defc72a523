//! A rollout to an image that does not exist stalls, and is undone.
//! The old pods serve throughout. The progress deadline reports the stall, but never rolls anything back.
//! tags: rollout, rollback, pull

cluster(#{ workers: 3 });
simulate(#{ image: "registry.invalid/*", state: "image-pull-error", real_too: true });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();
// The default is ten minutes.
web.patch(#{ spec: #{ progressDeadlineSeconds: 30 } });

let originals = web.pods();
invariant("the old pods keep serving", || service("web").pods() == originals);

step("Roll out the bad image", || {
    web.set_image("registry.invalid/web:2");
    eventually("1m", || web.pods().some(|own| own.reason == "ImagePullBackOff"));
    note("Of three replicas, 25% rounds down to none unavailable: no old pod goes until a new one is ready.");
});

step("The rollout stalls, and stays so", || {
    eventually("1m", || web.rollout_state == "stalled");
    assert_fails("progress deadline", || web.wait_ready());
    assert_eq(web.revision, 2);
    snapshot("stalled");
});

step("Undo", || {
    web.rollout_undo();
    web.wait_ready();
    eventually("1m", || web.pods() == originals);
    assert_eq(web.get("{.spec.template.spec.containers[0].image}"), "busybox:1.36");
    // The old template comes back under a new number.
    assert_eq(web.revision, 3);
    snapshot("undone");
});
