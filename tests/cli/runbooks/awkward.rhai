//! <b>Awkward</b> *text* | `and` $(touch pwned)
//! # Not a heading, [not](a-link).

cluster(#{ pools: #{ worker: #{ count: 3, labels: #{ tier: "general" } }, spare: #{ taints: ["spare:NoSchedule"] } } });
apply("web.yaml");
apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "db" }, stringData: #{ password: "first-hunter2" } });

let web = deployment("web");
let front = service("web");
front.patch([#{ op: "add", path: "/spec/ports/0/name", value: "http" }], #{ type: "json" });
web.wait_ready();
let text = "it's \"$(touch pwned)\" `touch pwned` \\ ${HOME}\n```\nEOF\n\r";
let first = web.pods()[0];
let host = first.node.alias("the host");

step(`Mark ${host.name}\n## <i>up</i>`, || {
    note(`- ${first.name} runs on ${host.name}; the password is first-hunter2`);
    nodes("tier=general").label("seen=yes");
    workers().find(|own| own.pool == "spare").annotate("spare=yes");
    host.annotate(`note=${text}`);
    apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "notes" }, data: #{ text: text, flag: "on", node: host.name } });
    assert_eq(nodes("seen=yes").len(), 3);
    assert_eq(host.labels.seen, "yes");
    assert_fails("already has a value", || host.label("seen=no"));
});

step("Edit", || {
    step("the Secret", || {
        let db = resource("Secret", "db");
        db.patch(#{ stringData: #{ password: "second-hunter2" } });
        assert_eq(db.object.data.password, "c2Vjb25kLWh1bnRlcjI=");
        exec(["kubectl", "create", "secret", "generic", "more", "--from-literal=key=third-hunter2"], #{
            undo: ["kubectl", "delete", "secret", "more"],
        });
    });
    front.annotate("copy=third-hunter2");
    front.patch([#{ op: "replace", path: "/spec/ports/0/port", value: 81 }], #{ type: "json" });
    assert_eq(front.get("{.spec.ports[0].port}"), 81);
});

step("Evict", || {
    host.cordon();
    assert(host.cordoned && first.evict().evicted);
    eventually("1m", || !first.exists && web.ready_replicas == 3);
    snapshot("evicted", [resource("ConfigMap", "notes").object.data.text, host.annotations.note, host.pods()]);
    web.patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "web", workingDir: "/tmp" }] } } } });
    web.wait_ready();
    eventually("1m", || web.terminating_replicas == 0);
    let later = web.pods()[0];
    later.delete();
    eventually("1m", || !later.exists);
});
