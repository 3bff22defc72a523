//! Redacting secret values in a procedure, while keeping its commands runnable where they reveal nothing.

use std::collections::HashSet;

use serde_json::Value;

use super::Secrets;
use crate::event::procedure::{Act, Means, Output, Procedure, Timing};

/// These kubectl verbs take only names and numbers, so a match with a secret such as `1` is a coincidence.
const PLAIN_VERBS: [&str; 6] = ["cordon", "uncordon", "drain", "scale", "delete", "rollout"];

impl Secrets {
    fn hide_in_object(&self, value: &mut Value, names: &HashSet<String>) {
        match value {
            Value::String(text) if names.contains(text) => {}
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_object(item, names)),
            Value::Object(map) => map.values_mut().for_each(|item| self.hide_in_object(item, names)),
            leaf => self.hide_in_value(leaf),
        }
    }

    fn hide_in_means(&self, means: &mut Means, names: &HashSet<String>) {
        match means {
            Means::Command(line) => {
                let words: Vec<&str> = line.splitn(5, ' ').collect();
                let (["kubectl", "--namespace", _, verb, ..] | ["kubectl", verb, ..]) = words[..] else {
                    return self.hide([line]);
                };
                if !PLAIN_VERBS.contains(&verb) {
                    self.hide([line]);
                }
            }
            Means::Apply { object, .. } => self.hide_in_object(object, names),
            Means::Removal { .. } | Means::ByHand(_) => {}
        }
    }

    /// The commands of inspections and variables are made of names and selectors alone.
    pub(super) fn hide_in_procedure(&self, procedure: &mut Procedure) {
        let targets = procedure.entries.iter().filter_map(|entry| match &entry.act {
            Act::Do(action) => action.target.as_ref(),
            _ => None,
        });
        let names = targets.map(|target| target.name.clone()).collect();
        self.hide(procedure.purpose.iter_mut().chain(&mut procedure.rolled_back));
        procedure.reversals.iter_mut().for_each(|reversal| self.hide_in_means(&mut reversal.means, &names));
        for entry in &mut procedure.entries {
            match &mut entry.act {
                Act::Step(text) | Act::Note(text) | Act::State { name: text, .. } => self.hide([text]),
                Act::Do(action) => {
                    self.hide(action.refusal.iter_mut().chain([&mut action.description]));
                    self.hide_in_means(&mut action.means, &names);
                }
                Act::Verify(check) => {
                    self.hide([&mut check.criterion]);
                    if let Timing::Always(name) = &mut check.timing {
                        self.hide([name]);
                    }
                    for inspection in &mut check.inspections {
                        match &mut inspection.output {
                            Output::Lines(lines) => self.hide(lines),
                            Output::Including(line) if check.timing != Timing::Blocking => self.hide([line]),
                            _ => {}
                        }
                    }
                }
                Act::StepEnd | Act::Detail(_) | Act::Pause(_) | Act::Assume(_) => {}
            }
        }
    }
}
