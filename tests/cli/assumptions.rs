//! What simulated nodes make up, they say.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::project::{Project, WITH_WEB};

fn assumptions(script: &str) -> Vec<String> {
    let project = Project::with(script);
    project.write("_objects.rhai", include_str!("../scripts/_objects.rhai"));
    project.run(&["--strict", "--json", "report.json"]).exits(0);
    let line = |said: &Value| format!("{}: {}", said["object"].as_str().unwrap(), said["message"].as_str().unwrap());
    project.json("report.json")["scenarios"][0]["assumptions"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn every_field_of_the_pod_schema_is_in_one_class() {
    let project =
        Project::with(r#"exec(["sh", "-c", "kubectl get --raw /openapi/v3/api/v1 > schema.json"]); assert(true);"#);
    project.run(&[]).exits(0);
    let schemas = project.json("schema.json")["components"]["schemas"].take();
    let table: Value = serde_yaml::from_str(include_str!("../../src/sim/fields.yaml")).unwrap();
    for (name, classes) in table.as_object().unwrap() {
        let fields = schemas[format!("io.k8s.api.core.v1.{name}")]["properties"].as_object().unwrap();
        let listed = ["modelled", "no-effect"].into_iter().flat_map(|class| classes[class].as_array()).flatten();
        let described = ["assumed", "types"].into_iter().flat_map(|class| classes[class].as_object()).flatten();
        let mut classified: Vec<&str> =
            listed.flat_map(Value::as_str).chain(described.map(|(field, _)| &**field)).collect();
        classified.sort_unstable();
        assert_eq!(classified, Vec::from_iter(BTreeSet::from_iter(fields.keys())), "the fields of {name}");
        for (field, inner) in classes["types"].as_object().into_iter().flatten() {
            let inner = inner.as_str().unwrap();
            assert!(
                table[inner].is_object() && fields[field].to_string().contains(&format!(".v1.{inner}\"")),
                "{name}.{field}"
            );
        }
    }
}

#[test]
fn each_is_said_once_about_its_workload_and_a_plain_one_has_none() {
    let script = r#"import "_objects" as make;
        let main = #{
            name: "main", image: "app:1", startupProbe: #{ tcpSocket: #{ port: 80 } },
            lifecycle: #{ preStop: #{ exec: #{ command: ["nginx", "-s", "quit"] } } },
            envFrom: [#{ secretRef: #{ name: "nowhere" } }],
        };
        let volumes = [#{ name: "data", persistentVolumeClaim: #{ claimName: "data" } }, #{ name: "logs", hostPath: #{ path: "/logs" } }];
        let claim = #{ accessModes: ["ReadWriteOnce"], resources: #{ requests: #{ storage: "1Gi" } } };
        apply(#{ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: #{ name: "data" }, spec: claim });
        let app = make::new_workload("Deployment", "app", #{}, #{ containers: [main], volumes: volumes });
        let aim = #{ apiVersion: "apps/v1", kind: "Deployment", name: "app" };
        apply(#{ apiVersion: "autoscaling/v1", kind: "HorizontalPodAutoscaler", metadata: #{ name: "app" }, spec: #{ scaleTargetRef: aim, maxReplicas: 3 } });
        app.wait_ready();
        app.restart();
        app.wait_ready();
        app.pods().find(|p| p.working).node.drain();
        app.wait_ready();
        assert_eq(web.replicas, 3);"#;
    let said = assumptions(&format!("{WITH_WEB}{script}"));
    let expected = [
        "deployment/app: for spec.volumes[logs].hostPath",
        "deployment/app: the preStop hook of its container main",
        "deployment/app: its container main has a startup probe",
        "persistentvolumeclaim/data: its volume went with its pod to another node",
        "secret/nowhere: it does not exist",
        "horizontalpodautoscaler/app: while its workload has no load()",
    ];
    assert!(
        said.len() == expected.len() && expected.iter().all(|start| said.iter().any(|line| line.starts_with(start))),
        "{said:#?}"
    );
}
