//! No value of a Secret reaches the terminal, a report or a snapshot.

use crate::project::{Project, Run};

/// Each value has `S3CRET` in it, and so `UzNDUkVU` in its base64.
const SCRIPT: &str = r#"
apply("secret.yaml");
print(resource("Secret", "from-file").object);
apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "inline" }, stringData: #{ key: "S3CRET-inline" } });
resource("Secret", "inline").patch(#{ stringData: #{ key: param("password") } });
note(`the password is ${param("password")}`);
exec(["kubectl", "create", "secret", "generic", "literal", "--from-literal=key=S3CRET it's $5!"]);
exec(["kubectl", "create", "secret", "generic", "copied", "--from-file=key=key.txt"]);
print(exec(["cat", "key.txt"]).stdout);
exec(["kubectl", "create", "secret", "generic", "far", "-n", "default", "--from-file=key=far.txt"]);
print(exec(["kubectl", "get", "secret", "far", "-n", "default", "-o", "jsonpath={.data.key}"]).stdout);
let bad = #{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "bad" }, stringData: #{ key: ["S3CRET-quoted"] } };
assert_fails("S3CRET-quoted", || apply(bad));

let data = resource("Secret", "from-file").object.data;
save("data", data);
snapshot("data", data);
assert_contains(data.long, "absent");
apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "never" }, stringData: #{ key: "S3CRET-unreached" } });
"#;

#[test]
fn secret_values_are_hidden_however_they_came() {
    let project = Project::with(SCRIPT);
    let head = "apiVersion: v1\nkind: Secret\nmetadata: {name: from-file}\nstringData:\n";
    project.write("secret.yaml", format!("{head}  key: S3CRET-file\n  long: S3CRET{}\n", "-long".repeat(200)));
    project.write("key.txt", "S3CRET-copied\n");
    project.write("far.txt", "S3CRET-far");
    project.write("broken.yaml", format!("{head}  key: S3CRET-broken: x\n"));
    project.write("broken.rhai", "apply(\"broken.yaml\");");
    project.write("typo.rhai", r#"apply(#{ kind: "Secret", stringData: #{ key: "S3CRET-typo" } } oops);"#);
    let mut command = project.command(&["run", "drill.rhai", "broken.rhai", "typo.rhai", "--verbose"]);
    command.args(["--set", "password=S3CRET-set", "--html", "r.html", "--junit", "r.xml", "--json", "r.json"]);
    command.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "r.md");
    let run = Run::from(command.output().unwrap()).exits(2).says("does not contain \"absent\"").says("broken.yaml:5");
    let files = ["r.html", "r.xml", "r.json", "r.md", "snapshots/drill__data.snap.new"].map(|name| project.read(name));
    for text in files.iter().chain([&(run.stdout + run.stderr.as_str())]) {
        let leaks: Vec<&str> =
            text.lines().filter(|line| line.contains("S3CRET") || line.contains("UzNDUkVU")).collect();
        assert_eq!(leaks, [""; 0]);
        assert!(text.contains("<hidden>") || text.contains("&lt;hidden&gt;"), "{text}");
    }
}
