//! Charts are rendered by the real Helm, for this cluster and namespace.

let data = |name| resource("ConfigMap", name).object.data;

helm("chart");
assert_eq(data.call("release-name"), #{ greeting: "hello", size: "1", namespace: namespace().name, kubernetes: `v${server_version().text}` });

helm("chart", #{ release: "from-file", values: "chart/large.yaml", set: #{ "text.greeting": "a, b=\\c" } });
assert_matches(data.call("from-file"), #{ greeting: "a, b=\\c", size: "9" });

helm("./chart", #{ release: "from-map", values: #{ size: 5 } });
assert_matches(data.call("from-map"), #{ greeting: "hello", size: "5" });

assert_fails("size must be positive", || helm("chart", #{ set: #{ size: 0 } }));

let shop = |set| helm("hooked", #{ release: "shop", namespace: "shop", set: set });
let exists = |name| resource("ConfigMap", `shop/${name}`).exists;
let state = || resource("Gadget", "shop/state").object.spec;
let app = deployment("shop/app");
let containers = || app.object.spec.template.spec.containers.map(|c| [c.name, "livenessProbe" in c]);
let migrate = job("shop/migrate");

step("An install runs its hooks by weight, before the chart's own objects", || {
    shop.call(#{});
    assert(migrate.get(".status.completionTime") <= app.get(".metadata.creationTimestamp"));
    assert_eq([exists.call("scaffold"), exists.call("upgraded"), state.call()], [false, false, #{ revision: 1, upgrade: false }]);
});

step("An upgrade runs its hooks again, and prunes; a rollback brings that back", || {
    let first = migrate.uid;
    let before = checkpoint();
    shop.call(#{});
    shop.call(#{ extras: false });
    assert_ne(migrate.uid, first);
    assert_eq(["extra", "kept", "upgraded"].map(|name| exists.call(name)), [false, true, true]);
    assert_eq([state.call(), containers.call()], [#{ revision: 3, upgrade: true }, [["main", false]]]);
    rollback(before);
    assert_eq([data.call("shop/extra").revision, state.call().revision, containers.call().len()], ["1", 1, 2]);
});

step("A failed hook stops the upgrade", || {
    simulate(#{ image: "broken:*", state: "fail" });
    assert_fails("the pre-upgrade hook shop/job/migrate failed: BackoffLimitExceeded", || shop.call(#{ migration: "broken:1" }));
    assert_eq(state.call().revision, 1);
    shop.call(#{ migration: "app:1" });
    assert_eq(state.call().revision, 3);
});

step("Helm itself knows the release, and helm() one that Helm has installed", || {
    assert_contains(exec(["helm", "get", "values", "from-map"]).stdout, "size: 5");
    exec(["helm", "install", "real", "hooked", "--no-hooks", "--namespace", "real", "--create-namespace"]);
    app = deployment("real/app");
    helm("hooked", #{ release: "real", namespace: "real", set: #{ extras: false } });
    app.wait_ready();
    assert_eq([containers.call(), app.revision, resource("ConfigMap", "real/extra").exists], [[["main", false]], 2, false]);
    assert_contains(exec(["helm", "status", "real", "--namespace", "real"]).stdout, "STATUS: deployed\nREVISION: 2");
});
