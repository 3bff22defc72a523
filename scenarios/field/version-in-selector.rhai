//! A version label in a Deployment's selector blocks the next upgrade.
//! A selector can never be changed, so it must hold only labels that never change either.
//! tags: field, label, rollout
//! source: https://github.com/jetstack/version-checker/issues/140

import "_make" as make;

fn release(version, image) {
    let made = make::labelled(make::deployment("web", 2), #{ app: "web", version: version });
    made.spec.template.spec.containers[0].image = image;
    made
}

cluster(#{ workers: 3 });
apply(release("1", "busybox:1.36"));

let web = deployment("web");
web.wait_ready();

let originals = web.pods();

step("The upgrade is rejected", || {
    let failure = assert_fails("spec.selector", || apply(release("2", "busybox:1.37")));
    assert_contains(failure, "immutable");
});

step("No part of it took effect", || {
    assert_eq(web.get("{.spec.template.spec.containers[0].image}"), "busybox:1.36");
    consistently("15s", || web.pods() == originals && web.ready_replicas == 2 && web.revision == 1);
});
