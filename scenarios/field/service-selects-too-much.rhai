//! A Service sends traffic to another workload's pods.
//! It selects by label and knows nothing of Deployments. When all parts of an application share the
//! label, all become endpoints, and nothing reports an error.
//! tags: field, label, service
//! source: https://github.com/mastodon/mastodon/issues/19703

import "_make" as make;

cluster(#{ workers: 3 });
apply(make::labelled(make::deployment("web", 2), #{ app: "shop", component: "web" }));
apply(make::labelled(make::deployment("queue", 1), #{ app: "shop", component: "queue" }));
apply(#{
    apiVersion: "v1",
    kind: "Service",
    metadata: #{ name: "web" },
    spec: #{ selector: #{ app: "shop" }, ports: [#{ port: 80, targetPort: 8080 }] },
});

let web = deployment("web");
let queue = deployment("queue");
let front = service("web");
web.wait_ready();
queue.wait_ready();
invariant("the web pods stay behind the Service", || web.pods().all(|p| p in front.pods()));

let bystander = queue.pods()[0];

step("The queue's pod is an endpoint too", || {
    eventually("30s", || front.ready_endpoints == 3);
    assert_contains(front.pods(), bystander);
    assert_contains(bystander.selected_by(), front);
});

step("A second label in the selector leaves only the web pods", || {
    front.patch(#{ spec: #{ selector: #{ component: "web" } } });
    eventually("30s", || front.pods() == web.pods());
    assert(bystander.ready);
});
