//! What releases have stored. The files in `tests/formats` are never written again; a new format adds its own.
//! The journal's sample is tried in `staging/journal.rs`, the capture's in `capture.rs`, and an exploration's in `explore.rs`.

use std::fs;

use serde_json::Value;

use crate::project::{Project, REPOSITORY};

fn with_samples() -> Project {
    let (project, folder) = (Project::new(), format!("{REPOSITORY}/tests/formats"));
    for entry in walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
        let name = entry.path().strip_prefix(&folder).unwrap().to_str().unwrap();
        project.write(name, fs::read(entry.path()).unwrap());
    }
    project
}

pub fn sample(name: &str) -> Value {
    serde_json::from_slice(&fs::read(format!("{REPOSITORY}/tests/formats/{name}")).unwrap()).unwrap()
}

/// Whether a program written against `old` finds each field in `new`, with the same type.
pub fn has_shape(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old.iter().all(|(key, old)| {
            let is_tag = ["format", "type", "kind", "status", "severity"].contains(&key.as_str());
            new.get(key).is_some_and(|new| has_shape(new, old) && (!is_tag || new == old))
        }),
        (Value::Array(new), Value::Array(old)) => old.iter().all(|old| new.iter().any(|new| has_shape(new, old))),
        _ => std::mem::discriminant(new) == std::mem::discriminant(old),
    }
}

#[test]
fn the_first_configuration_and_snapshots_still_serve_and_the_report_keeps_its_fields() {
    let project = with_samples();
    project.kubedrill(&["run", "--config", "kubedrill-1.yaml"]).exits(0).says("seed 7");
    // The sample is from a run that wrote its snapshots.
    fs::remove_dir_all(project.path("snapshots")).unwrap();
    project.kubedrill(&["run", "--config", "kubedrill-1.yaml", "--update"]).exits(0);
    assert!(has_shape(&project.json("report.json"), &project.json("report-1.json")), "{}", project.read("report.json"));
}

#[test]
fn the_audits_report_keeps_its_fields() {
    let project = with_samples();
    project.kubedrill(&["audit", "audited.yaml", "--config", "kubedrill-1.yaml"]).exits(1);
    assert!(has_shape(&project.json("report.json"), &project.json("audit-1.json")), "{}", project.read("report.json"));
}
