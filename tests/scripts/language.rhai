//! Conditions, invariants, comparisons and commands.

import "_objects" as make;

let app = make::new_workload("Deployment", "app", #{ replicas: 3 }, #{});
app.wait_ready();

step("A closure may use the handle that its method runs on", || {
    let n = app.pods()[0].node;
    assert(n.pods().all(|p| p.node == n));
    let moved = node("worker-1");
    let move = || moved = node("worker-2");
    move.call();
    assert_eq(moved.name, "worker-2");
});

step("An invariant copies what it captures, and ends with its step", || {
    let least = 3;
    let enough = || app.ready_replicas >= least;
    invariant("enough replicas", || enough.call() && make::restarts(app.pods()[0]) != 1);
    least = 100;
    app.scale(5);
    app.wait_ready();
});
app.scale(1);
app.wait_ready();

step("Waits are in cluster time", || {
    let start = now();
    sleep(30);
    sleep(0.5);
    sleep("1m");
    assert(now() - start >= 90.5);
    let due = now() + 20;
    assert(eventually("1m", || now() >= due) > 19);
    assert_fails("not true within 5s", || eventually(5, || pod("absent").ready));
    assert_fails("held for only", || { let end = now() + 3; consistently("1m", || assert(now() < end)); });
});

step("Comparisons", || {
    assert(1 == 1.0 && 1 < 1.5 && "a" < "b" && 'a' == "a" && () == () && 1 != () && !(() > 1));
    assert([1, "a"] != [1, "b"] && #{ a: 1 } == #{ a: 1.0 });
    assert(app == deployment("app") && app != service("app") && node("worker-1") in workers());
    let sizes = [3, 1, 2, 2];
    sizes.sort(|a, b| b - a);
    sizes.dedup(|a, b| a == b);
    assert_eq(sizes, [3, 2, 1]);
});

step("Labels and objects are maps in which a missing key is ()", || {
    let labels = app.pods()[0].labels;
    assert(labels.absent == () && labels["absent"] == () && app.annotations.absent == () && app.object.spec.paused == ());
    assert("app" in labels && labels.len() == 2 && type_of(labels) == "map");
    assert_eq(labels.filter(|key, value| key == "app"), #{ app: "app" });
    assert_eq((labels + #{ b: "1" }).keys(), ["app", "b", "pod-template-hash"]);
    assert_eq(app.object.spec.selector.to_json(), `{"matchLabels":{"app":"app"}}`);
    let copy = app.object;
    copy.metadata = #{ name: "copy" };
    copy.spec.template.spec.containers[0].image = "app:2";
    assert_eq(apply(copy)[0].get("{.spec.template.spec.containers[0].image}"), "app:2");
});

step("exec uses no shell, and points at this cluster", || {
    assert_eq(exec(["echo", "$HOME; `id`"]), #{ code: 0, stdout: "$HOME; `id`\n", stderr: "" });
    assert_eq(exec(["sh", "-c", "echo bad >&2; exit 3"], #{ check: false }), #{ code: 3, stdout: "", stderr: "bad\n" });
    assert_fails("status 1", || exec(["false"]));
    exec(["kubectl", "label", "deployment", "app", "by=kubectl"]);
    assert_eq(app.labels.by, "kubectl");
});
