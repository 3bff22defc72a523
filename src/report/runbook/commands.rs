//! A run of actions, as blocks to paste and instructions to follow.

use std::collections::HashSet;

use super::{
    markdown::Document,
    names::{Names, UNFILLED},
};
use crate::{
    cluster::manifest,
    model::{
        Target,
        procedure::{Action, Means, OLD_SECRET_GAP, SECRET_GAP},
        secrets::HIDDEN,
        text::shell_line,
    },
};

const APPLY: &str = "apply --server-side --force-conflicts";

/// What to do, and to which object.
pub type Deed<'a> = (&'a Means, Option<&'a Target>);

impl Action {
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

/// One command for a whole file, unless kubectl would refuse it for mixing namespaces.
fn apply_file(file: &str, deeds: &[Deed]) -> Option<String> {
    let from_it =
        deeds.iter().filter(|(means, _)| matches!(means, Means::Apply { file: Some(own), .. } if own == file));
    let namespaces: HashSet<&str> = from_it.map(namespace_of).filter(|namespace| !namespace.is_empty()).collect();
    let namespace = namespaces.iter().next().unwrap_or(&"");
    (namespaces.len() <= 1).then(|| format!("{} {APPLY} {}", kubectl_in(namespace), shell_line(&["-f", file])))
}

/// The same thing done to several nodes comes in the order of their variables, not of their names.
fn in_stable_order<'a>(deeds: &[Deed<'a>], names: &Names) -> Vec<Deed<'a>> {
    let outline = |deed: &Deed<'a>| deed.0.text().map(|text| names.outline(text));
    let mut deeds = deeds.to_vec();
    for run in deeds.chunk_by_mut(|a, b| outline(a) == outline(b)) {
        run.sort_by_cached_key(|deed| deed.0.text().map(|text| by_variable(&names.plain(text))));
    }
    deeds
}

/// The lines for the shell. What is done by hand has none.
pub fn lines(deeds: &[Deed], names: &Names) -> Vec<String> {
    let mut files = HashSet::new();
    let line = |deed: &Deed| match deed.0 {
        Means::Command(command) => Some(names.shell(command)),
        Means::ByHand(_) => None,
        Means::Apply { file: Some(file), .. } if files.contains(file) => None,
        Means::Apply { object, file } => {
            if let Some((file, command)) = file.as_ref().and_then(|file| Some((file, apply_file(file, deeds)?))) {
                files.insert(file.clone());
                return Some(names.shell(&command));
            }
            let command = names.shell(&format!("{} {APPLY} -f -", kubectl_in(namespace_of(deed))));
            Some(names.heredoc(&command, &manifest::to_text(object)))
        }
    };
    deeds.iter().filter_map(line).collect()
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
        let gaps = [SECRET_GAP, OLD_SECRET_GAP, HIDDEN, UNFILLED];
        let has_gap = lines.iter().any(|line| gaps.iter().any(|gap| line.contains(gap)));
        if has_gap {
            document.add("A Secret's values are left out below. Put each in the place of its marker.");
        }
        document.shell(lead, &lines);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Json;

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
