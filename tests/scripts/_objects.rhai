//! Small objects for tests. `spec` is merged into the pod's spec.

fn pod_spec(spec) {
    #{ containers: [#{ name: "main", image: "app:1" }] } + spec
}

fn new_pod(name, spec) {
    apply(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: name }, spec: pod_spec(spec) })[0]
}

/// `own` is merged into the workload's own spec.
fn new_workload(kind, name, own, spec) {
    let labels = #{ app: name };
    let template = #{ metadata: #{ labels: labels }, spec: pod_spec(spec) };
    let base = #{ selector: #{ matchLabels: labels }, template: template };
    apply(#{ apiVersion: "apps/v1", kind: kind, metadata: #{ name: name }, spec: base + own })[0]
}

fn new_job(name, spec) {
    let template = #{ spec: pod_spec(spec + #{ restartPolicy: "Never" }) };
    apply(#{ apiVersion: "batch/v1", kind: "Job", metadata: #{ name: name }, spec: #{ backoffLimit: 0, template: template } })[0]
}

fn new_budget(name, app, spec) {
    let selector = #{ selector: #{ matchLabels: #{ app: app } } };
    apply(#{ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: #{ name: name }, spec: spec + selector })[0]
}

fn running(image) {
    #{ containers: [#{ name: "main", image: image }] }
}

fn requesting(requests) {
    #{ containers: [#{ name: "main", image: "app:1", resources: #{ requests: requests } }] }
}

fn on(node) {
    #{ nodeSelector: #{ "kubernetes.io/hostname": node } }
}

fn restarts(pod) {
    pod.get(".status.containerStatuses[0].restartCount")
}
