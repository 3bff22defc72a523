use serde_json::json;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n";

fn only(text: &str) -> Value {
    let [manifest] = &from_text("test", text).unwrap()[..] else { panic!("expected one object") };
    manifest.object.clone()
}

fn failure(text: &str) -> (usize, String) {
    let error = from_text("test", text).unwrap_err();
    (error.locations[0].line, error.message)
}

#[test]
fn scalars_follow_kubectl() {
    let object = only(&format!(
        "{HEAD}base: &base {{a: 1, b: 1}}\nx: {{<<: *base, b: 2, mode: 0644, v: yes, w: 'no', big: 1_000, 53: dns}}"
    ));
    assert_eq!(object["x"], json!({ "a": 1, "b": 2, "mode": 420, "v": true, "w": "no", "big": 1000, "53": "dns" }));
}

#[test]
fn keys_and_overflowing_numbers_follow_kubectl() {
    let object = only(&format!("{HEAD}data: {{on: a, n: b, 'y': é, 010: c, 1.50: d, one: 12e4567, two: 99e999}}"));
    let expected =
        json!({ "true": "a", "false": "b", "y": "é", "8": "c", "1.5": "d", "one": "12e4567", "two": "99e999" });
    assert_eq!(object["data"], expected);
    assert_eq!(failure(&format!("{HEAD}x: .inf")).0, 5);
    assert_eq!(
        failure(&format!("{HEAD}data:\n\ta: b\n")),
        (6, "this line is indented with a tab, which YAML does not allow".into())
    );
}

#[test]
fn lists_streams_and_empty_documents_give_the_same_objects() {
    let object = only(HEAD);
    for text in [
        format!("---\n# nothing\n---\n{HEAD}---\n\n---\nnull\n---\n{HEAD}...\n"),
        format!("{object}\n\t{object:#}"),
        json!({ "kind": "List", "items": [object, { "kind": "List", "items": [object] }] }).to_string(),
    ] {
        let objects: Vec<Value> =
            from_text("test", &text).unwrap().into_iter().map(|manifest| manifest.object).collect();
        assert_eq!(objects, [object.clone(), object.clone()], "{text}");
    }
}

#[test]
fn mistakes_name_their_line() {
    let template = "this is an unrendered Helm template".to_owned();
    assert_eq!(failure(&format!("{HEAD}  namespace: {{{{ .Release.Namespace }}}}\n")), (5, template.clone()));
    assert_eq!(failure(&format!("{{{{- if .Values.on }}}}\n{HEAD}{{{{- end }}}}\n")), (1, template.clone()));
    assert_eq!(failure(&format!("{HEAD}spec:\n  image: \"{{{{ .Values.image }}}}\"\n")), (6, template));
    assert_eq!(
        failure(&format!("---\n---\n{HEAD}---\napiVersion: v1\nkind: Pod\nmetadata: {{}}\n")),
        (10, "metadata.name is missing".into())
    );
    assert_eq!(failure(&format!("{HEAD}data:\n  a: b\n c: d\n")).0, 7);
}

#[test]
fn a_template_in_a_config_map_is_just_text() {
    assert_eq!(only(&format!("{HEAD}data:\n  t: '{{{{ .Values.x }}}}'\n"))["data"]["t"], "{{ .Values.x }}");
}

#[test]
fn the_servers_complaints_are_placed() {
    let text =
        format!("{HEAD}  labels:\n    a.io/b: 1\nspec:\n  containers:\n  - name: one\n  - name: two\n    imag: x\n");
    let manifest = &from_text("test", &text).unwrap()[0];
    for (message, line) in [
        (r#"failed (ns/a; /v1, Kind=Pod): .spec.containers[name="two"].imag: field not declared in schema"#, 11),
        (r#"strict decoding error: unknown field "spec.containers[1].imag""#, 11),
        (r#"Pod "a" is invalid: [spec.containers[0].image: Required value, spec.x: y]"#, 9),
        ("failed (ns/a; /v1, Kind=Pod): .metadata.labels.a.io/b: expected string", 6),
        ("something else", 1),
    ] {
        assert_eq!(manifest.locate(Error::usage(message)).locations[0].line, line, "{message}");
    }
}

#[test]
fn bombs_and_abysses_are_refused() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9));
    let bomb = format!("{HEAD}l0: &l0 x\n{}", (1..12).map(level).collect::<String>());
    let abyss = format!("{HEAD}x: {}{}", "[".repeat(5000), "]".repeat(5000));
    // Scenarios run on a thread with a large stack too.
    let refuse = move || [bomb, abyss].map(|text| failure(&text).1);
    for message in std::thread::Builder::new().stack_size(64 << 20).spawn(refuse).unwrap().join().unwrap() {
        assert!(message.starts_with("the manifest is past a limit"), "{message}");
    }
}
