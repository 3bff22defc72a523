//! The real API server calls a webhook once its Service has had a ready endpoint, and gets an answer only from a pod.

import "_objects" as make;

cluster(#{ workers: 2 });
let webhook = |name, kind, policy, resource| apply(#{
    apiVersion: "admissionregistration.k8s.io/v1",
    kind: kind,
    metadata: #{ name: name },
    webhooks: [#{
        name: `${name}.example.com`,
        failurePolicy: policy,
        sideEffects: "None",
        timeoutSeconds: 1,
        admissionReviewVersions: ["v1"],
        clientConfig: #{ service: #{ name: "gate", namespace: namespace().name }, caBundle: "Cg==" },
        rules: [#{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE", "DELETE"], resources: [resource] }],
    }],
});
let count = 0;
let create = |kind| {
    count += 1;
    assert(apply(#{ apiVersion: "v1", kind: kind, metadata: #{ name: `made-${count}` } })[0].exists);
};

step("Before its server has been ready, a webhook is skipped", || {
    webhook.call("closed", "MutatingWebhookConfiguration", "Fail", "secrets");
    webhook.call("open", "ValidatingWebhookConfiguration", "Ignore", "configmaps");
    create.call("Secret");
});

let gate = make::new_workload("Deployment", "gate", #{ replicas: 2 }, #{});
apply(#{ apiVersion: "v1", kind: "Service", metadata: #{ name: "gate" }, spec: #{ selector: #{ app: "gate" }, ports: [#{ port: 443 }] } });
gate.wait_ready();

step("One working pod is enough, and a hung one is none", || {
    let servers = gate.pods();
    servers[0].hang();
    create.call("Secret");
    servers[1].hang();
    assert_fails(`failed calling webhook "closed.example.com"`, || create.call("Secret"));
    servers.heal();
    create.call("Secret");
});

step("Pods serve without their kubelet, but not behind a partition", || {
    workers().stop_kubelet();
    create.call("Secret");
    workers().partition();
    assert_fails("failed calling webhook", || create.call("Secret"));
    workers().heal();
    gate.wait_ready();
});

step("The Service must have the port, and its pods the target", || {
    for row in [[#{ port: 8443 }, "no service port 443"], [#{ port: 443, targetPort: "absent" }, "no endpoints"]] {
        let before = checkpoint();
        service("gate").patch(#{ spec: #{ ports: [row[0]] } }, #{ type: "merge" });
        sleep("2s");
        assert_fails(row[1], || create.call("Secret"));
        rollback(before);
    }
});

step("A rollback waits for the pods that it brings back", || {
    webhook.call("guard", "ValidatingWebhookConfiguration", "Fail", "limitranges");
    let before = checkpoint();
    create.call("LimitRange");
    gate.scale(0);
    eventually("30s", || gate.pods().is_empty());
    rollback(before);
    assert_eq(resources("LimitRange"), []);
});

step("Without endpoints only a webhook that fails open lets a request pass", || {
    gate.scale(0);
    eventually("30s", || gate.pods().is_empty());
    assert_fails(`no endpoints available for service "gate"`, || create.call("Secret"));
    create.call("ConfigMap");
    gate.scale(1);
    gate.wait_ready();
    create.call("Secret");
});
