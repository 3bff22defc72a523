//! Mistakes in scripts and on the command line: exit 2, with the place and the cause.

use crate::project::{Project, WITH_WEB};

/// Runs each script as a scenario of its own. Every one must end as an error.
fn all_are_errors(name: &str, prelude: &str, scripts: &[(&str, &str)]) {
    let project = Project::new();
    project.write("scenarios/web.yaml", project.read("web.yaml"));
    project.write("scenarios/_typo.rhai", "fn check() {\n    asert(true);\n}\n");
    project.write("scenarios/_circle.rhai", "import \"_circle\" as again;\n");
    for (name, script) in scripts {
        project.write(&format!("scenarios/{name}.rhai"), format!("{prelude}{script}\nassert(true);\n"));
    }
    project
        .kubedrill(&["run"])
        .exits(2)
        .says(&format!("0 passed, 0 failed, {} errors", scripts.len()))
        .matches_snapshot(name);
}

#[test]
fn mistakes_that_need_no_cluster() {
    all_are_errors(
        "script_mistakes",
        "",
        &[
            ("argument-count", "eventually(|| true);"),
            ("assert-non-bool", r#"assert("True");"#),
            ("bad-duration", r#"sleep("5 minutes");"#),
            ("bad-pool-taint", r#"cluster(#{ pools: #{ gpu: #{ taints: ["gpu=true:NoSchedul"] } } });"#),
            ("bad-quantity", r#"cluster(#{ pools: #{ big: #{ memory: "4GB" } } });"#),
            ("bad-requirement", r#"requires("1.31");"#),
            ("data-race", "let sizes = [1, 2];\nassert(sizes.all(|size| size <= sizes.len()));"),
            ("error-in-assert-fails", "assert_fails(|| no_such_call());"),
            ("error-in-comparer", "[2, 1].sort(|a, b| a.nothing);"),
            ("error-in-module", "import \"_typo\" as typo;\ntypo::check();"),
            ("exit", "exit(0);"),
            ("import-cycle", "import \"_circle\" as circle;"),
            ("import-missing", "import \"_typos\" as typo;"),
            ("map-key", "let limits = #{ cpu: 1 };\nassert(limits.cup != 2);"),
            ("missing-manifest", r#"apply("webb.yaml");"#),
            ("mistyped-function", r#"deploymnet("web");"#),
            ("mistyped-option", "cluster(#{ worker: 3 });"),
            ("param-unset", r#"param("size");"#),
            ("recursion", "fn down(n) { down(n + 1) }\ndown(0);"),
            ("syntax", "let a = 1;\nlet b = (a + ;"),
            ("try", "try { assert(false); } catch { }"),
            ("unlike-types", r#"assert(3 != "3");"#),
            ("unlike-types-in-assertion", r#"assert_ne(true, "True");"#),
            ("unlike-types-in-contains", r#"assert(!["1"].contains(1));"#),
        ],
    );
}

#[test]
fn mistakes_with_a_cluster() {
    all_are_errors(
        "cluster_mistakes",
        WITH_WEB,
        &[
            ("bad-taint", r#"node("worker-1").taint("maintenance");"#),
            ("change-in-condition", r#"eventually("1m", || { web.scale(1); true });"#),
            ("empty-array", r#"nodes("pool=none").cordon();"#),
            ("mistyped-property", r#"eventually("1m", || web.ready_replica == 3);"#),
            ("no-verdict", r#"consistently("1m", || web.ready_replicas);"#),
            ("result-key", "assert(server_version().minr != 1);"),
            ("wrong-kind", "web.cordon();"),
        ],
    );
}

#[test]
fn wrong_usage() {
    let project = Project::with("assert(true);");
    project.write("only/_module.rhai", "");
    project.write("latin1.rhai", b"assert(true);\n// caf\xE9\n");
    project.write("huge.rhai", " ".repeat(2 << 20));
    project.kubedrill(&["run"]).exits(2).says("scenarios does not exist").says("`kubedrill init`");
    project.kubedrill(&["run", "only"]).exits(2).says("there is no scenario in only");
    project.kubedrill(&["run", "latin1.rhai"]).exits(2).says("latin1.rhai:2: the text is neither UTF-8 nor UTF-16");
    project.kubedrill(&["run", "huge.rhai"]).exits(2).says("larger than the limit of 1 MiB");
    project.run(&["--tag", "none"]).exits(2).says("no scenario matches");
    project.run(&["--k8s", "1.20"]).exits(2).says("too old");
    project.run(&["--timeout", "soon"]).exits(2).says("expected a duration");
    project
        .run(&["--json", "web.yaml/report.json"])
        .exits(2)
        .says("cannot write web.yaml/report.json")
        .never_says("PASS");
}

#[test]
fn scripts_work_however_they_were_saved() {
    let script = "//! Café\r\n//! tags: a\r\nassert_eq(`x\r\ny`, \"x\\ny\");\r\n";
    let utf16: Vec<u8> = format!("\u{FEFF}{script}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{FEFF}{script}").into_bytes(), utf16] {
        let project = Project::new();
        project.write("drill.rhai", bytes);
        project.run(&["--tag", "a"]).exits(0).says("Café\n");
    }
}
