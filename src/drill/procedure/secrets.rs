//! Keeping Secret values out of a procedure, wherever the script repeats them.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::{
    change::{Change, Edit},
    drill::Handle,
    model::{
        Json,
        kind::SECRET,
        object::without_secrets,
        procedure::{Act, HIDDEN, Means, Output, Procedure, SECRET_GAP, Timing},
    },
};

/// Shorter values are too likely to stand in a text by chance.
const SHORTEST: usize = 4;
const DISTINCTIVE: usize = 8;

/// The values that the run has come across, both plain and in base64.
#[derive(Default)]
pub(super) struct Known(BTreeSet<String>);

/// The object to print. A Secret's values are left for the reader to fill in.
pub(super) fn with_gaps(object: &Value) -> Value {
    let mut object = without_secrets(object.clone());
    if object["kind"] == "Secret" {
        let maps: Vec<Value> = ["data", "stringData"].iter().filter_map(|field| object.remove_key(field)).collect();
        maps.iter().flat_map(Json::entries).for_each(|(key, _)| object["data"][key] = SECRET_GAP.into());
    }
    object
}

impl Known {
    fn learn_value(&mut self, value: &str) {
        let decoded =
            serde_json::from_value(json!(value)).ok().and_then(|ByteString(bytes)| String::from_utf8(bytes).ok());
        let encoded = json!(ByteString(value.into())).text().to_owned();
        let forms = [value.to_owned(), encoded].into_iter().chain(decoded);
        self.0.extend(forms.map(|form| form.trim().to_owned()).filter(|form| form.len() >= SHORTEST));
    }

    /// From a Secret, or a patch of one.
    fn learn(&mut self, secret: &Value) {
        let steps = secret.items().iter().filter(|step| step["path"].text().to_lowercase().contains("data/"));
        let steps = steps.filter(|step| !step["path"].text().starts_with("/metadata")).map(|step| &step["value"]);
        let values = secret["data"].entries().chain(secret["stringData"].entries()).map(|(_, value)| value);
        values.chain(steps).for_each(|value| self.learn_value(value.text()));
    }

    pub fn learn_from(&mut self, change: &Change) {
        match change {
            Change::Apply { object: value, .. } | Change::Edit(_, Edit::Patch(_, value))
                if change.target().is_some_and(|target| target.kind == SECRET) =>
            {
                self.learn(value)
            }
            _ => {}
        }
    }

    /// A program's words, without the values that kubectl's own flags put into a Secret.
    pub fn hidden_in(&mut self, words: &[String]) -> Vec<String> {
        let about_secret =
            words.iter().any(|word| ["secret", "secrets"].contains(&word.split('/').next().unwrap_or_default()));
        let mut shown: Vec<String> = vec![];
        for word in words {
            let (flag, value) = match shown.last() {
                Some(flag) if !word.starts_with('-') && !flag.contains('=') => (flag.as_str(), word.as_str()),
                _ => word.split_once('=').unwrap_or_default(),
            };
            let value = match flag {
                "--from-literal" if about_secret => value.split_once('=').map_or(value, |(_, value)| value),
                "--docker-password" | "--patch" | "-p" if about_secret => value,
                _ => "",
            };
            self.learn_value(value);
            self.learn(&serde_json::from_str(value).unwrap_or_default());
            let kept = &word[..word.len() - value.len()];
            shown.push(if value.is_empty() { self.hide(word) } else { format!("{kept}{HIDDEN}") });
        }
        shown
    }

    fn hide(&self, text: &str) -> String {
        let mut found: Vec<&String> = self.0.iter().filter(|value| text.contains(*value)).collect();
        found.sort_by_key(|value| std::cmp::Reverse(value.len()));
        found.into_iter().fold(text.to_owned(), |text, value| text.replace(value, HIDDEN))
    }

    fn hide_in_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.hide_in_value(item)),
            _ => {}
        }
    }

    fn hide_in_means(&self, means: &mut Means) {
        match means {
            Means::Command(text) | Means::ByHand(text) => *text = self.hide(text),
            Means::Apply { object, .. } => self.hide_in_value(object),
        }
    }

    /// Those that are safe to take out of any command: a value such as `postgres` may also name a workload.
    fn distinctive(&self, procedure: &Procedure) -> Self {
        let targets = procedure.entries.iter().filter_map(|entry| match &entry.act {
            Act::Do(action) => action.target.as_ref(),
            _ => None,
        });
        let names: BTreeSet<&str> = targets.flat_map(|target| [&*target.name, &*target.namespace]).collect();
        let is_distinctive =
            |value: &&String| value.len() >= DISTINCTIVE && !names.iter().any(|name| name.contains(*value));
        Self(self.0.iter().filter(is_distinctive).cloned().collect())
    }

    pub fn scrub(&self, procedure: &mut Procedure) {
        let distinctive = self.distinctive(procedure);
        let in_prose = |text: &mut String| *text = self.hide(text);
        let anywhere = |text: &mut String| *text = distinctive.hide(text);
        procedure.purpose.iter_mut().for_each(in_prose);
        procedure.rolled_back.iter_mut().for_each(anywhere);
        procedure.reversals.iter_mut().for_each(|reversal| distinctive.hide_in_means(&mut reversal.means));
        for entry in &mut procedure.entries {
            match &mut entry.act {
                Act::Step(text) | Act::Note(text) | Act::State { name: text, .. } => in_prose(text),
                Act::Do(action) => {
                    action.refusal.iter_mut().for_each(in_prose);
                    anywhere(&mut action.description);
                    distinctive.hide_in_means(&mut action.means);
                }
                Act::Verify(check) => {
                    in_prose(&mut check.criterion);
                    if let Timing::Always(name) = &mut check.timing {
                        in_prose(name);
                    }
                    for probe in &mut check.probes {
                        [&mut probe.subject, &mut probe.command].into_iter().for_each(anywhere);
                        match &mut probe.output {
                            Output::Lines(lines) => lines.iter_mut().for_each(anywhere),
                            Output::Including(line) => anywhere(line),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

impl Handle {
    /// The script has read this object, and may repeat what is in it.
    pub fn note_exposure(&self) {
        if *self.kind() == SECRET {
            self.drill.transcribe(|scribe| self.object().iter().for_each(|secret| scribe.notes.secrets.learn(secret)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_in_both_its_forms() {
        let mut known = Known::default();
        known.learn(&json!({ "data": { "a": "aHVudGVyMg==" }, "stringData": { "b": "tr0ub4dor" } }));
        assert_eq!(known.hide("hunter2 aHVudGVyMg== tr0ub4dor dHIwdWI0ZG9y"), [HIDDEN; 4].join(" "));
    }

    #[test]
    fn kubectl_flags_lose_their_values() {
        let hidden = |line: &str| Known::default().hidden_in(&shlex::split(line).unwrap()).join(" ");
        assert_eq!(
            hidden("kubectl create secret generic db --from-literal=a=1 --from-literal b=x=y"),
            "kubectl create secret generic db --from-literal=a=<hidden> --from-literal b=<hidden>"
        );
        assert_eq!(hidden("kubectl patch secret/db -p '{}'"), "kubectl patch secret/db -p <hidden>");
        assert_eq!(
            hidden("kubectl create configmap c --from-literal=a=1"),
            "kubectl create configmap c --from-literal=a=1"
        );
    }
}
