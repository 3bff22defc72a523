//! tolerationSeconds delays an eviction.
//! The countdown starts when the taint appears, and is cancelled if the taint goes in time.
//! tags: taint, toleration, eviction

import "_workloads" as workloads;

cluster(#{ workers: 3 });

let cache = workloads::deploy("cache", #{
    tolerations: [#{ key: "maintenance", operator: "Exists", effect: "NoExecute", tolerationSeconds: 30 }],
});
cache.wait_ready();

let resident = cache.pods()[0];
let tainted = resident.node.alias("tainted");

step("Keep replacements off the node", || {
    note("The scheduler ignores tolerationSeconds. Without this, a replacement could land here and be evicted in turn.");
    tainted.taint("maintenance:NoSchedule");
});

step("A taint that goes after 15 s evicts nothing", || {
    invariant("the pod stays", || !resident.terminating);
    tainted.taint("maintenance:NoExecute");
    sleep("15s");
    tainted.untaint("maintenance:NoExecute");
    sleep("25s");
});

step("A taint that stays evicts after a full 30 s", || {
    tainted.taint("maintenance:NoExecute");
    let waited = eventually("1m", || resident.terminating);
    assert(abs(waited - 30) <= 2, `the eviction came ${waited} s after the taint`);
    eventually("1m", || cache.ready_replicas == 1 && tainted.pods().is_empty());
    snapshot("moved");
});
