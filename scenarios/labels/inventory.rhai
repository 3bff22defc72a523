//! Labels, annotations and taints are listed before and after a change.
//! Both lists go into the run's reports, and the difference shows that nothing else was touched.
//! tags: label, annotation, taint

fn inventory() {
    nodes().map(|each| #{ node: each.name, labels: each.labels, annotations: each.annotations, taints: each.taints })
}

cluster(#{ workers: 3 });

let target = workers()[0];
target.label("team=shop");

let original = inventory();
save("before", original);
let before = checkpoint();

step("Hand a node to another team", || {
    target.label("team=data", #{ overwrite: true });
    target.annotate("example.com/ticket=OPS-1234");
    target.taint("team=data:NoSchedule");
    save("after", inventory());
});

step("Exactly three things differ", || {
    let changes = changes_since(before);
    save("changes", changes);
    let object = `node/${target.name}`;
    assert_eq(changes, [
        #{ object: object, field: "annotations.example.com/ticket", before: (), after: "OPS-1234" },
        #{ object: object, field: "labels.team", before: "shop", after: "data" },
        #{ object: object, field: "taints.team:NoSchedule", before: (), after: "team=data:NoSchedule" },
    ]);
});

step("After a rollback the inventory is as it was", || {
    assert_ne(inventory(), original);
    rollback(before);
    assert_eq(inventory(), original);
});
