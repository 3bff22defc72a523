//! A controller's log shows that it has taken up an annotation, and that it has rejected another.
//! The API server accepts any text in an annotation. Only the controller that reads it can say that it is wrong.
//! tags: annotation, rollback, real-pods

requires("real-pods");
cluster(#{ workers: 3 });
apply("manifests/proxy.yaml");

let proxy = pod("proxy");
proxy.wait_ready();
eventually("30s", || assert_contains(proxy.logs(), "read timeout is now 60"));

// A kubelet passes a new annotation on at its next round, which may be a minute and a half away.
step("A good value is applied", || {
    proxy.annotate("example.com/read-timeout=5", #{ overwrite: true });
    eventually("2m", || proxy.logs().ends_with("read timeout is now 5\n"));
});

let before = checkpoint();

step("A bad value is accepted by Kubernetes, and refused in the log", || {
    proxy.annotate("example.com/read-timeout=soon", #{ overwrite: true });
    eventually("2m", || proxy.logs().ends_with("error: soon is not a number of seconds\n"));
    assert(proxy.ready);
});

step("Roll back", || {
    rollback(before);
    eventually("2m", || proxy.logs().ends_with("read timeout is now 5\n"));
});
