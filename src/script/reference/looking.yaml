- title: Getting handles
  entries:
    - name: node()
      gives: Node
      text: |
        The node of that name.
      example: |
        assert(node("general-1").ready);
    - name: pod()
      gives: Pod
      text: |
        The pod of that name. The handle follows the name, so it passes to a StatefulSet pod's successor.
      example: |
        apply("manifests/store.yaml");
        eventually("1m", || pod("store-0").ready);
    - name: deployment()
      gives: Deployment
      text: |
        The Deployment of that name.
      example: |
        assert_eq(deployment("web").replicas, 3);
    - name: statefulset()
      gives: StatefulSet
      text: |
        The StatefulSet of that name.
      example: |
        apply("manifests/store.yaml");
        statefulset("store").wait_ready();
    - name: daemonset()
      gives: DaemonSet
      text: |
        The DaemonSet of that name.
      example: |
        apply("manifests/agent.yaml");
        eventually("1m", || daemonset("agent").ready_replicas == 4);
    - name: job()
      gives: Job
      text: |
        The Job of that name.
      example: |
        exec(["kubectl", "create", "job", "report", "--image=busybox:1.36", "--", "true"]);
        job("report").wait_ready();
        job("report").delete();
    - name: service()
      gives: Service
      text: |
        The Service of that name.
      example: |
        assert(service("web").exists);
    - name: pdb()
      gives: PodDisruptionBudget
      text: |
        The PodDisruptionBudget of that name.
      example: |
        assert_eq(pdb("web").get(".spec.minAvailable"), 2);
    - name: hpa()
      gives: HorizontalPodAutoscaler
      text: |
        The HorizontalPodAutoscaler of that name.
      example: |
        let aim = #{ apiVersion: "apps/v1", kind: "Deployment", name: "web" };
        let spec = #{ scaleTargetRef: aim, minReplicas: 3, maxReplicas: 6 };
        apply(#{ apiVersion: "autoscaling/v2", kind: "HorizontalPodAutoscaler", metadata: #{ name: "web" }, spec: spec });
        assert_eq(hpa("web").replicas, 3);
    - name: namespace()
      gives: Namespace
      text: |
        The namespace of that name, or the scenario's own.
      example: |
        assert(namespace("kube-system").exists);
        assert_eq(namespace().name, web.namespace);
    - name: resource()
      gives: Handle
      text: |
        The object of that kind and name. Name the kind as you would for kubectl: `"Ingress"`, `"pvc"`,
        `"widgets.example.com"`.
      example: |
        assert(resource("StorageClass", "standard").exists);
    - name: nodes()
      gives: "[Node]"
      text: |
        All nodes, or those that a label selector matches.
      example: |
        assert_eq(nodes("tier=general").len(), 4);
    - name: workers()
      gives: "[Node]"
      text: |
        All nodes but the control plane.
      example: |
        assert(workers().all(|worker| worker.ready));
    - name: zone()
      gives: "[Node]"
      text: |
        The nodes of a zone. A zone that the cluster does not have is an error.
      example: |
        assert_eq(zone("a"), [node("general-1"), node("general-3")]);
    - name: pool()
      gives: "[Node]"
      text: |
        The nodes of a pool. A pool that the cluster does not have is an error.
      example: |
        assert_eq(pool("gpu"), [node("gpu-1")]);
    - name: pods()
      gives: "[Pod]"
      text: |
        The scenario's pods, or those of them that a label selector matches. Terminating ones are included, and so are
        those in the namespaces of `--allow-namespace`.
      example: |
        assert_eq(pods("app in (web, api)").len(), 3);
    - name: placement()
      gives: Map
      text: |
        Counts each workload's ready pods by the value of a node label. The counts are sorted, largest first, and zeros
        are left out. So a snapshot of it catches pods that pile up on any one node.
        A label that no node has is an error.
      example: |
        assert_eq(placement("tier"), #{ "deployment/web": [3] });
    - name: resources()
      gives: "[Handle]"
      text: |
        The objects of a kind, or those of them that a label selector matches.
      example: |
        assert_eq(resources("ReplicaSet", "app=web").len(), 1);

- title: Every handle
  entries:
    - name: .name
      gives: String
      text: |
        The object's name.
      example: |
        assert_eq(web.name, "web");
    - name: .kind
      gives: String
      text: |
        The object's kind.
      example: |
        assert_eq(web.kind, "Deployment");
    - name: .namespace
      gives: String
      text: |
        The object's namespace; `()` for a kind that has none.
      example: |
        assert_eq(web.namespace, namespace().name);
        assert_eq(node("gpu-1").namespace, ());
    - name: .uid
      gives: String
      text: |
        The object's UID.
      example: |
        assert_ne(web.uid, service("web").uid);
    - name: .exists
      gives: bool
      text: |
        Whether the object is there now.
      example: |
        assert(web.exists && !deployment("api").exists);
    - name: .labels
      gives: Map
      text: |
        The labels. A missing key is `()`.
      example: |
        assert_eq(node("general-1").labels.tier, "general");
        assert_eq(node("gpu-1").labels.tier, ());
    - name: .annotations
      gives: Map
      text: |
        The annotations. A missing key is `()`.
      example: |
        assert_eq(web.annotations["deployment.kubernetes.io/revision"], "1");
    - name: .object
      gives: Map
      text: |
        The whole object. A missing key is `()`.
      example: |
        assert_eq(web.object.spec.strategy.type, "RollingUpdate");
    - name: .get()
      gives: "?"
      text: |
        The typed value at a JSONPath, or `()`. A path with `*`, `..`, a slice or a union gives an array; so does a
        filter with several matches. Templates are not supported. A field that the kind cannot have is an error.
        A path may have 1,000 bytes and six filters.
      example: |
        assert_eq(web.get("{.spec.template.spec.containers[*].name}"), ["web"]);
    - name: .condition()
      gives: String
      text: |
        The status of the condition of that type: `"True"`, `"False"`, `"Unknown"`, or `()` if there is none.
      example: |
        assert_eq(web.condition("Available"), "True");
    - name: .events()
      gives: Array
      text: |
        Its Event objects, oldest first, as maps with the API's field names.
      example: |
        eventually("30s", || web.events().some(|event| event.reason == "ScalingReplicaSet"));
    - name: .selected_by()
      gives: "[Handle]"
      text: |
        The Services, PDBs and workloads that select this pod, or this workload's pods.
      example: |
        assert_contains(web.selected_by(), pdb("web"));
    - name: .ready
      gives: bool
      text: |
        Whether its Ready condition is true. False once it is deleted.
      example: |
        assert(node("gpu-1").ready && web.pods()[0].ready);
    - name: .pods()
      gives: "[Pod]"
      text: |
        For a node, the scenario's pods on it; for a workload, the pods that it owns. Both include Terminating ones. For
        a Service, its ready endpoints. For a custom resource, the pods that it owns and those of its workloads.
      example: |
        assert_eq(node("gpu-1").pods(), []);
        assert_eq(service("web").pods(), web.pods());
    - name: .logs()
      gives: String
      text: |
        The last 10,000 lines of a container's log: by default of the container that kubectl would choose. For a
        workload, the logs of its pods one after the other, without Pending and Terminating ones. Having no log yet
        fails like an assertion, so `eventually` can wait for one. On simulated nodes it skips the scenario. For a
        controller it is all that the program has printed, in all its runs.
      example: |
        requires("real-pods");
        assert(!web.logs().contains("panic"));
    - name: .running
      gives: bool
      text: |
        Whether the controller runs: false between `kill()` and `heal()`.
      example: |
        let standby = controller(#{ name: "standby", program: "kube-scheduler", args: ["--kubeconfig={kubeconfig}", "--secure-port=0"] });
        standby.kill();
        assert(!standby.running);

- title: Nodes
  entries:
    - name: .cordoned
      gives: bool
      text: |
        Whether it is marked unschedulable.
      example: |
        assert(!node("general-1").cordoned);
    - name: .zone
      gives: String
      text: |
        Its zone, or `()`.
      example: |
        assert_eq(node("general-2").zone, "b");
    - name: .pool
      gives: String
      text: |
        The name of its pool.
      example: |
        assert_eq(node("gpu-1").pool, "gpu");
    - name: .taints
      gives: Array
      text: |
        Its taints, as sorted strings.
      example: |
        assert_eq(node("gpu-1").taints, ["gpu=true:NoSchedule"]);
    - name: .has_taint()
      gives: bool
      text: |
        Whether one of its taints matches `key[=value][:Effect]`.
      example: |
        assert(node("gpu-1").has_taint("gpu:NoSchedule"));
    - name: .requested()
      gives: float
      text: |
        The requests of its pods for a resource, as a fraction of allocatable.
      example: |
        assert(node("gpu-1").requested("nvidia.com/gpu") < 0.5);
    - name: .all_pods()
      gives: "[Pod]"
      text: |
        The pods on it, whoever made them.
      example: |
        let first = web.pods()[0];
        assert_contains(first.node.all_pods(), first);
    - name: .alias()
      gives: Node
      text: |
        Names the node in [snapshots](snapshots.md) and messages, and returns it.
      example: |
        let victim = web.pods()[0].node.alias("victim");
        assert(victim.ready);

- title: Pods
  entries:
    - name: .node
      gives: Node
      text: |
        Its node; `()` while it is unbound.
      example: |
        assert_eq(web.pods()[0].node.pool, "general");
    - name: .phase
      gives: String
      text: |
        `"Pending"`, `"Running"`, `"Succeeded"` or `"Failed"`.
      example: |
        assert(web.pods().all(|p| p.phase == "Running"));
    - name: .working
      gives: bool
      text: |
        Whether it counts among `working_replicas`.
      example: |
        assert(web.pods().all(|p| p.working));
    - name: .restarts
      gives: int
      text: |
        How often its containers have been restarted, all together.
      example: |
        assert_eq(web.pods()[0].restarts, 0);
    - name: .terminating
      gives: bool
      text: |
        Whether its deletion has begun.
      example: |
        let first = web.pods()[0];
        first.delete();
        assert(first.terminating);
    - name: .unschedulable
      gives: bool
      text: |
        Whether the scheduler has found no node for it.
      example: |
        workers().cordon();
        web.scale(4);
        eventually("30s", || web.pods().some(|p| p.unschedulable));
    - name: .reason
      gives: String
      text: |
        The pod's own reason (`Evicted`), else a container's (`CrashLoopBackOff`), else the scheduler's
        (`Unschedulable`), else `()`.
      example: |
        workers().cordon();
        web.scale(4);
        eventually("30s", || web.pods().some(|p| p.reason == "Unschedulable"));
    - name: .disruption
      gives: String
      text: |
        The reason of its DisruptionTarget condition, or `()`.
      example: |
        let first = web.pods()[0];
        first.evict();
        assert_eq(first.disruption, "EvictionByEvictionAPI");
    - name: .tolerations
      gives: Array
      text: |
        Maps of `key`, `operator`, `value`, `effect` and `tolerationSeconds`.
      example: |
        assert_matches(web.pods()[0].tolerations, [#{ key: "node.kubernetes.io/unreachable", tolerationSeconds: 30 }]);
    - name: .tolerates()
      gives: bool
      text: |
        Whether one of its tolerations matches the taint.
      example: |
        assert(!web.pods()[0].tolerates("gpu=true:NoSchedule"));
    - name: .explain()
      gives: String
      text: |
        A line for each node, then the scheduler's own message. It names the cordon, taint, selector, node affinity,
        host port, resource, volume zone or anti-affinity that keeps the pod off a node. For pod affinity, hard topology
        spread, unbound PVCs, resource claims, scheduling gates and other schedulers it says `cannot tell`. With
        `autoscaler()`, its last event about the pod follows, and its last five scale-ups and removals.
      example: |
        assert_contains(web.pods()[0].explain(), "gpu=true:NoSchedule");

- title: Workloads
  entries:
    - name: .replicas
      gives: int
      text: |
        The desired number of pods; for a Job, its parallelism. For an HPA, the replicas that its workload had when it
        last looked.
      example: |
        assert_eq(web.replicas, 3);
    - name: .ready_replicas
      gives: int
      text: |
        How many of its pods are Ready and not Terminating.
      example: |
        assert_eq(web.ready_replicas, web.replicas);
    - name: .working_replicas
      gives: int
      text: |
        How many of its pods are Ready, not Terminating, and not on a node or in a container that the script has
        broken. This count drops at once, before Kubernetes notices the fault. A pod on a node under pressure counts
        until it is evicted.
      example: |
        web.pods()[0].node.partition();
        assert(web.working_replicas < 3 && web.ready_replicas == 3);
    - name: .pending_replicas
      gives: int
      text: |
        How many of its pods are Pending and not Terminating.
      example: |
        assert_eq(web.pending_replicas, 0);
    - name: .terminating_replicas
      gives: int
      text: |
        How many of its pods are Terminating.
      example: |
        consistently("10s", || web.terminating_replicas == 0);
    - name: .updated_replicas
      gives: int
      text: |
        How many of its pods have the latest template.
      example: |
        assert_eq(web.updated_replicas, 3);
    - name: .revision
      gives: int
      text: |
        The number of its latest revision.
      example: |
        assert_eq(web.revision, 1);
    - name: .rollout_state
      gives: String
      text: |
        `"complete"` when `kubectl rollout status` would succeed, `"stalled"` past a Deployment's progress deadline or
        for a failed Job, else `"progressing"`.
      example: |
        assert_eq(web.rollout_state, "complete");
    - name: .nodes()
      gives: "[Node]"
      text: |
        The nodes that hold its pods.
      example: |
        assert(web.nodes().all(|host| host.pool == "general"));
    - name: .spread()
      gives: Map
      text: |
        Counts its ready pods by the value of a node label, zeros included. A control-plane node counts only if it has
        one of the pods. A label that no worker has is an error.
      example: |
        assert_eq(web.spread("tier"), #{ general: 3 });
    - name: .skew()
      gives: int
      text: |
        The largest count of `spread(label)` minus the smallest.
      example: |
        assert(web.skew("kubernetes.io/hostname") <= 1);

- title: Services and PDBs
  entries:
    - name: .ready_endpoints
      gives: int
      text: |
        How many ready endpoints it has.
      example: |
        assert_eq(service("web").ready_endpoints, 3);
    - name: .serving_endpoints
      gives: int
      text: |
        How many of its endpoints serve, terminating ones included.
      example: |
        assert_eq(service("web").serving_endpoints, 3);
    - name: .http_get()
      gives: Map
      text: |
        Asks one ready endpoint at the Service's first port, through the API server, and gives `#{ status, body }`. With
        no ready endpoint the status is 503. The path may have a query, but no `..`. On simulated nodes it skips the
        scenario.
      example: |
        requires("real-pods");
        assert_eq(service("web").http_get("/").status, 200);
    - name: .desired_replicas
      gives: int
      text: |
        The replicas that it last decided on. That is 0 until it has had metrics, or has enforced a bound.
      example: |
        let aim = #{ apiVersion: "apps/v1", kind: "Deployment", name: "web" };
        let cpu = #{ name: "cpu", target: #{ type: "AverageValue", averageValue: "100m" } };
        let spec = #{ scaleTargetRef: aim, maxReplicas: 3, metrics: [#{ type: "Resource", resource: cpu }] };
        web.load(#{ cpu: "300m" });
        apply(#{ apiVersion: "autoscaling/v2", kind: "HorizontalPodAutoscaler", metadata: #{ name: "web" }, spec: spec });
        eventually("1m", || hpa("web").desired_replicas == 3);
    - name: .disruptions_allowed
      gives: int
      text: |
        How many of its pods may be evicted now.
      example: |
        assert_eq(pdb("web").disruptions_allowed, 1);
    - name: .current_healthy
      gives: int
      text: |
        How many of its pods are healthy.
      example: |
        assert_eq(pdb("web").current_healthy, 3);
    - name: .desired_healthy
      gives: int
      text: |
        How many of its pods must stay healthy.
      example: |
        assert_eq(pdb("web").desired_healthy, 2);
