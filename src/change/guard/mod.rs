//! The checks that a change must pass before it is sent to a cluster that is someone else's.
//!
//! They judge the write and its [consequences](super::consequences), by reading the API server: the view may be behind.
//! A refusal is a usage error, which nothing catches.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::{
    Change, Consequence, Harm, Operation, Reader, Subject, Undo,
    access::{AccessPolicy, Guards},
    consequences::Forecast,
    fault::{Fault, FaultTarget, RunningContainer},
    journal::Journal,
    store::JournalStore,
};
use crate::{
    base::{
        Error, Order, Result,
        text::{count, shell_line},
    },
    event::Reach,
    k8s::{
        Object, Target,
        fields::FieldEdit,
        kind::{NAMESPACE, NODE, POD, PVC, SECRET},
        metadata::{HOSTNAME_LABEL, LAST_APPLIED},
    },
};

const NO_FLAG: &str = "no option allows that on an existing cluster; run the scenario on local or kind";

fn refusal(reason: impl std::fmt::Display, help: impl Into<String>) -> Error {
    Error::usage(format!("refused: {reason}")).help(help)
}

fn describe(consequences: &[&Consequence]) -> Vec<String> {
    let line = |consequence: &&Consequence| match &consequence.target {
        pod if pod.kind == POD => format!("{}/{}: {}", pod.namespace, pod.name, consequence.why),
        other => format!("{}: {}", other.relative_to(""), consequence.why),
    };
    let mut lines: Vec<String> = consequences.iter().map(line).collect();
    lines.order();
    lines.dedup();
    lines
}

/// Fails if the guards forbid any of the consequences. Otherwise returns the losses that `--allow-loss` permits.
fn judge(guards: &Guards, home: &str, action: &str, mut all: Vec<Consequence>) -> Result<Vec<Consequence>> {
    let is_allowed = |namespace: &str| ["", home].contains(&namespace) || guards.namespaces.contains(namespace);
    let outside: Vec<&Consequence> =
        all.iter().filter(|consequence| !is_allowed(&consequence.target.namespace)).collect();
    let losses: Vec<&Consequence> = all.iter().filter(|consequence| consequence.harm != Harm::Disturbed).collect();
    if losses.iter().any(|consequence| consequence.target.kind == NODE) {
        return Err(
            refusal(format_args!("{action} cannot be undone"), NO_FLAG).detail("what would be lost", describe(&losses))
        );
    }
    let needs_consent = !guards.loss && !losses.is_empty();
    if outside.is_empty() && !needs_consent {
        all.retain(|consequence| consequence.harm != Harm::Disturbed);
        return Ok(all);
    }
    let namespaces: BTreeSet<&str> = outside.iter().map(|consequence| &*consequence.target.namespace).collect();
    let flags = namespaces.into_iter().flat_map(|name| ["--allow-namespace", name]);
    let flags: Vec<&str> = flags.chain(needs_consent.then_some("--allow-loss")).collect();
    let (hit, lost) = (describe(&outside), describe(&losses));
    let noun = if outside.iter().all(|consequence| consequence.target.kind == POD) { "pod" } else { "object" };
    let reason = match hit.len() {
        0 => format!("{action} would lose what no rollback can bring back"),
        number => format!("{action} would hit {} outside the allowed namespaces", count(number, noun)),
    };
    Err(refusal(reason, format!("change the scenario, or allow it with {}", shell_line(&flags)))
        .detail(format!("those {noun}s"), hit)
        .detail("what would be lost", lost))
}

pub struct Guard<'a> {
    pub(super) policy: &'a AccessPolicy,
    pub(super) cluster: &'a dyn Reader,
    pub(super) journal: &'a Mutex<Journal>,
    /// The scenario's namespace.
    pub(super) home: &'a str,
}

