//! What a kubelet does besides running containers: configuration, room, and resizing. It holds on kind too.

import "_objects" as make;

cluster(#{ pools: #{ worker: #{ count: 1, cpu: 1 } } });
let host = node("worker-1").labels["kubernetes.io/hostname"];
let sleeper = |name, container, spec| {
    let main = #{ name: "main", image: "busybox:1.36", command: ["sh", "-c", `trap "exit 143" TERM; sleep 900 & wait`] };
    make::new_pod(name, #{ nodeName: host, containers: [main + container] } + spec)
};
let asking = |cpu| #{ resources: #{ requests: #{ cpu: cpu } } };

step("A deleted Secret keeps a volume from being mounted, and a lost key a container from being made", || {
    let secret = #{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "keys" }, stringData: #{ a: "first-value" } };
    apply(secret)[0].delete();
    apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "flags" }, data: #{ a: "1" } })[0].patch(#{ data: #{ a: () } });
    let mount = #{ volumeMounts: [#{ name: "keys", mountPath: "/keys" }] };
    let volume = |optional| #{ volumes: [#{ name: "keys", secret: #{ secretName: "keys", optional: optional } }] };
    let mounting = sleeper.call("mounting", mount, volume.call(false));
    let reading = sleeper.call("reading", #{ env: [#{ name: "A", valueFrom: #{ configMapKeyRef: #{ name: "flags", key: "a" } } }] }, #{});
    let rooted = sleeper.call("rooted", #{ securityContext: #{ runAsNonRoot: true, runAsUser: 0 } }, #{});
    sleeper.call("relaxed", mount, volume.call(true)).wait_ready();
    eventually("20s", || [mounting, reading, rooted].map(|p| p.reason) == ["ContainerCreating", "CreateContainerConfigError", "CreateContainerConfigError"]);
    eventually("10s", || mounting.events().some(|e| e.reason == "FailedMount" && e.message.contains(`secret "keys" not found`)));
    apply(secret);
    resource("ConfigMap", "flags").patch(#{ data: #{ a: "2" } });
    [mounting, reading].wait_ready("1m");
});

step("A resource that the node does not know refuses no pod", || {
    sleeper.call("licensed", #{ resources: #{ limits: #{ "example.com/licence": 1 } } }, #{}).wait_ready();
});

step("A critical pod preempts another on a full node", || {
    let ordinary = sleeper.call("ordinary", asking.call("600m"), #{});
    ordinary.wait_ready();
    sleeper.call("critical", asking.call("500m"), #{ priorityClassName: "system-cluster-critical" }).wait_ready();
    eventually("10s", || [ordinary.phase, ordinary.reason, ordinary.disruption] == ["Failed", "Preempting", "TerminationByKubelet"]);
    assert(pod("licensed").ready);
});

step("A resize waits for room, and restarts a container that asks for that", || {
    requires(">=1.33");
    let growing = sleeper.call("growing", asking.call("100m") + #{ resizePolicy: [#{ resourceName: "cpu", restartPolicy: "RestartContainer" }] }, #{});
    growing.wait_ready();
    let patch = #{ spec: #{ containers: [#{ name: "main" } + asking.call("700m")] } };
    exec(["kubectl", "patch", "pod", "growing", "--subresource=resize", "-p", patch.to_json()]);
    let granted = || growing.get(".status.containerStatuses[0].resources.requests.cpu");
    eventually("20s", || growing.get(`.status.conditions[?(@.type=="PodResizePending")].reason`) == "Deferred");
    assert_eq([granted.call(), growing.restarts], ["100m", 0]);
    pod("critical").delete();
    eventually("1m", || granted.call() == "700m" && growing.restarts == 1 && growing.condition("PodResizePending") == ());
});
