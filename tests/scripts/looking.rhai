//! The cluster's shape, and everything that handles tell.

import "_objects" as make;

const ZONE = "topology.kubernetes.io/zone";

cluster(#{
    pools: #{
        main: #{ count: 3, zones: ["a", "b"], labels: #{ tier: "main" }, cpu: 4, memory: "8Gi", max_pods: 20 },
        gpu: #{ zones: ["c"], taints: ["gpu=true:NoSchedule"], resources: #{ "nvidia.com/gpu": 2 } },
    },
    timings: #{ default_toleration: "45s" },
});
let names = |handles| handles.map(|handle| handle.name);

step("The run", || {
    assert(backend() == "local" && context() == "kubedrill" && param("unset", 3) == 3);
    assert(server_version().major == 1 && server_version().text.starts_with(`1.${server_version().minor}.`));
    assert(can_i("create", "pods/eviction") && can_i("delete", "Node"));
    assert(namespace().name.starts_with("drill-looking-") && namespace("kube-system").exists);
});

step("Nodes", || {
    assert_eq(names.call(nodes()), ["control-plane", "gpu-1", "main-1", "main-2", "main-3"]);
    assert_eq(names.call(workers()), ["gpu-1", "main-1", "main-2", "main-3"]);
    assert_eq(names.call(zone("a")), ["main-1", "main-3"]);
    assert_eq(names.call(nodes(`tier=main,${ZONE} notin (a)`)), ["main-2"]);
    let gpu = node("gpu-1");
    assert_eq([gpu.kind, gpu.namespace, gpu.pool, gpu.zone, gpu.ready, gpu.cordoned], ["Node", (), "gpu", "c", true, false]);
    assert_eq(gpu.taints, ["gpu=true:NoSchedule"]);
    assert(gpu.has_taint("gpu") && gpu.has_taint("gpu:NoSchedule") && !gpu.has_taint("gpu=false:NoSchedule"));
    assert_eq([gpu.condition("MemoryPressure"), gpu.condition("Absent")], ["False", ()]);
    assert_matches(gpu, #{ status: #{ allocatable: #{ cpu: "8", memory: "32Gi", pods: "110", "nvidia.com/gpu": "2" } } });
    assert_matches(node("main-1"), #{ status: #{ allocatable: #{ cpu: "4", memory: "8Gi", pods: "20" } } });
});

let app = make::new_workload("Deployment", "app", #{ replicas: 2 }, make::on("main-2") + make::requesting(#{ cpu: "1500m" }));
make::new_budget("app", "app", #{ minAvailable: 1 });
apply_yaml("{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {selector: {app: app}, ports: [{port: 80}]}}");
app.wait_ready();

step("Workloads, Services and budgets", || {
    assert_eq([app.replicas, app.ready_replicas, app.updated_replicas, app.revision, app.rollout_state], [2, 2, 2, 1, "complete"]);
    assert_eq(app.spread(ZONE), #{ a: 0, b: 2, c: 0 });
    assert_eq([app.skew(ZONE), names.call(app.nodes()), node("main-2").requested("cpu")], [2, ["main-2"], 0.75]);
    assert_eq([service("app").ready_endpoints, service("app").pods()], [2, app.pods()]);
    assert_eq([pdb("app").disruptions_allowed, pdb("app").current_healthy, pdb("app").desired_healthy], [1, 2, 1]);
    assert_eq(app.pods()[0].selected_by().map(|owner| owner.kind), ["Service", "PodDisruptionBudget", "Deployment"]);
    assert_contains(app.events().map(|event| event.reason), "ScalingReplicaSet");
});

step("A pod that cannot be placed", || {
    app.scale(3);
    eventually("10s", || pods().some(|pod| pod.unschedulable));
    let waiting = pods("app=app").find(|pod| pod.unschedulable);
    assert_eq([app.pending_replicas, waiting.node, waiting.phase, waiting.reason], [1, (), "Pending", "Unschedulable"]);
    assert(waiting.tolerates("node.kubernetes.io/unreachable:NoExecute") && !waiting.tolerates("gpu=true:NoSchedule"));
    assert_eq(waiting.tolerations.map(|own| own.tolerationSeconds), [45, 45]);
    let why = waiting.explain();
    assert_contains(why, "gpu-1: untolerated taint gpu=true:NoSchedule; node selector needs kubernetes.io/hostname=main-2\n");
    assert_contains(why, "main-2: insufficient cpu: needs 1500m, 1 of 4 free\n");
    assert_contains(why, "scheduler: 0/5 nodes are available");
    assert_fails("not ready within 5s: 2 of 3 replicas are available", || app.wait_ready("5s"));
});

step("explain() names anti-affinity, and says what it cannot tell", || {
    let term = [#{ topologyKey: ZONE, labelSelector: #{ matchLabels: #{ app: "app" } } }];
    let rule = #{ requiredDuringSchedulingIgnoredDuringExecution: term };
    let torn = make::new_pod("torn", #{ affinity: #{ podAffinity: rule, podAntiAffinity: rule } });
    eventually("10s", || torn.unschedulable);
    assert_contains(torn.explain(), "main-1: cannot tell: it depends on pod affinity\nmain-2: anti-affinity with pod app-");
});

step("A name is followed by name, an item of a list by UID", || {
    let store = make::new_workload("StatefulSet", "store", #{ serviceName: "store" }, #{});
    store.wait_ready();
    let by_name = pod("store-0");
    let by_uid = statefulset("store").pods()[0];
    assert(by_name == by_uid && by_name.uid == by_uid.uid);
    by_name.delete();
    assert(by_uid.terminating && store.terminating_replicas == 1 && store.ready_replicas == 0);
    eventually("30s", || by_name.ready && by_name != by_uid);
    assert_eq([by_uid.exists, by_uid.ready, by_uid.phase], [false, false, "Succeeded"]);
    assert_eq(by_uid.evict().status, 404);
    assert_fails("does not exist", || by_uid.label("a=b"));
    by_name.delete(#{ force: true });
    assert_fails("pod/never does not exist", || pod("never").phase);
});

step("Other people's pods are seen only on request", || {
    exec(["kubectl", "run", "stranger", "--namespace=default", "--image=app:1", `--overrides={"spec":{"nodeName":"gpu-1"}}`]);
    assert_eq([names.call(node("gpu-1").pods()), names.call(node("gpu-1").all_pods())], [[], ["stranger"]]);
    pod("default/stranger").label("seen=yes");
    assert_eq(names.call(node("gpu-1").pods()), ["stranger"]);
});

step("A new node joins its pool", || {
    let added = add_node("main");
    assert_eq([added.name, added.zone, added.ready, added.taints], ["main-4", "b", true, []]);
    let elsewhere = add_node("main", #{ zone: "d" });
    assert_eq([zone("d"), pool("main").len(), pool("gpu")], [[elsewhere], 5, [node("gpu-1")]]);
});

step("A budget is read only once its controller has counted", || {
    make::new_workload("Deployment", "counted", #{ replicas: 2 }, #{}).wait_ready();
    assert_eq(make::new_budget("counted", "counted", #{ minAvailable: 1 }).disruptions_allowed, 1);
});
