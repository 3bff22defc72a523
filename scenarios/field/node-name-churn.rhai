//! A Deployment pinned with nodeName churns pods under a NoExecute taint.
//! nodeName skips the scheduler, so nothing holds a replacement back: it lands on the tainted node,
//! is thrown out, and is replaced again. A nodeSelector pins just as well, and waits.
//! tags: field, taint
//! source: https://github.com/kubernetes/kubernetes/issues/75913

import "_make" as make;

cluster(#{ workers: 3 });

let host = workers()[0].alias("pinned");
apply(make::deployment("web", 1, #{ nodeName: host.name }));

let web = deployment("web");
web.wait_ready();
invariant("no pod goes to another node", || web.nodes().all(|n| n == host));

step("New pods keep appearing for as long as the taint is there", || {
    host.taint("foo=foo:NoExecute");
    for round in 1..=5 {
        let seen = web.pods().map(|p| p.uid);
        eventually("30s", || web.pods().some(|p| p.uid !in seen));
    }
    host.untaint("foo");
    web.wait_ready();
});

step("Pinned by a selector, one replacement waits", || {
    web.patch(#{ spec: #{ template: #{ spec: #{ nodeName: (), nodeSelector: make::only(host) } } } });
    web.wait_ready();
    host.taint("foo=foo:NoExecute");
    eventually("1m", || web.pods().len() == 1 && web.pods()[0].unschedulable);

    let waiting = web.pods();
    consistently("20s", || web.pods() == waiting);
    snapshot("waiting");
});
