//! Manifests as people have them.

use crate::project::{Project, WITH_WEB};

#[test]
fn every_way_of_saving_a_manifest_applies() {
    let project = Project::with(
        r#"let applied = apply("saved");
        assert_eq(applied.map(|object| object.name), ["bom-crlf", "json", "list-a", "list-b", "utf16"]);
        for object in applied { assert_eq(object.object.data, #{ text: "café\nlatte\n" }); }"#,
    );
    let yaml = |name| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  labels:\ndata:\n  text: |\n    café\n    latte\n"
        )
    };
    let json = |name| {
        format!(
            r#"{{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {{"name": "{name}"}}, "data": {{"text": "caf\u00e9\nlatte\n"}}}}"#
        )
    };
    let windows = |name| format!("\u{FEFF}---\n{}---\n", yaml(name)).replace('\n', "\r\n");
    project.write("saved/1.YML", windows("bom-crlf"));
    project.write("saved/2.json", json("json"));
    project.write("saved/3.yaml", format!("kind: List\nitems:\n- {}\n- {}\n", json("list-a"), json("list-b")));
    project.write("saved/4.yaml", windows("utf16").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    project.write("saved/5.yaml", "# nothing yet\n");
    project.write("saved/README.md", "Not a manifest.");
    project.run(&[]).exits(0);
}

#[test]
fn what_kubectl_get_printed_applies_again() {
    let script = format!(
        r#"{WITH_WEB}apply_yaml(`{{apiVersion: batch/v1, kind: Job, metadata: {{name: once}},
            spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: busybox}}]}}}}}}}}`);
        job("once").wait_ready();
        let exported = exec(["kubectl", "get", "deployments,services,jobs", "-o", "yaml", "--show-managed-fields"]).stdout;
        assert_contains(exported, "resourceVersion");
        exported.replace(namespace().name, "default");
        assert_eq(apply_yaml(exported).len(), 3);
        [deployment("default/web"), job("default/once")].wait_ready();
        assert_eq(service("default/web").ready_endpoints, 3);"#
    );
    Project::with(&script).run(&[]).exits(0);
}

#[test]
fn definitions_go_first_and_calls_to_services_are_left_out() {
    let project = Project::with(
        r#"let before = checkpoint();
        apply("operator.yaml");
        let widget = resource("Widget", "tools/one");
        widget.patch(#{ spec: #{ size: 2 } });
        assert_eq(widget.object.spec, #{ size: 2, mode: 420, enabled: true });
        assert_eq(resources("widgets.example.com"), [widget]);
        pod("tools/helper").wait_ready();
        assert(resource("ValidatingWebhookConfiguration", "checks").exists && !resource("APIService", "v1.extra.example.com").exists);
        rollback(before);
        assert(!widget.exists && !namespace("tools").exists && !resource("crd", "widgets.example.com").exists);"#,
    );
    project.write("operator.yaml", include_str!("../scripts/operator.yaml"));
    let run = project
        .run(&[])
        .exits(0)
        .says("assumption: validatingwebhookconfiguration/checks: its webhook widgets.example.com was left out")
        .says("assumption: apiservice/v1.extra.example.com: it was left out");
    assert_eq!(run.stdout.matches("left out").count(), 2);
}

#[test]
fn broken_manifests_name_their_file_and_line() {
    let project = Project::new();
    let web = project.read("web.yaml");
    for (name, manifest) in [
        ("indentation", web.replace("  replicas: 3", "  replicas: 3\n selector: {}")),
        ("invalid-value", web.replace("replicas: 3", "replicas: -3")),
        ("old-version", web.replace("apps/v1", "extensions/v1beta1")),
        ("template", web.replace("replicas: 3", "replicas: {{ .Values.replicas }}")),
        ("unknown-field", web.replace("readinessProbe", "readynessProbe")),
    ] {
        project.write(&format!("scenarios/{name}.yaml"), manifest);
        project.write(&format!("scenarios/{name}.rhai"), format!("apply(\"{name}.yaml\");\nassert(true);"));
    }
    project.kubedrill(&["run"]).exits(2).says("5 errors").matches_snapshot("broken_manifests");
}
