// Manifests for the cases in this folder, so that each script shows only the fields that it is about.
// Pods run the server of ../manifests/web.yaml and are labelled `app: NAME`. `spec` is added to the pod spec.

fn template(name, spec) {
    let server = #{
        name: name,
        image: "busybox:1.36",
        command: ["sh", "-c", `echo ok > /tmp/index.html; trap "exit 0" TERM; httpd -f -p 8080 -h /tmp & wait`],
        readinessProbe: #{ httpGet: #{ port: 8080 }, periodSeconds: 2 },
    };
    #{ metadata: #{ labels: #{ app: name } }, spec: #{ containers: [server] } + spec }
}

fn workload(kind, name, spec) {
    #{
        apiVersion: "apps/v1",
        kind: kind,
        metadata: #{ name: name },
        spec: #{ selector: #{ matchLabels: #{ app: name } }, template: template(name, spec) },
    }
}

fn pod(name, spec) {
    #{ apiVersion: "v1", kind: "Pod", metadata: #{ name: name }, spec: template(name, spec).spec }
}

fn deployment(name, replicas, spec) {
    let made = workload("Deployment", name, spec);
    made.spec += #{ replicas: replicas };
    made
}

fn deployment(name, replicas) {
    deployment(name, replicas, #{})
}

fn statefulset(name, replicas) {
    let made = workload("StatefulSet", name, #{});
    made.spec += #{ replicas: replicas, serviceName: name };
    made
}

fn daemonset(name) {
    workload("DaemonSet", name, #{})
}

// A budget over the pods of `app`. `rule` holds minAvailable or maxUnavailable.
fn budget(name, app, rule) {
    #{
        apiVersion: "policy/v1",
        kind: "PodDisruptionBudget",
        metadata: #{ name: name },
        spec: #{ selector: #{ matchLabels: #{ app: app } } } + rule,
    }
}

// The same workload with other labels, in both its selector and its template.
fn labelled(made, labels) {
    made.spec.selector.matchLabels = labels;
    made.spec.template.metadata.labels = labels;
    made
}

// A nodeSelector that only this node matches.
fn only(node) {
    #{ "kubernetes.io/hostname": node.labels["kubernetes.io/hostname"] }
}

// An affinity that forbids two pods of `app` to share a node.
fn one_per_node(app) {
    let term = #{ topologyKey: "kubernetes.io/hostname", labelSelector: #{ matchLabels: #{ app: app } } };
    #{ podAntiAffinity: #{ requiredDuringSchedulingIgnoredDuringExecution: [term] } }
}
