//! The order of a pod's tolerations decides whether it is evicted.
//! For each taint only the first toleration that matches is used, so a catch-all hides any time
//! limit listed after it.
//! tags: field, taint

import "_make" as make;

cluster(#{ workers: 3 });

let host = workers()[0].alias("tainted");
let anything = #{ operator: "Exists" };
let ten_seconds = #{ key: "maintenance", operator: "Exists", effect: "NoExecute", tolerationSeconds: 10 };
apply(make::pod("catch-all-first", #{ nodeSelector: make::only(host), tolerations: [anything, ten_seconds] }));
apply(make::pod("limit-first", #{ nodeSelector: make::only(host), tolerations: [ten_seconds, anything] }));

let stays = pod("catch-all-first");
let leaves = pod("limit-first");
stays.wait_ready();
leaves.wait_ready();

step("The pod that lists the limit first is evicted on time", || {
    host.taint("maintenance:NoExecute");
    consistently("7s", || !leaves.terminating);
    eventually("10s", || leaves.disruption == "DeletionByTaintManager");
    eventually("1m", || !leaves.exists);
});

step("The other, with the same two tolerations, stays", || {
    consistently("20s", || stays.ready && !stays.terminating);
    snapshot("one-left");
});
