//! Builds an untidy cluster, and captures it with an account that has only the documented role.

import "_shape" as shape;

const POOL = "cloud.google.com/gke-nodepool";
let pool = |name| { let labels = #{}; labels[POOL] = name; labels };
cluster(#{ pools: #{
    general: #{ count: 3, zones: ["a", "b"], labels: pool.call("general"), cpu: 4 },
    gpu: #{ labels: pool.call("gpu"), taints: ["gpu=true:NoSchedule"], resources: #{ "nvidia.com/gpu": 1 } },
    edge: #{ count: 3, taints: ["edge:NoSchedule"] },
} });
simulate(#{ image: "crashing:*", state: "crash-loop" });
simulate(#{ image: "export:*", state: "running" });
simulate(#{ image: "canary:2", state: "image-pull-error" });
node("general-3").label("legacy=true");
apply("addons.yaml");
apply("shop.yaml");
let web = deployment("shop/web");
web.wait_ready();
statefulset("shop/db").wait_ready();

// These two revisions differ only in what a capture drops.
web.patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "main", args: ["LEAK-2"] }] } } } });
web.wait_ready();
deployment("shop/canary").set_image("canary:2");
node("general-3").label("legacy-");
node("general-3").cordon();
node("edge-1").partition();
node("edge-2").report_not_ready();
node("edge-3").pressure("memory");
eventually("8m", || pod("shop/stranded-0").terminating);
// Neither of these would admit the pods that run already.
apply(#{ apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", metadata: #{ name: "usual" }, value: 5, globalDefault: true });
namespace("kube-system").label("pod-security.kubernetes.io/enforce=baseline");

apply(param("role"));
let kubectl = |line| exec(["kubectl"] + line.split(" "));
kubectl.call("create serviceaccount reader -n default");
kubectl.call("create clusterrolebinding reader --clusterrole kubedrill-capture --serviceaccount default:reader");
exec(["sh", "-ec", `
    cp "$KUBECONFIG" reader.yaml
    kubectl --kubeconfig reader.yaml config set-credentials kubedrill --token "$(kubectl create token reader -n default)"
`]);
for forbidden in ["list secrets", "get secrets", "list configmaps", "get configmaps", "create pods", "patch nodes"] {
    let answer = exec(["kubectl", "--kubeconfig", "reader.yaml", "auth", "can-i", "-A"] + forbidden.split(" "), #{ check: false });
    assert_eq(answer.stdout, "no\n");
}
let run = exec([param("kubedrill"), "capture", "--kubeconfig", "reader.yaml", "--context", "kubedrill", "-o", "capture.json"]);
print(run.stderr);
exec(["sh", "-c", `printf %s "$0" > original.txt`, shape::all()]);
