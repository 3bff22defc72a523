//! The fields of a pod's spec whose effect simulated nodes can only assume. `fields.yaml` classifies them all.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::k8s::{Json, hook, pod};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Classes {
    modelled: Vec<String>,
    no_effect: Vec<String>,
    assumed: BTreeMap<String, String>,
    types: BTreeMap<String, String>,
}

static TYPES: LazyLock<BTreeMap<String, Classes>> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("fields.yaml")).unwrap_or_default());

/// A registry, a repository in lower case, a tag and a digest.
static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?-u)^([\w.:\[\]-]+/)?[a-z0-9]+([._/-]+[a-z0-9]+)*(:\w[\w.-]{0,127})?(@[a-z0-9]+:[0-9a-f]{32,})?$";
    Regex::new(pattern).expect("the pattern is valid")
});

/// `path` names `value`, whose type is `name`. A list's item is named by its name.
fn walk(name: &str, path: &str, value: &Value, found: &mut Vec<String>) {
    let Some(classes) = TYPES.get(name) else { return };
    for (field, value) in value.entries() {
        let path = format!("{path}.{field}");
        if let Some(name) = classes.types.get(field) {
            walk(name, &path, value, found);
            value.items().iter().for_each(|item| walk(name, &format!("{path}[{}]", item["name"].text()), item, found));
        } else if !classes.modelled.contains(field) && !classes.no_effect.contains(field) {
            let text = classes
                .assumed
                .get(field)
                .map_or("simulated nodes do not know this field, and ignore it", String::as_str);
            found.push(format!("for {path}, {text}"));
        }
    }
}

pub fn assumptions(spec: &Value) -> Vec<String> {
    let mut found = vec![];
    walk("PodSpec", "spec", spec, &mut found);
    for container in pod::containers(spec) {
        let name = container["name"].text();
        for hook in
            ["postStart", "preStop"].into_iter().filter(|hook| hook::sleep(&container["lifecycle"][hook]).does_more)
        {
            found.push(format!(
                "the {hook} hook of its container {name} is taken to succeed, and to take only the time that it sleeps"
            ));
        }
        if !IMAGE.is_match(container["image"].text()) {
            found.push(format!("the image of its container {name} is taken for a placeholder; as it is, a kubelet would say InvalidImageName"));
        } else if container["imagePullPolicy"] == "Never" {
            found.push(format!(
                "the image of its container {name}, which is never pulled, is taken to be on every node"
            ));
        }
        if pod::security_setting(spec, container, "runAsNonRoot").is_true()
            && pod::security_setting(spec, container, "runAsUser").is_null()
        {
            found.push(format!("the image of its container {name} is taken to have a numeric user other than root, as runAsNonRoot needs"));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_image_name_that_a_kubelet_would_refuse_is_reported() {
        let digest = format!("app@sha256:{}", "0".repeat(64));
        let is_reported = |image: &str| !assumptions(&json!({ "containers": [{ "image": image }] })).is_empty();
        assert_eq!(["app", "localhost:5000/a/b-c:V1.2", &digest].map(is_reported), [false; 3]);
        assert_eq!(["app:", "Shop:1", "${IMAGE}", "app:<no value>"].map(is_reported), [true; 4]);
    }

    #[test]
    fn assumed_and_unknown_fields_are_named_by_their_path() {
        let spec = json!({
            "hostname": "a", "future": 1,
            "volumes": [{ "name": "data", "nfs": {} }, { "name": "scratch", "emptyDir": {} }],
            "containers": [{ "name": "main", "image": "app", "lifecycle": { "preStop": { "httpGet": {} }, "postStart": { "sleep": {} } } }],
        });
        let found = assumptions(&spec);
        let expected = [
            "for spec.future, simulated",
            "for spec.volumes[data].nfs, the volume",
            "the preStop hook of its container main",
        ];
        assert!(
            found.len() == 3 && expected.iter().all(|start| found.iter().any(|text| text.starts_with(start))),
            "{found:?}"
        );
    }
}
