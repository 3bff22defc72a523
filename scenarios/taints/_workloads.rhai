// Small Deployments that differ only in what the scheduler looks at.

/// Applies a Deployment and returns its handle. Besides `replicas` (default 1) and `cpu` (each pod's
/// request), `options` may hold any field of a pod spec, such as `tolerations` or `affinity`.
fn deploy(name, options) {
    let replicas = options.remove("replicas") ?? 1;
    let cpu = options.remove("cpu");
    let container = #{
        name: name,
        image: "busybox:1.36",
        command: ["sh", "-c", `trap "exit 0" TERM; httpd -f -p 8080 -h /tmp & wait`],
    };
    if cpu != () {
        container.resources = #{ requests: #{ cpu: cpu } };
    }
    apply(#{
        apiVersion: "apps/v1",
        kind: "Deployment",
        metadata: #{ name: name },
        spec: #{
            replicas: replicas,
            selector: #{ matchLabels: #{ app: name } },
            template: #{ metadata: #{ labels: #{ app: name } }, spec: options + #{ containers: [container] } },
        },
    });
    deployment(name)
}

/// An `affinity` that admits only nodes with this label.
fn node_affinity(key, value) {
    let term = #{ matchExpressions: [#{ key: key, operator: "In", values: [value] }] };
    #{ nodeAffinity: #{ requiredDuringSchedulingIgnoredDuringExecution: #{ nodeSelectorTerms: [term] } } }
}
