//! A toleration with the wrong value is worse than none.
//! This one was meant to give its pod ten minutes on an unreachable node. The taint has no value, so
//! it matches nothing, yet its key is enough to keep the default toleration from being added.
//! tags: field, taint, outage

import "_make" as make;

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });

let victim = workers()[0].alias("victim");
let key = "node.kubernetes.io/unreachable";
let unreachable = `${key}:NoExecute`;
apply(make::pod("plain", #{ nodeSelector: make::only(victim) }));
apply(make::pod("mistaken", #{
    nodeSelector: make::only(victim),
    tolerations: [#{ key: key, operator: "Equal", value: "true", effect: "NoExecute", tolerationSeconds: 600 }],
}));

let plain = pod("plain");
let mistaken = pod("mistaken");
plain.wait_ready();
mistaken.wait_ready();

step("Only the pod that asked for nothing tolerates the taint", || {
    assert(plain.tolerates(unreachable));
    assert(!mistaken.tolerates(unreachable));
    assert_eq(mistaken.tolerations.filter(|t| t.key == key).map(|t| t.tolerationSeconds), [600]);
});

step("The other is evicted as soon as the taint appears", || {
    victim.partition();
    eventually("1m", || victim.has_taint(unreachable));
    eventually("5s", || mistaken.terminating);
    consistently("15s", || !plain.terminating);
});
