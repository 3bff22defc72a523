//! A StatefulSet is rolled out and undone.
//! Pods are replaced one at a time, from the highest ordinal down, each by a new pod of the same name.
//! tags: rollout, rollback, statefulset

import "_images" as images;

cluster(#{ workers: 3 });
apply("manifests/store.yaml");

let store = statefulset("store");
store.wait_ready();
invariant("two of the three members stay ready", || store.ready_replicas >= 2);

let originals = store.pods();

step("Roll out a new image", || {
    invariant("store-1 waits for store-2", || !originals[1].terminating || !originals[2].exists);
    invariant("store-0 waits for store-1", || !originals[0].terminating || !originals[1].exists);
    store.set_image("busybox:1.37");
    store.wait_ready();
    assert_eq(images::of(store), ["busybox:1.37", "busybox:1.37", "busybox:1.37"]);
    assert_eq(store.revision, 2);
});

step("The names are the same, but the pods are not", || {
    for original in originals {
        assert_ne(pod(original.name).uid, original.uid);
    }
});

step("Undo, which is another rollout", || {
    store.rollout_undo();
    store.wait_ready();
    assert_eq(images::of(store), ["busybox:1.36", "busybox:1.36", "busybox:1.36"]);
    assert_eq(store.revision, 3);
});