impl Guard<'_> {
    fn guards(&self) -> Option<&Guards> {
        self.policy.guards.as_ref()
    }

    fn find(&self, subject: &Subject) -> Result<Option<Object>> {
        Ok(self.cluster.get(&subject.target)?.filter(|object| subject.means(object)))
    }

    pub(super) fn check(&self, change: &Change) -> Result<()> {
        if change.target().is_some_and(JournalStore::is_part) {
            return Err(refusal("it is part of kubedrill's own journal", "give yours another name"));
        }
        if let Some(guards) = self.guards() {
            self.check_reach(guards, change)?;
        }
        match &change.operation {
            Operation::Exec { command, .. } if self.policy.journal_store.is_none() => {
                Err(Error::skipped(format!("a dry run ends at the first command, here {}", shell_line(command))))
            }
            Operation::Delete { subject, .. } | Operation::Evict { subject, .. } => self.check_deletion(subject),
            Operation::Apply { target, .. } => self.check_creation(target),
            _ => Ok(()),
        }
    }

    /// Runs the checks for the change's [`Reach`], and refuses an operation that does not belong to that reach.
    fn check_reach(&self, guards: &Guards, change: &Change) -> Result<()> {
        let operation = &change.operation;
        let fault = if let Operation::Inject(fault) = operation { Some(fault) } else { None };
        let checked = match change.reach {
            Reach::Objects | Reach::Drain => change.target().map(|target| self.check_target(guards, target)),
            Reach::Machine { ends_pods } => fault.and_then(|fault| {
                let (node, noun) = (fault.target.as_node()?, fault.kind.noun);
                let foresee = |forecast: &Forecast| forecast.of_fault(node, noun, ends_pods);
                Some(self.check_nodes(&[node]).and_then(|()| self.check_consequences(&format!("a {fault}"), foresee)))
            }),
            Reach::Container => fault.and_then(|fault| match &fault.target {
                FaultTarget::Container(container) => Some(self.check_container(guards, fault, container)),
                _ => None,
            }),
            Reach::ControlPlane => fault.filter(|fault| fault.target.host().is_none()).map(|fault| {
                let reason = format!("a {fault} disturbs the whole cluster");
                let is_allowed = guards.namespaces.contains("kube-system");
                is_allowed.then_some(()).ok_or_else(|| refusal(reason, "allow it with --allow-namespace kube-system"))
            }),
            Reach::OwnFaults => matches!(operation, Operation::Heal(_)).then_some(Ok(())),
            // These two do nothing to a real cluster.
            Reach::NewNode => matches!(operation, Operation::AddNode(_)).then_some(Ok(())),
            Reach::Simulation => matches!(operation, Operation::Simulate(_)).then_some(Ok(())),
            Reach::Anything => match operation {
                Operation::Exec { .. } if guards.exec => Some(Ok(())),
                Operation::Exec { command, .. } => {
                    let reason =
                        format!("the scenario runs {}, and no guard can see what a command does", shell_line(command));
                    Some(Err(refusal(reason, "allow it with --allow-exec")))
                }
                _ => None,
            },
        };
        checked.unwrap_or_else(|| {
            Err(refusal(format_args!("`{change}` goes beyond the reach that its action states"), NO_FLAG))
        })
    }

    fn check_container(&self, guards: &Guards, fault: &Fault, container: &RunningContainer) -> Result<()> {
        self.check_target(guards, &container.target())?;
        if self.cluster.get(&NODE.named("", &container.node))?.is_some_and(|node| node.is_control_plane()) {
            return Err(refusal(format_args!("{} runs on the control plane", container.target()), NO_FLAG));
        }
        let Some(pod) = self.cluster.get(&container.target())? else { return Ok(()) };
        self.check_consequences(&format!("a {fault}"), |forecast| forecast.of_container_fault(&pod, fault.kind.noun))
    }

    fn check_target(&self, guards: &Guards, target: &Target) -> Result<()> {
        let namespace = match &target.kind {
            kind if *kind == NODE => return self.check_nodes(&[&target.name]),
            kind if *kind == NAMESPACE => &target.name,
            kind if kind.namespaced => &target.namespace,
            kind => return Err(refusal(format_args!("a {} belongs to the whole cluster", kind.name), NO_FLAG)),
        };
        if namespace == self.home || guards.namespaces.contains(namespace) {
            return Ok(());
        }
        let help = format!("allow it with {}", shell_line(&["--allow-namespace", namespace]));
        Err(refusal(format_args!("the namespace {namespace} is not the scenario's own"), help))
    }

    /// Whether these nodes may be changed now, besides those that already are.
    pub fn check_nodes(&self, names: &[&str]) -> Result<()> {
        let Some(guards) = self.guards() else { return Ok(()) };
        if let Some(name) = names.iter().find(|name| !guards.allows_node(name)) {
            let node = self.cluster.get(&NODE.named("", name))?;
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

    /// The nodes that we have changed from their starting state, or that have not yet recovered from a fault.
    fn changed_nodes(&self) -> Result<BTreeSet<String>> {
        let reversals = self.journal.lock().reversals(0);
        let cures = self.journal.lock().open_cures();
        let mut changed: BTreeSet<String> =
            cures.iter().filter_map(|cure| cure.target.as_node().map(Into::into)).collect();
        let nodes: BTreeSet<String> = reversals
            .iter()
            .filter_map(|reversal| reversal.undo.shows_in())
            .filter(|target| target.kind == NODE)
            .map(|target| target.name)
            .collect();
        for name in nodes {
            let target = NODE.named("", &name);
            let Some(node) = self.cluster.get(&target)? else { continue };
            let undos = || {
                reversals.iter().map(|reversal| &reversal.undo).filter(|undo| undo.shows_in().as_ref() == Some(&target))
            };
            let edits =
                undos().flat_map(|undo| if let Undo::Restore { edits, .. } = undo { edits.clone() } else { vec![] });
            let lasts = |edit: &FieldEdit| !edit.is_stamp() && *edit.value_in(&node) == edit.after;
            if crate::k8s::fields::compose(edits).iter().any(lasts)
                || (undos().any(|undo| matches!(undo, Undo::Cure { .. })) && !node.is_ready())
            {
                changed.insert(name);
            }
        }
        Ok(changed)
    }

    /// Refuses `action` if what follows from it would disturb a namespace that is not allowed, or lose something
    /// without consent. What it may lose with consent is noted.
    fn check_consequences(
        &self,
        action: &str,
        foresee: impl FnOnce(&Forecast) -> Result<Vec<Consequence>>,
    ) -> Result<()> {
        let Some(guards) = self.guards() else { return Ok(()) };
        let is_ours = |object: &Object| {
            let journal = self.journal.lock();
            journal.trail.is_ours(object)
                || (object["kind"] == *PVC.name && journal.has_caused_claim(object.namespace(), object.name()))
        };
        let workloads = self.journal.lock().trail.workloads();
        let as_found = |object: &Object| self.journal.lock().trail.as_found(object);
        let consequences =
            foresee(&Forecast { cluster: self.cluster, is_ours: &is_ours, as_found: &as_found, workloads })?;
        let losses = judge(guards, self.home, action, consequences)?;
        self.journal.lock().trail.losses.extend(losses);
        Ok(())
    }

    /// Judges a whole drain before its first cordon. `hits` says which pods it would remove.
    pub fn check_drain(&self, node: &str, hits: &dyn Fn(&Object) -> bool, removes_bare_pods: bool) -> Result<()> {
        let foresee = |forecast: &Forecast| {
            let pods: Vec<Object> = self.cluster.pods_on(node)?.into_iter().filter(hits).collect();
            let mut found = forecast.of_emptying(node, &pods, "the drain evicts it")?;
            // Without `force`, such a pod stops the drain and stays.
            let stays = |consequence: &&mut Consequence| {
                pods.iter().any(|pod| pod.uid() == consequence.uid && pod.is_bare() && !pod.is_finished())
            };
            found
                .iter_mut()
                .filter(stays)
                .filter(|_| !removes_bare_pods)
                .for_each(|consequence| consequence.harm = Harm::Disturbed);
            Ok(found)
        };
        self.check_consequences(&format!("a drain on node/{node}"), foresee)
    }

    /// Checks the resulting object (from a dry run or the manifest), so that a raw patch cannot bypass the guards.
    pub(super) fn check_write(
        &self,
        target: &Target,
        before: Option<&Object>,
        after: &Object,
        edits: &[FieldEdit],
        lasting: impl FnOnce(&Object) -> Result<Option<Consequence>>,
    ) -> Result<()> {
        let is_harmless = |edit: &FieldEdit| edit.is_under(&["metadata"]) && edit.keys().last() != Some(&LAST_APPLIED);
        let is_foreign = |secret: &Object| !self.journal.lock().has_created(&Subject::exactly(target, secret));
        let is_foreign_secret = target.kind == SECRET && before.is_some_and(is_foreign);
        if is_foreign_secret && !edits.iter().all(is_harmless) {
            return Err(refusal("the undo would have to store a Secret's contents in the journal", NO_FLAG));
        }
        self.check_consequences("it", |forecast| {
            let lasting = before.map(lasting).transpose()?;
            Ok(forecast.of_write(&target.kind, before, after)?.into_iter().chain(lasting.flatten()).collect())
        })
    }

    fn check_deletion(&self, subject: &Subject) -> Result<()> {
        let Some(object) = self.find(subject)? else { return Ok(()) };
        let kind = &subject.target.kind;
        if self.guards().is_some() && kind.namespaced {
            return self.check_consequences("it", |forecast| forecast.of_removal(kind, &object));
        }
        if (*kind == POD && !object.is_bare()) || self.journal.lock().trail.is_ours(&object) {
            return Ok(());
        }
        Err(refusal("the scenario did not create it, and nothing would bring it back", NO_FLAG))
    }

    fn check_creation(&self, target: &Target) -> Result<()> {
        if self.cluster.get(target)?.is_some() {
            return Ok(());
        }
        if self.cluster.may("delete", target)? || !self.cluster.may("patch", target)? {
            return Ok(());
        }
        Err(refusal(
            "this account could create it, but not delete it again",
            format!("grant it `delete` on {}", target.kind.plural),
        ))
    }
}

#[cfg(test)]
mod tests;
