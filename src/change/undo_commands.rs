//! An undo as the commands that perform it by hand.

use serde_json::{Value, json};

use super::{
    Undo,
    fault::Cure,
    wording::{kubectl, qualified},
};
use crate::{
    base::text::shell_line,
    event::procedure::OLD_SECRET_GAP,
    k8s::{
        Json, Target,
        fields::{FieldEdit, Segment},
        json_object,
        kind::{DEPLOYMENT, NODE, REPLICA_SET, SECRET, STATEFUL_SET},
        metadata::{LAST_APPLIED, Section},
        taint::Taint,
    },
};

/// The lists of a pod's spec that a strategic patch merges by `name`.
const MERGED_BY_NAME: [&str; 4] = ["containers", "initContainers", "env", "volumes"];
/// Maps of plain values, which vanish once they are empty.
const PLAIN_MAPS: [&str; 8] =
    ["annotations", "binaryData", "data", "labels", "limits", "matchLabels", "nodeSelector", "requests"];

impl Undo {
    /// For a shell whose default namespace is `home`; with an empty `home`, `--namespace` is always written.
    /// Empty for what no command can do, such as ending a simulated fault.
    pub fn commands(&self, home: &str) -> Vec<String> {
        let delete =
            |target: &Target| vec![kubectl(target, home, &["delete", &qualified(target), "--ignore-not-found"])];
        match self {
            Self::Restore { subject, edits, .. } => restore(&subject.target, edits, home),
            Self::Remove(subject) => delete(&subject.target),
            Self::RemoveNode(node) => delete(&NODE.named("", node)),
            Self::Run(command) => vec![shell_line(command)],
            Self::Cure(Cure { command: Some(command), .. }) => vec![shell_line(&command.words)],
            _ => vec![],
        }
    }
}

fn restore(target: &Target, edits: &[FieldEdit], home: &str) -> Vec<String> {
    let edits: Vec<FieldEdit> = edits.iter().filter_map(|edit| without_secret(target, edit)).collect();
    let (mut commands, mut merge, mut strategic) = (vec![], Value::Null, Value::Null);
    for edit in &edits {
        if let Some(words) = own_verb(target, edit) {
            commands.push(kubectl(target, home, &words));
        } else if let Some(items) = changed_items(target, edit) {
            *place_in(&mut strategic, &edit.path) = items;
        } else if edit.path.iter().all(|segment| matches!(segment, Segment::Key(_))) {
            *place_in(&mut merge, &edit.path) = restoring(edit);
        } else if merges_by_name(target, edit) {
            *place_in(&mut strategic, &edit.path) = restoring(edit);
        } else {
            commands.push(patch_by_position(target, edit, home));
        }
    }
    for (style, patch) in [("merge", merge), ("strategic", strategic)] {
        if !patch.is_null() {
            let words = ["patch", &qualified(target), "--type", style, "--patch", &patch.to_string()];
            commands.push(kubectl(target, home, &words));
        }
    }
    commands
}

/// The patch value that undoes `edit`. If we added a map, it removes only our keys, since on another cluster the map
/// may have more.
fn restoring(edit: &FieldEdit) -> Value {
    fn removal(key: &str, added: &Value) -> Value {
        let goes_by_key = added.is_object() && (PLAIN_MAPS.contains(&key) || key == "resources");
        let keys = added.entries().map(|(key, inner)| (key.clone(), removal(key, inner)));
        if goes_by_key { json_object(keys) } else { Value::Null }
    }
    if edit.before.is_null() {
        removal(edit.keys().pop().unwrap_or_default(), &edit.after)
    } else {
        edit.before.clone()
    }
}

fn without_secret(target: &Target, edit: &FieldEdit) -> Option<FieldEdit> {
    if target.kind != SECRET || edit.before.is_null() {
        return Some(edit.clone());
    }
    match edit.keys()[..] {
        ["data", ..] => Some(FieldEdit { before: OLD_SECRET_GAP.into(), ..edit.clone() }),
        // This annotation holds a copy of the Secret's data.
        ["metadata", "annotations", LAST_APPLIED] => None,
        _ => Some(edit.clone()),
    }
}

