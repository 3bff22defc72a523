- title: Checking
  entries:
    - name: assert()
      text: |
        Passes if the condition is true now.
      example: |
        assert(web.ready_replicas >= 2, "too few replicas are ready");
    - name: assert_eq()
      text: |
        Passes if the values are equal now.
      example: |
        assert_eq(web.ready_replicas, 3);
    - name: assert_ne()
      text: |
        Passes if the values differ now.
      example: |
        assert_ne(web.pods()[0].node, node("gpu-1"));
    - name: assert_contains()
      text: |
        Passes if the text has that part, or the array that item.
      example: |
        assert_contains(web.pods()[0].name, "web-");
        assert_contains(workers(), node("gpu-1"));
    - name: assert_matches()
      text: |
        Passes if the value, or a handle's object, has the pattern's fields. Each item of a list needs a match of its
        own, in any order; `[]` means empty.
      example: |
        assert_matches(web, #{ status: #{ conditions: [#{ type: "Available", status: "True" }] } });
    - name: assert_fails()
      gives: String
      text: |
        Passes if an assertion in the closure fails, or an operation is refused, with `text` in the message. Returns the
        message. Without `text`, failing for a missing object, an unknown field or a missing permission is an error.
      example: |
        let message = assert_fails("already has a value", || node("general-1").label("tier=other"));
        assert_contains(message, "tier");
    - name: eventually()
      gives: float
      text: |
        Passes if the [condition](scripts.md#conditions) holds at some moment within the timeout. Returns the seconds
        that took. It fails if the condition is first seen to hold after the deadline.
      example: |
        web.scale(4);
        let seconds = eventually("1m", || web.ready_replicas == 4);
        assert(seconds < 30);
    - name: consistently()
      text: |
        Passes if the condition holds throughout.
      example: |
        consistently("30s", || service("web").ready_endpoints == 3);
    - name: invariant()
      text: |
        Passes if the condition holds until the enclosing step, or the script, ends. Captured variables are copied when
        it is declared; handles stay live.
      example: |
        invariant("two replicas keep serving", || service("web").ready_endpoints >= 2);
        web.restart();
        web.wait_ready();
    - name: explore()
      text: |
        [Searches](explore.md#in-a-script) for a sequence of actions that breaks one of the script's invariants, starting
        from the cluster as it is. It must be the last statement. The options are `depth` (default 3), `budget` (real time,
        default 2 minutes), `actions` and `tolerate` (`"node"` or `"zone"`). Without the virtual clock the scenario is skipped.
      example: |
        invariant("a replica keeps working", || web.working_replicas > 0);
        explore(#{ depth: 1, budget: "2s", actions: ["kill"] });
    - name: .wait_ready()
      text: |
        Waits, by default for up to 5 minutes. For a workload: until its rollout is complete and its Services and
        PDBs have counted the pods. For a Job: until it completes. A node must also have lost its not-ready and
        unreachable taints.
      example: |
        web.scale(4);
        web.wait_ready("1m");
        assert_eq(service("web").ready_endpoints, 4);
    - name: snapshot()
      text: |
        Passes if the placement of pods, or the value, equals its [stored file](snapshots.md).
      example: |
        snapshot("at-rest");
        snapshot("by-tier", web.spread("tier"));

- title: Structure and time
  entries:
    - name: step()
      text: |
        Groups calls under a line of output. It fails if the closure gives `false`.
      example: |
        step("Scale up", || {
            web.scale(4);
            web.wait_ready();
        });
    - name: setup()
      text: |
        Marks changes that only prepare the drill. They are rolled back like any other, but a [runbook](runbooks.md)
        never tells anyone to make or undo them on a real cluster. All changes before the first step count as setup.
      example: |
        setup(|| web.scale(4));
        assert_eq(web.replicas, 4);
    - name: note()
      text: |
        Prints the text. A runbook includes it.
      example: |
        note("Nothing moves pods back after a drain.");
    - name: sleep()
      text: |
        Lets cluster time pass.
      example: |
        sleep("30s");
    - name: now()
      gives: float
      text: |
        The seconds of cluster time since the start.
      example: |
        let start = now();
        sleep(10);
        assert(now() - start >= 10);
