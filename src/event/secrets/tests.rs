use super::*;
use crate::base::text::{shell_line, show};

fn knowing(value: &str) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.learn_from_secret(&json!({ "stringData": { "key": value } }));
    secrets
}

#[test]
fn a_value_is_hidden_in_every_spelling() {
    let secrets = knowing("it's \"x\\y\"");
    assert_eq!(secrets.hidden(&show(&json!(["it's \"x\\y\"", "aXQncyAieFx5Ig=="]))), r#"["<hidden>", "<hidden>"]"#);
    let key = format!("-----BEGIN-----\n{}\nlast line of the key\n", "0123456789é".repeat(60));
    assert_eq!(knowing(&key).hidden(&show(&json!(key))), "\"<hidden>…");
    assert_eq!(knowing(&key).hidden("+  last line of the key"), "+  <hidden>");
    assert_eq!(knowing(&key).hidden(&format!("`{key}`")), "`<hidden>\n\n\n`");
}

#[test]
fn common_words_and_short_values_leave_names_readable() {
    let text = "scale statefulset/postgres of postgres.yaml; user postgres.";
    assert_eq!(knowing("postgres").hidden(text), "scale statefulset/postgres of postgres.yaml; user <hidden>.");
    assert_eq!(knowing("1").hidden(r#"1 pod, "1", pin=1, a=12"#), r#"1 pod, "<hidden>", pin=<hidden>, a=12"#);
    assert_eq!(knowing("hunter2").hidden("xhunter2-0"), "x<hidden>-0");
    assert_eq!(knowing("").hidden("a=\"\""), "a=\"\"");
}

#[test]
fn commands_and_their_output_give_their_values_away() {
    let words = |line: &str| shlex::split(line).unwrap();
    for line in [
        "kubectl create secret generic a --from-literal=key=S3CRET",
        r#"kubectl create secret generic a --from-literal "key=it's \$S3CRET!^""#,
        "sh -c 'kubectl create secret docker-registry a --docker-password S3CRET'",
        r#"kubectl patch secret/a -p '{"stringData":{"key":"S3CRET"}}'"#,
        r#"kubectl patch secret a --type=json --patch='[{"op":"add","path":"/data/key","value":"S3CRET"}]'"#,
    ] {
        let mut secrets = Secrets::default();
        secrets.learn_from_command(&words(line));
        let shown = secrets.hidden(&shell_line(&words(line)));
        assert!(shown.contains("secret") && !shown.contains("S3CRET"), "{shown}");
    }
    for (format, output) in [
        ("jsonpath={.data.key}", "UzNDUkVU"),
        ("jsonpath={.data}", r#"{"key":"UzNDUkVU"}"#),
        ("yaml", "kind: List\nitems:\n- kind: Secret\n  data:\n    key: UzNDUkVU\n"),
    ] {
        let mut secrets = Secrets::default();
        secrets.learn_from_output(&words(&format!("kubectl get secret -o {format}")), output);
        assert_eq!(secrets.hidden("key UzNDUkVU S3CRET"), "key <hidden> <hidden>", "{format}");
    }
}

#[test]
fn a_script_gives_its_values_away_without_running() {
    let script = r#"
        let pin = "S3CRET-1";
        apply(#{ data: #{ a: "S3CRET-2", "b": pin }, kind: "Secret" });
        apply(#{ kind: "ConfigMap", data: #{ a: "public-1" } });
        resource("Secret", "a").patch(#{ stringData: #{ a: "S3CRET\x33" } });
        exec(["kubectl", "create", "secret", "generic", "a", "--from-literal=a=S3CRET-4"]);
        exec(["kubectl", "create", "configmap", "a", "--from-literal=a=public-2"]);
        apply_yaml(`
            kind: Secret
            stringData:
              a: S3CRET-5
              b: ${pin}
        `); broken("#;
    let mut secrets = Secrets::default();
    secrets.learn_from_script(script);
    let shown = secrets.hidden(script);
    assert!(!shown.contains("S3CRET") && shown.contains("public-1") && shown.contains("public-2"), "{shown}");
    assert_eq!(shown.lines().count(), script.lines().count());
}
