- title: Changing the cluster
  entries:
    - name: apply()
      gives: "[Handle]"
      text: |
        Applies the [manifests](manifests.md) of a file, a folder or a map, winning any conflict, and returns their
        handles. It does not wait for readiness.
      example: |
        apply("manifests/agent.yaml").wait_ready();
        apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "flags" }, data: #{ beta: "on" } });
    - name: apply_yaml()
      gives: "[Handle]"
      text: |
        Like `apply`, for manifests given as text.
      example: |
        let applied = apply_yaml(`
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: robot
        `);
        assert(applied[0].exists);
    - name: helm()
      gives: "[Handle]"
      text: |
        Renders a chart with your `helm`, then applies it.

        | option | meaning |
        |---|---|
        | `values` | a file, an array of files, or a map |
        | `set` | a map by dotted path |
        | `release` | the release's name |
      example: |
        let applied = helm("chart", #{ release: "shop", values: "chart/large.yaml", set: #{ "text.greeting": "hi" } });
        assert_eq(applied[0].name, "shop");
    - name: kustomize()
      gives: "[Handle]"
      text: |
        Renders a folder with your `kustomize`, or else `kubectl`, then applies it.
      example: |
        assert(kustomize("overlay").all(|applied| applied.exists));
    - name: add_node()
      gives: Node
      text: |
        Adds the pool's next node, waits until it is ready, and returns it.
      example: |
        assert_eq(add_node("gpu").name, "gpu-2");
    - name: exec()
      gives: Map
      text: |
        Runs a program in the script's folder, without a shell, with `KUBECONFIG` set to this cluster and namespace.
        Gives `#{ code, stdout, stderr }`. Time passes at its real rate meanwhile.

        | option | meaning |
        |---|---|
        | `check` | `false` lets a code other than 0 pass; by default it fails |
        | `undo` | a command for the rollback |
      example: |
        let undo = ["kubectl", "delete", "configmap", "flags"];
        let result = exec(["kubectl", "create", "configmap", "flags"], #{ undo: undo });
        assert_contains(result.stdout, "created");
    - name: simulate()
      text: |
        Says how the [simulated containers](simulated-nodes.md#containers) of an image behave.

        | option | meaning |
        |---|---|
        | `image` | a pattern with `*` and `?`; required |
        | `state` | `"ready"`, `"never-ready"`, `"crash-loop"`, `"image-pull-error"`, `"complete"`, `"fail"` or `"running"`; required |
        | `after` | how long it takes to get there |
        | `real_too` | `true` if the real image behaves so too. Otherwise real nodes skip the scenario |
      example: |
        simulate(#{ image: "shop:*", state: "crash-loop" });
        web.set_image("shop:2");
        eventually("1m", || web.pods().some(|p| p.reason == "CrashLoopBackOff"));

- title: Changing any object
  entries:
    - name: .label()
      text: |
        `"key=value"` sets a label and `"key-"` removes it. To change a value, give `#{ overwrite: true }`.
      example: |
        web.label("team=shop");
        web.label("team=search", #{ overwrite: true });
        assert_eq(web.labels.team, "search");
    - name: .annotate()
      text: |
        `"key=value"` sets an annotation and `"key-"` removes it. To change a value, give `#{ overwrite: true }`.
      example: |
        zone("a").annotate("example.com/ticket=OPS 142");
        assert_eq(node("general-1").annotations["example.com/ticket"], "OPS 142");
    - name: .patch()
      text: |
        Patches the object. The option `type` is `"strategic"` (the default; `"merge"` for custom kinds), `"merge"`, or
        `"json"`, which takes an array of operations in place of the map.
      example: |
        web.patch(#{ spec: #{ minReadySeconds: 5 } });
        web.patch([#{ op: "replace", path: "/spec/minReadySeconds", value: 2 }], #{ type: "json" });
        assert_eq(web.get(".spec.minReadySeconds"), 2);
    - name: .delete()
      text: |
        Deletes the object, and does not wait for it to go. `#{ force: true }` gives it no grace period.
      example: |
        let first = web.pods()[0];
        first.delete();
        eventually("1m", || !first.exists);

- title: Changing nodes
  entries:
    - name: .taint()
      text: |
        Adds `"key=value:Effect"`, or with a trailing `-` removes it. To change a value, give `#{ overwrite: true }`.
      example: |
        let host = web.pods()[0].node;
        host.taint("maintenance=true:NoExecute");
        eventually("1m", || host.pods().is_empty());
    - name: .untaint()
      text: |
        Removes `"key:Effect"`, or with just `"key"` the taints of every effect.
      example: |
        node("gpu-1").untaint("gpu");
        assert_eq(node("gpu-1").taints, []);
    - name: .cordon()
      text: |
        Marks the node unschedulable.
      example: |
        zone("a").cordon();
        assert(node("general-1").cordoned);
    - name: .uncordon()
      text: |
        Marks the node schedulable.
      example: |
        let spare = node("general-4");
        spare.cordon();
        spare.uncordon();
        assert(!spare.cordoned);
    - name: .drain()
      text: |
        Cordons every node, then empties them in turn from one listing of each node's pods. If any pod stays, it fails
        and names the pod and the cause.

        The options mean what kubectl's flags do: `timeout` (for each node; default 5 minutes, 0 for none),
        `ignore_daemonsets` (default true), `delete_emptydir_data`, `force`, `grace_period`,
        `skip_wait_for_delete_timeout`, `pod_selector` and `disable_eviction`.
      example: |
        zone("a").drain(#{ timeout: "2m" });
        assert(zone("a").all(|drained| drained.pods().is_empty()));

- title: Faults
  entries:
    - name: .partition()
      text: |
        Cuts the node off from the control plane, while its pods keep running. [Faults](simulated-nodes.md#faults)
        compares this with the others.
      example: |
        node("gpu-1").partition();
        eventually("90s", || node("gpu-1").has_taint("node.kubernetes.io/unreachable"));
    - name: .stop_kubelet()
      text: |
        Stops the node's kubelet, which admits its pods afresh when it comes back.
      example: |
        node("gpu-1").stop_kubelet();
        eventually("90s", || node("gpu-1").condition("Ready") == "Unknown");
    - name: .power_off()
      text: |
        Switches the machine off, so that its containers restart when it comes back.
      example: |
        node("gpu-1").power_off();
        eventually("90s", || !node("gpu-1").ready);
    - name: .report_not_ready()
      text: |
        Has the kubelet report Ready=False. It keeps its pods and starts no new ones.
      example: |
        node("gpu-1").report_not_ready();
        eventually("30s", || node("gpu-1").condition("Ready") == "False");
    - name: .pressure()
      text: |
        Has the kubelet report `"memory"`, `"disk"` or `"pid"` pressure, and evict pods.
      example: |
        node("gpu-1").pressure("disk");
        eventually("30s", || node("gpu-1").has_taint("node.kubernetes.io/disk-pressure"));
    - name: .heal()
      text: |
        Ends all of the node's faults.
      example: |
        let gpu = node("gpu-1");
        gpu.report_not_ready();
        eventually("30s", || !gpu.ready);
        gpu.heal();
        gpu.wait_ready();

- title: Changing pods and workloads
  entries:
    - name: .evict()
      gives: Map
      text: |
        One try through the Eviction API. Gives `#{ evicted, status, reason }`, such as `false`, `429` and
        `"DisruptionBudget: …"`; a refusal is not a failure.
      example: |
        assert(web.pods()[0].evict().evicted);
    - name: .scale()
      text: |
        Sets the number of replicas.
      example: |
        web.scale(5);
        eventually("1m", || web.ready_replicas == 5);
    - name: .set_image()
      text: |
        Sets a container's image. The container may be left out if there is only one.
      example: |
        web.set_image("web", "busybox:1.37");
        web.wait_ready();
    - name: .restart()
      text: |
        Replaces the pods, as `kubectl rollout restart` does.
      example: |
        let before = web.pods();
        web.restart();
        eventually("2m", || before.all(|p| !p.exists));
    - name: .rollout_undo()
      text: |
        Goes back to the previous revision, or to the given one, as `kubectl rollout undo` does.
      example: |
        web.set_image("busybox:1.37");
        web.rollout_undo();
        assert_eq(web.get(".spec.template.spec.containers[0].image"), "busybox:1.36");
    - name: .wait_ready()
      text: |
        Waits, by default for up to 5 minutes. For a workload: until its rollout is complete and its Services and
        budgets have counted the pods. For a Job: until it completes. A node must also have lost its not-ready and
        unreachable taints.
      example: |
        web.scale(4);
        web.wait_ready("1m");
        assert_eq(service("web").ready_endpoints, 4);

- title: Rolling back
  entries:
    - name: checkpoint()
      gives: Mark
      text: |
        A mark for `rollback` and `changes_since`.
      example: |
        let mark = checkpoint();
        assert_eq(changes_since(mark), []);
    - name: rollback()
      text: |
        [Undoes](scripts.md#rolling-back) the script's changes since the mark, or all of them.
      example: |
        let mark = checkpoint();
        web.scale(1);
        rollback(mark);
        assert_eq(web.ready_replicas, 3);
    - name: changes_since()
      gives: Array
      text: |
        `#{ object, field, before, after }` for each label, annotation, taint or spec field that differs, whoever
        changed it. Fields read `labels.tier`, `taints.gpu:NoSchedule`, `spec.replicas`; a taint's values are strings.
      example: |
        let mark = checkpoint();
        web.scale(4);
        assert_matches(changes_since(mark), [#{ field: "spec.replicas", before: 3, after: 4 }]);
    - name: save()
      text: |
        Puts a value, or a handle's object, into the JSON report. A Secret's data is hidden.
      example: |
        save("web before the change", web);
