//! A label change makes requests fail, and the rollback makes them succeed.
//! Every pod stays ready and answers its probe. Only a request through the Service shows the outage.
//! tags: label, service, rollback, real-pods

requires("real-pods");
cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
let front = service("web");
web.patch(#{ spec: #{ template: #{ metadata: #{ labels: #{ tier: "frontend" } } } } });
front.patch(#{ spec: #{ selector: #{ tier: "frontend" } } });
web.wait_ready();

step("Requests succeed", || {
    eventually("1m", || web.pods().len() == 3 && front.http_get("/") == #{ status: 200, body: "ok\n" });
    assert_eq(front.http_get("/no such page").status, 404);
});

let before = checkpoint();
invariant("the Deployment looks healthy throughout", || web.ready_replicas == 3);

step("Relabel the pods, and requests fail", || {
    web.pods().label("tier=edge", #{ overwrite: true });
    eventually("30s", || front.http_get("/").status == 503);
    consistently("5s", || front.http_get("/").status == 503);
});

step("Roll back, and they succeed again", || {
    rollback(before);
    eventually("30s", || front.http_get("/").status == 200);
});
