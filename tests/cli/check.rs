//! `kubedrill check`.

use crate::project::{Project, REPOSITORY, Run};

/// With no programs and no cache, so that a cluster or a download would show.
fn check(project: &Project, paths: &[&str]) -> Run {
    let mut command = project.command(&[&["check"], paths].concat());
    command.env_clear().env("HOME", project.path("tmp")).env("TMPDIR", project.path("tmp"));
    let run = command.output().unwrap().into();
    assert!(project.leftovers().is_empty());
    run
}

const PRELUDE: &str =
    r#"import "_helpers" as helpers; let web = deployment("web"); let n = node("a"); const SOON = "soon";"#;

/// A line of script with one mistake, and a part of what must be said about it.
const MISTAKES: &[(&str, &str)] = &[
    (r#"deploymnet("web");"#, "did you mean `deployment`?"),
    ("step(\"a\", || { if true { asert(true); } });", "did you mean `assert`?"),
    ("fn unused(host) { host.cordn(); }", "did you mean `cordon`?"),
    ("[1].psuh(2);", "did you mean `push`?"),
    ("[1].push();", "push does not take 0 arguments"),
    ("eventually(|| true);", "call it as eventually(timeout, condition)"),
    (r#"eventually("1m", web.exists);"#, "eventually does not take 2 arguments (a string, a bool)"),
    ("web.scale();", "call it as handle.scale(replicas)"),
    ("fn two(a, b) { a + b } two(1);", "call it as two(a, b)"),
    ("let wait = || 1; wait();", "write `wait.call(…)`"),
    ("exit();", "exit() is disabled"),
    ("print(wbe);", "there is no variable `wbe`"),
    ("fn outside() { web.exists }", "a `fn` sees only its own parameters"),
    ("{ let inner = 1; } print(|| inner);", "there is no variable `inner`"),
    ("print(web.ready_replica);", "did you mean `ready_replicas`?"),
    ("print(web.pods()[0].node.redy);", "a node has no `redy`"),
    ("for p in pods() { print(p.cordoned); }", "a pod has no `cordoned`"),
    ("print(pods().filter(|p| p.ready).all(|p| p.node == n && p.phse == ()));", "did you mean `phase`?"),
    ("pick(workers()).scale(1);", "a node has no `scale()`"),
    ("print(web.replicas());", "`replicas` is a property"),
    ("print(web.pods);", "did you mean `pods()`?"),
    ("print(workers().ready);", "an array has no `ready`"),
    ("web.pods().evict();", "an array has no `evict()`"),
    (r#""worker-1".cordon();"#, "a string has no `cordon()`"),
    ("web.replicas = 5;", "`replicas` cannot be assigned to"),
    (r#"assert(n.ready != "True");"#, "cannot compare a bool with a string"),
    ("assert_eq(web.pods(), 3);", "cannot compare an array with a number"),
    ("assert(web.ready_replicas);", "expected a bool, not a number"),
    (r#"sleep("5 minutes");"#, r#""5 minutes" is not a duration"#),
    ("web.wait_ready(SOON);", r#""soon" is not a duration"#),
    ("web.scale(-1);", "expected a whole number"),
    (r#"n.taint("a=b:NoSchedul");"#, "did you mean `NoSchedule`?"),
    (r#"fn any(host) { host.has_taint("a:Never") }"#, r#""Never" is not an effect"#),
    (r#"workers().label("tier");"#, "it neither sets nor removes a key"),
    (r#"n.annotate("a b=c");"#, "cannot annotate"),
    (r#"pods("app in (web");"#, "write it as for `kubectl -l`"),
    (r#"web.get("{.spec[}");"#, "bad JSONPath"),
    (r#"n.pressure("memroy");"#, "did you mean `memory`?"),
    (r#"requires("real-pod");"#, "did you mean `real-pods`?"),
    (r#"exec("kubectl get pods");"#, "no shell is used"),
    (r#"fn empty(host, time) { host.drain(#{ timeot: time }) }"#, "did you mean `timeout`?"),
    (r#"n.drain(#{ force: n.ready, timeout: "2 min" });"#, r#"timeout: "2 min" is not a duration"#),
    (r#"cluster(#{ pools: #{ a: #{ count: now(), taints: [n.name, "gpu"] } } });"#, r#"the taint "gpu" has no effect"#),
    (r#"cluster(#{ pools: #{ a: #{ memory: "4GB" } } });"#, "is not a quantity"),
    ("cluster(#{ pools: #{ Big: #{ count: 1, cpu: 2 } } });", "cannot name a pool"),
    (r#"simulate(#{ image: n.name, state: "crashloop" });"#, "did you mean `crash-loop`?"),
    (r#"simulate(#{ image: "a" });"#, "the option `state` is missing"),
    (r#"apply("../webb.yaml");"#, "did you mean `web.yaml`?"),
    (r#"apply("broken.yaml");"#, "scenarios/broken.yaml:3:"),
    (r#"apply(#{ apiVersion: "v1", kind: "Pod" });"#, "metadata.name is missing"),
    (r#"apply_yaml("a: [");"#, "malformed YAML"),
    (r#"helm("./chart");"#, "chart does not exist"),
    (r#"helm("repo/chart", #{ values: "large.yaml" });"#, "large.yaml does not exist"),
    (r#"cluster(#{ capture: "staging.json" });"#, "scenarios/staging.json does not exist"),
    (r#"cluster(#{ capture: "../web.yaml" });"#, "is not a capture"),
    ("cluster(#{ workers: 2, pools: #{ worker: #{} } });", "are the same pool"),
    (r#"kustomize("overlay");"#, "overlay does not exist"),
    (r#"import "_helper" as gone; gone::anything();"#, "did you mean `_helpers.rhai`?"),
    ("helper::twice(1);", "did you mean `helpers`?"),
    ("helpers::twcie(1);", "did you mean `twice`?"),
    ("helpers::twice();", "call it as twice(n)"),
    ("helpers::secret();", "has no public function `secret`"),
    ("print(helpers::SIZE);", "does not export `SIZE`"),
    ("twice(1);", "did you mean `helpers::twice`?"),
];

#[test]
fn every_mistake_is_found_in_one_pass_at_its_own_line() {
    let project = Project::new();
    let lines: Vec<&str> = MISTAKES.iter().map(|(line, _)| *line).collect();
    project.write("scenarios/drill.rhai", format!("{PRELUDE}\n{}\n", lines.join("\n")));
    project.write("scenarios/_helpers.rhai", "const SIZE = 1;\nfn twice(n) { 2 * n }\nprivate fn secret() { }\n");
    project.write("scenarios/broken.yaml", "apiVersion: v1\nkind: Pod\nmetadata: a: b\n");
    let run = check(&project, &[]).exits(2).says(&format!("{} mistakes in 2 scripts", MISTAKES.len()));
    for (index, (finding, (line, expected))) in run.stdout.split("\n\n").zip(MISTAKES).enumerate() {
        let place = format!("scenarios/drill.rhai:{}:", index + 2);
        assert!([&place, *expected, "\nhelp: "].iter().all(|part| finding.contains(part)), "{line} gave:\n{finding}");
    }
}

#[test]
fn findings_point_at_the_word_in_whichever_file_holds_it() {
    let project = Project::new();
    let options = "\u{FEFF}node(\"é\").drain(#{\r\n    timeot: 1,\r\n    force: \"yes\",\r\n});\r\n";
    project.write("scenarios/a/options.rhai", options);
    // A module's paths start from the scenario's folder, and an unused module's from nowhere that we know.
    project.write("scenarios/a/user.rhai", "import \"../_shared\" as common;\ncommon::start();\n");
    project.write("scenarios/a/here.yaml", project.read("web.yaml"));
    project.write("scenarios/_shared.rhai", "fn start() {\n    apply(\"here.yaml\");\n    apply(\"hree.yaml\");\n}\n");
    project.write("scenarios/_unused.rhai", "fn start() {\n    apply(\"anywhere.yaml\");\n    sleep(\"1 m\");\n}\n");
    project.write("scenarios/_circle.rhai", "import \"_circle\" as again;\n");
    project.write("scenarios/latin1.rhai", b"// caf\xE9\n");
    project.write("scenarios/made.rhai", "exec([\"sh\", \"-c\", \"generate > new.yaml\"]);\napply(\"new.yaml\");\n");
    project.write("scenarios/syntax.rhai", "let a = 1;\nlet b = (a + ;\n");
    project.write("scenarios/types.d.rhai", "module static;\n");
    check(&project, &["scenarios", "absent.rhai"]).exits(2).matches_snapshot("check_findings");
    check(&project, &["tmp"]).exits(2).says("there is no script in tmp");
}

#[test]
fn deep_and_large_scripts_are_refused_or_checked_without_a_crash() {
    let project = Project::new();
    project.write("deep.rhai", "[".repeat(100_000));
    project.write("chain.rhai", format!("let a = 1; a{};", ".abs()".repeat(20_000)));
    project.write("many.rhai", "eventually(1, || node(\"a\").ready);\n".repeat(2_000) + "nodee();");
    check(&project, &["."]).exits(2).says("deep.rhai:1:").says("many.rhai:2001:1").says("3 mistakes in 3 scripts");
}

#[test]
fn working_scripts_raise_no_alarm() {
    let project = Project::new();
    let [scenarios, scripts] = ["scenarios", "tests/scripts"].map(|folder| format!("{REPOSITORY}/{folder}"));
    check(&project, &[&scenarios]).exits(0).says("no mistakes in ");
    // That one is true: the capture exists only while its own test runs.
    check(&project, &[&scripts]).exits(2).says("capture/capture.json does not exist").says("\n1 mistake in ");
    project.kubedrill(&["run", &format!("{scripts}/ordinary-rhai.rhai")]).exits(0);
}
