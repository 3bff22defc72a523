//! A label change empties a Service's endpoints.
//! The Service selects on a label that the Deployment does not, so the rollout succeeds while the traffic stops.
//! tags: label, service, rollback

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
let front = service("web");
web.patch(#{ spec: #{ template: #{ metadata: #{ labels: #{ tier: "frontend" } } } } });
front.patch(#{ spec: #{ selector: #{ tier: "frontend" } } });
web.wait_ready();

step("See what depends on the pods' labels", || {
    eventually("30s", || front.ready_endpoints == 3);
    assert_contains(web.selected_by(), front);
});

let before = checkpoint();
invariant("the Deployment looks healthy throughout", || web.ready_replicas >= 3);

step("Rename the tier", || {
    web.patch(#{ spec: #{ template: #{ metadata: #{ labels: #{ tier: "edge" } } } } });
    web.wait_ready();
    eventually("30s", || front.ready_endpoints == 0);
    assert_eq(web.selected_by(), []);
    snapshot("no-endpoints");
});

step("Roll back", || {
    rollback(before);
    eventually("30s", || front.ready_endpoints == 3);
    snapshot("recovered");
});
