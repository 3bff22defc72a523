//! What a dry run would have done to the real cluster.

use std::{collections::HashMap, time::Duration};

use super::style::{FAINT, STRONG, paint, printable};
use crate::{
    base::{Order, duration, text::indent},
    event::Event,
};

#[derive(Default)]
pub struct Plan {
    namespace: String,
    commands: Vec<String>,
    moves: Vec<String>,
    /// The node and the state of each pod seen so far.
    pods: HashMap<String, (Option<String>, String)>,
}

impl Plan {
    /// The text, once the scenario has ended.
    pub fn record(&mut self, at: Duration, event: &Event) -> Option<String> {
        match event {
            Event::ClusterReady { namespace, .. } => self.namespace.clone_from(namespace),
            Event::Change { command: Some(command), .. } => self.commands.push(command.clone()),
            Event::Change { description, .. } => self.commands.push(format!("# {description}")),
            Event::RolledBack { commands, .. } if !commands.is_empty() => {
                self.commands.extend(["# the rollback".to_owned()].into_iter().chain(commands.clone()));
            }
            Event::Pod { namespace, name, node, state, .. } => {
                let name = if *namespace == self.namespace { name.clone() } else { format!("{namespace}/{name}") };
                self.note_pod(at, name, node, state);
            }
            Event::Finished(_) => {
                return Some(std::mem::take(self)).filter(|plan| !plan.namespace.is_empty()).map(Self::text);
            }
            _ => {}
        }
        None
    }

    fn note_pod(&mut self, at: Duration, name: String, node: &Option<String>, state: &str) {
        let has_left = |state: &str| ["terminating", "deleted", "failed"].contains(&state);
        let before = self.pods.insert(name.clone(), (node.clone(), state.into()));
        let verb = match (&before, node) {
            (Some((None, _)), Some(node)) => format!("starts on {node}"),
            (Some((_, was)), Some(node)) if has_left(state) && !has_left(was) => format!("leaves {node}"),
            _ => return,
        };
        self.moves.push(format!("{:>6}  {name} {verb}", duration::format(at)));
    }

    fn text(mut self) -> String {
        // One command applies all the objects of a file.
        self.commands.dedup_by(|a, b| a == b && a.contains(" apply "));
        let unplaced = self.pods.iter().filter(|(_, (node, state))| node.is_none() && state != "deleted");
        let mut unplaced: Vec<String> =
            unplaced.map(|(name, _)| format!("{:>6}  {name} has no node", "at end")).collect();
        unplaced.order();
        let section = |title: &str, lines: &[String]| {
            let body = if lines.is_empty() { paint(FAINT, "none") } else { printable(&lines.join("\n")) };
            format!("{}\n{}\n", paint(STRONG, title), indent(&body, 2))
        };
        let commands =
            section(&format!("Commands that it would send, from the namespace {}:", self.namespace), &self.commands);
        indent(&[commands, section("Pods that would move:", &[self.moves, unplaced].concat())].concat(), 2)
    }
}
