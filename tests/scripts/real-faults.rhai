//! Every fault that real machines can have, on several nodes at once, ended by heal() and by a rollback.

requires("real-pods");
cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply("../../scenarios/manifests/web.yaml");

let web = deployment("web");
let front = service("web");
web.wait_ready();
let first = node("worker-1");
let second = node("worker-2");
let third = node("worker-3");
let address = |own| own.get("{.status.podIP}");

// Asks one pod from another, and so tells whether it really runs and can be reached.
let answers = |from, to| {
    let request = ["timeout", "2", "wget", "-qO-", `http://${address.call(to)}:8080`];
    exec(["kubectl", "exec", from.name, "--"] + request, #{ check: false, undo: ["true"] }).stdout == "ok\n"
};
let pods = [first, second, third].map(|host| host.pods()[0]);

step("A partition cuts the pods off; a stopped kubelet leaves them serving", || {
    assert(answers.call(pods[2], pods[0]));
    let before = checkpoint();
    first.partition();
    second.stop_kubelet();
    assert(!answers.call(pods[2], pods[0]));
    assert(answers.call(pods[2], pods[1]));
    eventually("1m", || [first, second].all(|lost| lost.condition("Ready") == "Unknown"));
    rollback(before);
    assert(first.ready && second.ready);
});

step("A node that reports NotReady is still heard", || {
    third.report_not_ready();
    eventually("1m", || third.condition("Ready") == "False");
    third.heal();
    third.wait_ready();
});

step("Two machines lose power, one of them cut off already, and come back in the other order", || {
    second.partition();
    [first, second].power_off();
    eventually("1m", || !first.ready && !second.ready);
    second.heal();
    first.heal();
    [first, second].wait_ready();
    web.scale(0);
    eventually("1m", || web.pods().is_empty());
    web.scale(3);
    web.wait_ready();
    assert_eq(web.nodes(), workers());
    let fresh = web.pods();
    for other in fresh {
        assert(answers.call(fresh[0], other), `${other.name} cannot be reached`);
    }
    eventually("30s", || front.http_get("/").status == 200);
});
