//! A run of actions, as blocks to paste and instructions to follow.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    attachments,
    markdown::Document,
    names::{Names, UNFILLED},
};
use crate::{
    base::{Order, text::shell_line},
    cluster::manifest,
    event::{
        procedure::{Instruction, Means, OLD_SECRET_GAP, SECRET_GAP},
        secrets::HIDDEN,
    },
    k8s::Target,
};

const APPLY: &str = "apply --server-side --force-conflicts";
/// Longer manifests go in a file beside the page.
const MOST_INLINE_LINES: usize = 30;

/// What to do, and to which object.
pub type Deed<'a> = (&'a Means, Option<&'a Target>);

impl Instruction {
    pub(super) fn deed(&self) -> Deed<'_> {
        (&self.means, self.target.as_ref())
    }
}

/// Sorts `NODE_2` before `NODE_10`.
pub fn by_variable(text: &str) -> Vec<(usize, String)> {
    let key = |word: &str| (word.parse().unwrap_or(usize::MAX), word.to_owned());
    text.split(|c: char| !c.is_ascii_alphanumeric()).map(key).collect()
}

fn kubectl_in(namespace: &str) -> String {
    if namespace.is_empty() { "kubectl".into() } else { shell_line(&["kubectl", "--namespace", namespace]) }
}

fn namespace_of<'a>(deed: &Deed<'a>) -> &'a str {
    deed.1.map_or("", |target| &target.namespace)
}

/// One command for a whole file, unless it names a node, or kubectl would refuse it for mixing namespaces.
fn apply_file(file: &str, deeds: &[Deed], names: &Names) -> Option<String> {
    let from_it =
        deeds.iter().filter(|(means, _)| matches!(means, Means::Apply { file: Some(applied), .. } if applied == file));
    if from_it
        .clone()
        .any(|(means, _)| matches!(means, Means::Apply { object, .. } if names.varies(&object.to_string())))
    {
        return None;
    }
    let namespaces: HashSet<&str> = from_it.map(namespace_of).filter(|namespace| !namespace.is_empty()).collect();
    let namespace = namespaces.iter().next().unwrap_or(&"");
    (namespaces.len() <= 1).then(|| format!("{} {APPLY} {}", kubectl_in(namespace), shell_line(&["-f", file])))
}

/// The same thing done to several nodes comes in the order of their variables, not of their names.
fn in_stable_order<'a>(deeds: &[Deed<'a>], names: &Names) -> Vec<Deed<'a>> {
    let outline = |deed: &Deed<'a>| deed.0.text().map(|text| names.outline(text));
    let mut deeds = deeds.to_vec();
    for run in deeds.chunk_by_mut(|a, b| outline(a) == outline(b)) {
        run.order_by_key(|deed| deed.0.text().map(|text| by_variable(&names.plain(text))));
    }
    deeds
}

/// The commands to apply objects of one namespace that cannot be applied straight from a scenario's file.
fn apply_objects(objects: &[&Value], namespace: &str, names: &Names) -> Vec<String> {
    let texts: Vec<String> = objects.iter().map(|object| manifest::to_text(object)).collect();
    let apply = names.shell(&format!("{} {APPLY} -f", kubectl_in(namespace)));
    let is_long = texts.iter().map(|text| text.lines().count()).sum::<usize>() > MOST_INLINE_LINES;
    let Some(attachments) = names.attachments.filter(|_| is_long && !texts.iter().any(|text| has_gap(text))) else {
        return texts.iter().map(|text| names.heredoc(&format!("{apply} -"), text)).collect();
    };
    let (text, substitutions) =
        names.template(&texts.iter().map(|text| format!("---\n{}\n", text.trim_end())).collect::<String>());
    let file = format!("\"${}\"/{}", attachments::FOLDER, shell_line(&[attachments.add(objects[0], &text)]));
    vec![if substitutions.is_empty() {
        format!("{apply} {file}")
    } else {
        format!("sed {} {file} | {apply} -", substitutions.join(" "))
    }]
}

/// Whether a Secret's value is left out of it.
fn has_gap(text: &str) -> bool {
    [SECRET_GAP, OLD_SECRET_GAP, HIDDEN, UNFILLED].iter().any(|gap| text.contains(gap))
}

/// The lines for the shell. What is done by hand has none.
pub fn lines(deeds: &[Deed], names: &Names) -> Vec<String> {
    let mut by_file = HashMap::new();
    for (means, _) in deeds {
        if let Means::Apply { file: Some(file), .. } = means {
            by_file.entry(file).or_insert_with(|| apply_file(file, deeds, names));
        }
    }
    let file_command =
        |means: &Means| if let Means::Apply { file: Some(file), .. } = means { by_file[file].as_ref() } else { None };
    let loose = |deed: &Deed<'_>| match deed.0 {
        Means::Apply { object, .. } if file_command(deed.0).is_none() => {
            Some((namespace_of(deed).to_owned(), has_gap(&object.to_string())))
        }
        _ => None,
    };
    let (mut lines, mut files) = (vec![], HashSet::new());
    for run in deeds.chunk_by(|a, b| loose(a).is_some() && loose(a) == loose(b)) {
        match run[0].0 {
            Means::Removal { command, target } if names.attachments.is_some() && !names.varies(command) => {
                let file = names.backup_file(target);
                lines.push(format!("if [ -f {file} ] && [ ! -s {file} ]; then {}; fi", names.shell(command)));
            }
            Means::Command(command) | Means::Removal { command, .. } => lines.push(names.shell(command)),
            Means::ByHand(_) => {}
            means if let Some(command) = file_command(means) => {
                lines.extend(files.insert(command).then(|| names.shell(command)))
            }
            Means::Apply { .. } => {
                let objects = run
                    .iter()
                    .filter_map(|deed| if let Means::Apply { object, .. } = deed.0 { Some(object) } else { None });
                lines.extend(apply_objects(&objects.collect::<Vec<_>>(), namespace_of(&run[0]), names));
            }
        }
    }
    lines
}

/// `lead` introduces each block of commands.
pub fn write(document: &mut Document, lead: &str, deeds: &[Deed], names: &Names) {
    let is_by_hand = |deed: &Deed| matches!(deed.0, Means::ByHand(_));
    for run in in_stable_order(deeds, names).chunk_by(|a, b| !is_by_hand(a) && !is_by_hand(b)) {
        if let [(Means::ByHand(instruction), _)] = run {
            document.add(format!("**By hand**, outside kubectl: {}.", names.prose(instruction)));
            continue;
        }
        let lines = lines(run, names);
        if run.iter().any(|deed| matches!(deed.0, Means::Removal { command, .. } if !names.varies(command))) {
            document.add("This deletes an object only if your backup shows that it was not there before.");
        }
        if lines.iter().any(|line| has_gap(line)) {
            document.add("A Secret's values are left out below. Put each in the place of its marker.");
        }
        document.shell(lead, &lines);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::Json;

    #[test]
    fn a_manifest_reads_back_as_it_was() {
        for value in ["plain", "on", "no", "0o17", "1_000", "two\nlines\n\n", "a\rb"] {
            let object =
                json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "a" }, "data": { "k": value } });
            let text = manifest::to_text(&object);
            assert_eq!(manifest::from_text("", &text).unwrap()[0].object["data"]["k"].text(), value, "{text}");
        }
    }
}
