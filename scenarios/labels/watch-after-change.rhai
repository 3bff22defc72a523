//! A change is watched for 30 minutes, and nothing is evicted.
//! A toleration with a time limit passes a quick check and evicts later. For a shorter watch, use --set watch=2m.
//! tags: label, taint, eviction, slow

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
// Add `tolerationSeconds: 1200` to see the watch fail after 20 minutes.
let toleration = #{ key: "team", value: "shop", effect: "NoExecute" };
web.patch(#{ spec: #{ template: #{ spec: #{ tolerations: [toleration] } } } });
web.wait_ready();
eventually("1m", || web.pods().len() == 3 && service("web").ready_endpoints == 3);

let originals = web.pods();
let reserved = originals[0].node.alias("reserved");
invariant("no pod is evicted", || originals.all(|original| original.exists && !original.terminating));

step("Reserve a node for the team", || {
    reserved.label("team=shop");
    reserved.annotate("example.com/ticket=OPS-1234");
    reserved.taint("team=shop:NoExecute");
});

step("Watch", || {
    let changed = checkpoint();
    consistently(param("watch", "30m"), || service("web").ready_endpoints == 3 && reserved.ready);
    // Nor has anything reverted the change.
    assert_eq(changes_since(changed), []);
});
