//! The checks that a change must pass before it is sent to a cluster that is someone else's.
//!
//! They read the API server, not the view, which may be behind. A refusal is a usage error: nothing catches it.

use std::collections::BTreeSet;

use super::{Actor, Change, Subject, Undo};
use crate::{
    backend::existing::Ledger,
    clock::lock,
    cluster::Request,
    model::{
        Error, Object, Result, Target,
        fields::{FieldEdit, Segment},
        guards::Guards,
        kind::{NAMESPACE, NODE, POD, SECRET},
        metadata::{HOSTNAME_LABEL, LAST_APPLIED},
        taint::Taint,
        text::{count, shell_line},
    },
};

const NO_FLAG: &str = "no option allows that on an existing cluster; run the scenario on local or kind";

fn refusal(reason: impl std::fmt::Display, help: impl Into<String>) -> Error {
    Error::usage(format!("refused: {reason}")).help(help)
}

impl Actor<'_> {
    fn guards(&self) -> Option<&Guards> {
        self.backend.terms()?.guards.as_ref()
    }

    pub(super) fn guard(&self, change: &Change) -> Result<()> {
        let Some(terms) = self.backend.terms() else { return Ok(()) };
        if change.target().is_some_and(Ledger::is_part) {
            return Err(refusal("it is part of kubedrill's own journal", "give yours another name"));
        }
        if let Some(guards) = &terms.guards {
            match change {
                Change::Exec { command, .. } if !guards.exec => {
                    let reason =
                        format!("the scenario runs {}, and no guard can see what a command does", shell_line(command));
                    return Err(refusal(reason, "allow it with --allow-exec"));
                }
                Change::Fault { node, fault } => {
                    self.guard_nodes(&[node])?;
                    self.guard_pods(node, &format!("a {fault}"), &|pod| {
                        !pod.belongs_to_its_node() && !pod.is_finished()
                    })?;
                }
                _ => change.target().iter().try_for_each(|target| self.guard_target(guards, target))?,
            }
        }
        match change {
            Change::Exec { command, .. } if terms.ledger.is_none() => {
                Err(Error::skipped(format!("a dry run ends at the first command, here {}", shell_line(command))))
            }
            Change::Delete { subject, .. } | Change::Evict { subject, .. } => self.guard_deletion(subject),
            Change::Apply { target, .. } => self.guard_creation(target),
            _ => Ok(()),
        }
    }

    fn allows_namespace(&self, name: &str) -> bool {
        name == self.namespace || self.guards().is_none_or(|guards| guards.namespaces.contains(name))
    }

    fn guard_target(&self, guards: &Guards, target: &Target) -> Result<()> {
        let namespace = match &target.kind {
            kind if *kind == NODE => return self.guard_nodes(&[&target.name]),
            kind if *kind == NAMESPACE => &target.name,
            kind if kind.namespaced => &target.namespace,
            kind => return Err(refusal(format_args!("a {} belongs to the whole cluster", kind.name), NO_FLAG)),
        };
        if namespace == self.namespace || guards.namespaces.contains(namespace) {
            return Ok(());
        }
        let help = format!("allow it with {}", shell_line(&["--allow-namespace", namespace]));
        Err(refusal(format_args!("the namespace {namespace} is not the scenario's own"), help))
    }

    /// Whether these nodes may be changed now, besides those that already are.
    pub fn guard_nodes(&self, names: &[&str]) -> Result<()> {
        let Some(guards) = self.guards() else { return Ok(()) };
        if let Some(name) = names.iter().find(|name| !guards.allows_node(name)) {
            let node = self.backend.api().get(&NODE.named("", name))?;
            let host = node.as_ref().and_then(|node| node.labels()[HOSTNAME_LABEL].as_str()).unwrap_or(name);
            let help = format!(
                "allow it with --allow-nodes, as in {}",
                shell_line(&["--allow-nodes", &format!("{HOSTNAME_LABEL}={host}")])
            );
            return Err(match node.as_ref() {
                Some(node) if node.is_control_plane() => refusal(
                    format_args!("node/{name} is part of the control plane"),
                    "not even --allow-nodes allows that; run the scenario on local or kind",
                ),
                _ => refusal(format_args!("node/{name} is not among the allowed nodes"), help),
            });
        }
        let mut changed = self.changed_nodes()?;
        changed.extend(names.iter().map(|name| (*name).to_owned()));
        if changed.len() <= guards.most_nodes {
            return Ok(());
        }
        let list = changed.iter().map(String::as_str).collect::<Vec<_>>().join(", ");
        let reason = format!(
            "{} would be changed at once ({list}), and the limit is {}",
            count(changed.len(), "node"),
            guards.most_nodes
        );
        Err(refusal(reason, format!("allow it with --max-nodes {}", changed.len())))
    }

    /// Those that differ from their starting state by our doing, or have not yet come back from a fault.
    fn changed_nodes(&self) -> Result<BTreeSet<String>> {
        let (reversals, faults) = {
            let journal = lock(self.journal);
            (journal.reversals(0), journal.faults.clone())
        };
        let mut changed: BTreeSet<String> = faults.into_iter().map(|(node, _)| node).collect();
        let nodes: BTreeSet<String> = reversals
            .iter()
            .filter_map(|own| own.undo.shows_in())
            .filter(|own| own.kind == NODE)
            .map(|own| own.name)
            .collect();
        for name in nodes {
            let target = NODE.named("", &name);
            let Some(node) = self.backend.api().get(&target)? else { continue };
            let own = || reversals.iter().map(|own| &own.undo).filter(|undo| undo.shows_in().as_ref() == Some(&target));
            let edits =
                own().flat_map(|undo| if let Undo::Restore { edits, .. } = undo { edits.clone() } else { vec![] });
            let lasts = |edit: &FieldEdit| !edit.is_stamp() && *edit.value_in(&node) == edit.after;
            if crate::model::fields::compose(edits).iter().any(lasts)
                || (own().any(|undo| matches!(undo, Undo::Cure { .. })) && !node.is_ready())
            {
                changed.insert(name);
            }
        }
        Ok(changed)
    }

    /// Refuses `action` on a node if it `hits` a pod outside the allowed namespaces.
    pub fn guard_pods(&self, node: &str, action: &str, hits: &dyn Fn(&Object) -> bool) -> Result<()> {
        if self.guards().is_none() {
            return Ok(());
        }
        let api = self.backend.api();
        let request = Request::list(&POD, "").param("fieldSelector", &format!("spec.nodeName={node}"));
        let mut pods = api.runtime.block_on(api.listing(&POD, request))?.objects;
        pods.retain(|pod| !self.allows_namespace(pod.namespace()) && hits(pod));
        if pods.is_empty() {
            return Ok(());
        }
        let namespaces: BTreeSet<&str> = pods.iter().map(Object::namespace).collect();
        let flags: Vec<&str> = namespaces.into_iter().flat_map(|name| ["--allow-namespace", name]).collect();
        let reason =
            format!("{action} on node/{node} would hit {} outside the allowed namespaces", count(pods.len(), "pod"));
        Err(refusal(reason, format!("choose another node, or allow it with {}", shell_line(&flags)))
            .detail("those pods", pods.iter().map(|pod| format!("{}/{}", pod.namespace(), pod.name())).collect()))
    }

    /// Judges what a dry run has shown, so that a patch or a manifest can do no more than a call could.
    pub(super) fn guard_edits(&self, subject: &Subject, edits: &[FieldEdit]) -> Result<()> {
        for taint in edits.iter().filter(|edit| edit.is_taint()).map(|edit| Taint::from_json(&edit.after)) {
            self.guard_pods(&subject.target.name, &format!("the taint {taint}"), &|pod| taint.evicts(pod))?;
        }
        let is_harmless = |edit: &FieldEdit| {
            edit.path.first() == Some(&Segment::Key("metadata".into()))
                && edit.path.last() != Some(&Segment::Key(LAST_APPLIED.into()))
        };
        let is_foreign_secret =
            self.backend.terms().is_some() && subject.target.kind == SECRET && !lock(self.journal).has_created(subject);
        if is_foreign_secret && !edits.iter().all(is_harmless) {
            return Err(refusal("the undo would have to store a Secret's contents in the journal", NO_FLAG));
        }
        Ok(())
    }

    fn guard_deletion(&self, subject: &Subject) -> Result<()> {
        let Some(object) = self.find(subject)? else { return Ok(()) };
        let is_replaced = subject.target.kind == POD && !object.controller().is_null();
        if is_replaced || lock(self.journal).has_created(&Subject::exactly(&subject.target, &object)) {
            return Ok(());
        }
        Err(refusal("the scenario did not create it, and nothing would bring it back", NO_FLAG))
    }

    fn guard_creation(&self, target: &Target) -> Result<()> {
        let api = self.backend.api();
        if api.get(target)?.is_some() {
            return Ok(());
        }
        if api.may("delete", target, "")? || !api.may("patch", target, "")? {
            return Ok(());
        }
        Err(refusal(
            "this account could create it, but not delete it again",
            format!("grant it `delete` on {}", target.kind.plural),
        ))
    }
}
