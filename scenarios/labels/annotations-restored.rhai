//! Ingress and Service annotations are changed, then restored from a checkpoint.
//! Annotations configure load balancers and keep no history. A rollback reverses edits, removals and additions.
//! tags: annotation, service, rollback

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");
apply("manifests/ingress.yaml");
deployment("web").wait_ready();

let front = service("web");
let ingress = resource("Ingress", "web");
invariant("the service keeps its endpoints", || front.ready_endpoints == 3);

let original = ingress.annotations;
let before = checkpoint();

step("Change one annotation, remove one and add one", || {
    ingress.annotate("example.com/read-timeout=5", #{ overwrite: true });
    ingress.annotate("example.com/allowed-sources-");
    front.annotate("example.com/internal=true");
    assert_eq(changes_since(before), [
        #{ object: "ingress/web", field: "annotations.example.com/allowed-sources", before: "10.0.0.0/8", after: () },
        #{ object: "ingress/web", field: "annotations.example.com/read-timeout", before: "60", after: "5" },
        #{ object: "service/web", field: "annotations.example.com/internal", before: (), after: "true" },
    ]);
});

step("Restore them", || {
    rollback(before);
    assert_eq(ingress.annotations, original);
    assert_eq(front.annotations["example.com/internal"], ());
    assert_eq(changes_since(before), []);
});