/// The words of the kubectl verb that is made for this field, if there is one.
fn own_verb(target: &Target, edit: &FieldEdit) -> Option<Vec<String>> {
    let (object, name, before) = (&*qualified(target), &*target.name, &edit.before);
    let words = |words: &[&str]| Some(words.iter().map(|word| (*word).to_owned()).collect());
    let metadata = |section: Section, key: &str| match before.as_str() {
        // A command argument cannot contain NUL, so fall back to a patch, which escapes it.
        Some(value) if value.contains('\0') => None,
        Some(value) => words(&[section.verb(), object, &format!("{key}={value}"), "--overwrite"]),
        None => words(&[section.verb(), object, &format!("{key}-")]),
    };
    match edit.keys()[..] {
        ["metadata", "labels", key] => metadata(Section::Labels, key),
        ["metadata", "annotations", key] if key != LAST_APPLIED => metadata(Section::Annotations, key),
        [.., identity] if edit.is_taint() && before.is_null() => {
            words(&["taint", "node", name, &format!("{identity}-")])
        }
        _ if edit.is_taint() => words(&["taint", "node", name, &Taint::from_json(before).to_string(), "--overwrite"]),
        ["spec", "unschedulable"] if target.kind == NODE => {
            words(&[if *before == true { "cordon" } else { "uncordon" }, name])
        }
        ["spec", "replicas"] if [&DEPLOYMENT, &STATEFUL_SET, &REPLICA_SET].contains(&&target.kind) => {
            words(&["scale", object, &format!("--replicas={}", before.as_i64()?)])
        }
        ["spec", "template", "spec", "containers" | "initContainers", container, "image"]
            if target.kind.rolls_out() =>
        {
            words(&["set", "image", object, &format!("{container}={}", before.as_str()?)])
        }
        _ => None,
    }
}

/// For a list that merges by name, in which we only added and removed items: the strategic patch that takes just that
/// back. The whole list would overwrite what a real cluster has in the other items.
fn changed_items(target: &Target, edit: &FieldEdit) -> Option<Value> {
    let (before, after) = (edit.before.items(), edit.after.items());
    let scalar = FieldEdit { before: Value::Null, ..edit.clone() };
    let is_merged =
        edit.keys().last().is_some_and(|list| MERGED_BY_NAME.contains(list)) && merges_by_name(target, &scalar);
    let removed = before.iter().filter(|item| !after.contains(item));
    let added = after.iter().filter(|item| !before.contains(item));
    let is_modified = removed.clone().any(|old| added.clone().any(|new| new["name"] == old["name"]));
    let items: Vec<Value> =
        removed.cloned().chain(added.map(|item| json!({ "name": item["name"], "$patch": "delete" }))).collect();
    (is_merged && !is_modified && !items.is_empty()).then(|| items.into())
}

/// Whether a strategic patch sets exactly this field. It would merge a list with the one that is there.
fn merges_by_name(target: &Target, edit: &FieldEdit) -> bool {
    let by_name = |pair: &[Segment]| match pair {
        [Segment::Key(list), Segment::Named(_)] => MERGED_BY_NAME.contains(&&**list),
        _ => true,
    };
    target.kind.is_workload() && edit.path.windows(2).all(by_name) && !(edit.before.is_array() && edit.after.is_array())
}

/// The spot for `path` in a patch, made as needed.
fn place_in<'a>(patch: &'a mut Value, path: &[Segment]) -> &'a mut Value {
    path.iter().fold(patch, |parent, segment| match segment {
        Segment::Key(key) | Segment::Taint(key) => &mut parent[key],
        Segment::Named(name) => {
            let mut items = parent.as_array().cloned().unwrap_or_default();
            let at = items.iter().position(|item| item["name"] == **name).unwrap_or_else(|| {
                items.push(json!({ "name": name }));
                items.len() - 1
            });
            *parent = items.into();
            &mut parent[at]
        }
    })
}

