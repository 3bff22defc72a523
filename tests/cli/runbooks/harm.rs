//! Pages that would do harm if on-call followed them in production.

use super::{Plan, follow};
use crate::project::{Project, Run, WITH_WEB};

const DRAIN: &str =
    r#"step("Drain", || { node("worker-1").drain(); eventually("1m", || deployment("web").ready_replicas == 3); });"#;

fn page(project: &Project) -> String {
    project.run(&["--runbook", "out"]).exits(0);
    project.read("out/drill.md")
}

fn roll_back(page: &str) -> &str {
    page.split_once("\n## Roll back").unwrap().1.split_once("\n## Afterwards").unwrap().0
}

#[test]
fn what_only_stages_the_drill_is_never_rolled_back() {
    let label = r#"node("worker-3").label("pool=batch");"#;
    let command =
        r#"exec(["kubectl", "apply", "-f", "web.yaml"], #{ undo: ["kubectl", "delete", "-f", "web.yaml"] });"#;
    for staging in [
        format!("{label}\n{WITH_WEB}"),
        format!(r#"{command} deployment("web").wait_ready();"#),
        format!(r#"step("Look", || assert(node("worker-1").ready)); setup(|| {{ {WITH_WEB} }});"#),
    ] {
        let page = page(&Project::with(&format!("{staging}\n{DRAIN}")));
        assert!(roll_back(&page).contains("kubectl uncordon") && !roll_back(&page).contains(" delete "), "{page}");
        assert!(!page.contains("worker-1") && !page.contains("worker-3"), "{page}");
    }
}

#[test]
fn nodes_that_replaced_others_stay_and_deleted_ones_are_not_switched_on() {
    let replace = r#"for old in workers() { step(`Replace ${old.name}`, || { add_node("worker"); old.drain(); old.delete();
        eventually("1m", || web.ready_replicas == 3); }); }"#;
    let replaced = page(&Project::with(&format!("{WITH_WEB}{replace}")));
    assert!(replaced.contains("**1 step**") && replaced.contains("for NODE in"), "{replaced}");
    assert!(!roll_back(&replaced).contains("kubectl delete"), "{replaced}");

    let reclaim = r#"let victim = web.pods()[0].node;
        step("Reclaim", || { victim.power_off(); victim.delete(); eventually("5m", || victim.pods().is_empty()); });"#;
    let reclaimed = page(&Project::with(&format!("{WITH_WEB}{reclaim}")));
    assert!(roll_back(&reclaimed).contains("has not been deleted yet"), "{reclaimed}");
}

#[test]
fn a_loop_over_a_selector_covers_every_node_that_it_matches() {
    let script = r#"for old in nodes("age=old") { step(`Drain ${old}`, || old.drain()); }
        step("Remove", || { nodes("age=old").delete(); assert_eq(web.replicas, 3); });"#;
    let pools = r#"cluster(#{ pools: #{ old: #{ count: 2, labels: #{ age: "old" } }, young: #{ count: 2 } } });"#;
    let page = page(&Project::with(&format!("{pools}{WITH_WEB}{script}")));
    assert!(page.contains("NODES=$(kubectl get nodes -l age=old -o jsonpath='{.items[*]"), "{page}");
    // The list was read before the nodes were deleted.
    assert!(!page.contains("kubectl get nodes -l age=old -o name"), "{page}");
}

#[test]
fn a_long_manifest_goes_in_a_file_beside_the_page() {
    let apply = r#"let data = #{}; for i in 0..50 { data[`key-${i}`] = "value"; }
        step("Configure", || assert(apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "long" }, data: data })[0].exists));"#;
    let project = Project::with(&format!("{WITH_WEB}{apply}"));
    let page = page(&project);
    assert!(!page.contains("key-49") && project.read("out/drill.files/1-configmap.yaml").contains("key-49"), "{page}");
    project.run(&["--runbook", "out", "--runbook-check"]).exits(0);
    let at_the_end = r#"assert_eq(resource("ConfigMap", "long").object.data.len(), 50);"#;
    follow(
        &project,
        "drill.rhai",
        &page.replace("PAGE_FOLDER=.", "PAGE_FOLDER=out"),
        &Plan { at_the_end, ..Plan::default() },
    );
}

#[test]
fn text_with_a_nul_in_it_does_not_run() {
    let project =
        Project::with(r#"step("Note", || { node("worker-1").annotate("note=\x00 $(touch ran)"); assert(true); });"#);
    let page = page(&project);
    let line = page.lines().find(|line| line.starts_with("kubectl") && line.contains("touch")).unwrap();
    let shell = project.program("sh").args(["-c", &format!("kubectl() {{ printf %s \"$*\"; }}; {line}")]).output();
    Run::from(shell.unwrap()).exits(0).says("$(touch ran)");
    assert!(!project.path("ran").exists());
}

#[test]
#[ignore = "needs helm on the PATH"]
fn helm_upgrades_are_rolled_back_by_helm_to_the_revision_before_the_first() {
    let upgrade = |size| format!(r#"helm("chart", #{{ release: "shop", set: #{{ size: {size} }} }})"#);
    let [first, second, third] = [1, 2, 3].map(upgrade);
    let project =
        Project::with(&format!(r#"{first}; step("Grow", || {second}); step("Again", || {third}); assert(true);"#));
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 0.1.0\n");
    let template =
        "{ apiVersion: v1, kind: ConfigMap, metadata: { name: shop }, data: { size: '{{ .Values.size }}' } }";
    project.write("chart/templates/map.yaml", template);
    let page = page(&project);
    assert_eq!(
        (roll_back(&page).matches("helm rollback shop").count(), roll_back(&page).contains("uninstall")),
        (1, false)
    );

    let commands: Vec<&str> =
        page.lines().filter(|line| line.starts_with("helm ") && !line.contains("uninstall")).collect();
    let size = r#"kubectl -n "$NAMESPACE" get configmap shop -o jsonpath='size {.data.size}'"#;
    project.write("follow.sh", format!("set -e; NAMESPACE=default BACKUP=.\n{}\n{size}", commands.join("\n")));
    project.write("drill.rhai", r#"let said = exec(["sh", "follow.sh"]).stdout; assert_contains(said, "REVISION: 3"); assert_contains(said, "size 1");"#);
    project.run(&[]).exits(0);
}
