//! An HPA does not make up for a lost zone until its pods have been evicted.
//! The pods that are left take all the load, far above the target. But the HPA multiplies that by the pods that it
//! can measure, and counts the lost ones among its replicas, so it sees nothing to add for five minutes.
//! tags: field, outage, zone, hpa
//! source: https://kubernetes.io/docs/tasks/run-application/horizontal-pod-autoscale/#algorithm-details

import "_make" as make;

const ZONE = "topology.kubernetes.io/zone";

requires("simulated");
cluster(#{ pools: #{ worker: #{ count: 4, zones: ["a", "b"] } } });
let spread = #{ maxSkew: 1, topologyKey: ZONE, whenUnsatisfiable: "DoNotSchedule", nodeTaintsPolicy: "Honor" };
let made = make::deployment("web", 2, #{ topologySpreadConstraints: [spread + #{ labelSelector: #{ matchLabels: #{ app: "web" } } }] });
made.spec.template.spec.containers[0].resources = #{ requests: #{ cpu: "500m" } };
apply(made);
apply(#{
    apiVersion: "autoscaling/v2",
    kind: "HorizontalPodAutoscaler",
    metadata: #{ name: "web" },
    spec: #{
        scaleTargetRef: #{ apiVersion: "apps/v1", kind: "Deployment", name: "web" },
        minReplicas: 2,
        maxReplicas: 12,
        metrics: [#{ type: "Resource", resource: #{ name: "cpu", target: #{ type: "Utilization", averageUtilization: 50 } } }],
    },
});

let web = deployment("web");
let scaler = hpa("web");
let utilization = || scaler.get(".status.currentMetrics[0].resource.current.averageUtilization");
web.wait_ready();

step("One core of load needs four pods at half of their request", || {
    web.load(#{ cpu: 1 });
    eventually("2m", || web.ready_replicas == 4 && scaler.replicas == 4);
    assert_eq(web.spread(ZONE), #{ a: 2, b: 2 });
});

step("A zone is lost, two pods carry it all, and the HPA adds none", || {
    zone("b").power_off();
    eventually("2m", || web.ready_replicas == 2 && utilization.call() == 100);
    consistently("4m", || scaler.desired_replicas == 4 && web.ready_replicas == 2);
});

step("The eviction brings the replacements", || {
    eventually("2m", || web.ready_replicas == 4 && utilization.call() == 50);
    assert_eq(web.spread(ZONE), #{ a: 4, b: 0 });
});