/// A JSON patch addresses list items by position, which the command looks up by name as it runs.
fn patch_by_position(target: &Target, edit: &FieldEdit, home: &str) -> String {
    // Valid JSON holds no raw NUL, so this marks the gaps whatever the value is.
    const GAP: &str = "\0";
    let object = qualified(target);
    let (mut pointer, mut opening, mut closing, mut lookups) = (String::new(), String::new(), String::new(), vec![]);
    let mut steps = String::new();
    for segment in &edit.path {
        match segment {
            Segment::Key(key) | Segment::Taint(key) => {
                let escaped = json!(key.replace('~', "~0").replace('/', "~1")).to_string();
                pointer += &format!("/{}", &escaped[1..escaped.len() - 1]);
                steps += &format!(" {}", json!(key));
            }
            Segment::Named(name) => {
                let list = std::mem::take(&mut steps);
                opening += &format!("{{{{range $at, $_ := index .{list}}}}}{{{{if eq .name {}}}}}", json!(name));
                closing += "{{end}}{{end}}";
                let template = format!("go-template={opening}{{{{$at}}}}{closing}");
                lookups.push(format!("\"$({})\"", kubectl(target, home, &["get", &object, "--output", &template])));
                pointer += &format!("/{GAP}");
            }
        }
    }
    let patch = match &edit.before {
        Value::Null => format!(r#"[{{"op":"remove","path":"{pointer}"}}]"#),
        value => format!(r#"[{{"op":"add","path":"{pointer}","value":{value}}}]"#),
    };
    let mut command = kubectl(target, home, &["patch", &object, "--type", "json", "--patch"]) + " ";
    let mut lookups = lookups.into_iter();
    for part in patch.split(GAP) {
        command.extend([shell_line(&[part]), lookups.next().unwrap_or_default()]);
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::{Kind, fields::diff, kind::SERVICE};

    fn undoing(kind: &Kind, before: Value, after: Value) -> Vec<String> {
        restore(&kind.named("shop", "x"), &diff(&before, &after), "")
    }

    #[test]
    fn a_node_is_restored_with_the_verbs_made_for_it() {
        let taint = |spec| Taint::parse(spec).unwrap().to_json();
        let before = json!({ "kind": "Node", "metadata": { "labels": { "a": "1" } },
            "spec": { "taints": [taint("old=1:NoSchedule")] } });
        let after = json!({ "kind": "Node", "metadata": { "labels": { "a": "2" }, "annotations": { "b": "" } },
            "spec": { "taints": [taint("new:NoExecute")], "unschedulable": true } });
        let expected = [
            "kubectl annotate node/x b-",
            "kubectl label node/x a=1 --overwrite",
            "kubectl taint node x new:NoExecute-",
            "kubectl taint node x old=1:NoSchedule --overwrite",
            "kubectl uncordon x",
        ];
        assert_eq!(undoing(&NODE, before, after), expected);
    }

    #[test]
    fn other_fields_are_patched() {
        let web = |n: i64| {
            let container = json!({ "name": "web", "image": format!("web:{n}"), "workingDir": format!("/{n}") });
            json!({ "spec": { "replicas": n, "minReadySeconds": n, "template": { "spec": { "containers": [container] } } } })
        };
        let expected = [
            "kubectl --namespace shop scale deployment/x --replicas=1",
            "kubectl --namespace shop set image deployment/x web=web:1",
            r#"kubectl --namespace shop patch deployment/x --type merge --patch '{"spec":{"minReadySeconds":1}}'"#,
            r#"kubectl --namespace shop patch deployment/x --type strategic --patch '{"spec":{"template":{"spec":{"containers":[{"name":"web","workingDir":"/1"}]}}}}'"#,
        ];
        assert_eq!(undoing(&DEPLOYMENT, web(1), web(2)), expected);
    }

    #[test]
    fn only_our_keys_leave_a_map_that_we_brought() {
        let web = |pod: Value| json!({ "spec": { "template": { "spec": pod } } });
        let commands = undoing(&DEPLOYMENT, web(json!({})), web(json!({ "nodeSelector": { "disk": "ssd" } })));
        assert!(commands[0].contains(r#"{"nodeSelector":{"disk":null}}"#), "{commands:?}");
    }

    #[test]
    fn an_item_of_any_other_list_is_looked_up() {
        let service = |port| json!({ "spec": { "ports": [{ "name": "http", "port": port }] } });
        let [command] = &undoing(&SERVICE, service(80), service(81))[..] else { panic!("not one command") };
        assert!(command.contains(r#""path":"/spec/ports/'"$(kubectl --namespace shop get service/x"#), "{command}");
        assert!(command.ends_with(r#")"'/port","value":80}]'"#), "{command}");
    }

    #[test]
    fn a_secret_keeps_its_values() {
        let secret =
            |data: Value| json!({ "metadata": { "annotations": { LAST_APPLIED: data.to_string() } }, "data": data });
        let commands = undoing(&SECRET, secret(json!({ "a": "b2xk" })), secret(json!({ "a": "bmV3", "b": "bmV3" })));
        let patch = r#"'{"data":{"a":"<the old value, in base64>","b":null}}'"#;
        assert_eq!(commands, [format!("kubectl --namespace shop patch secret/x --type merge --patch {patch}")]);
    }
}
