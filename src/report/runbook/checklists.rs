//! What to do before the first change, and after the last.

use std::collections::{BTreeMap, BTreeSet};

use super::{commands::by_variable, loops::Loop, markdown::Document, page::Page, shell_loop};
use crate::{
    base::{Order, text::shell_line},
    change::{kubectl, qualified},
    event::{
        Reach,
        procedure::{Instruction, Means},
    },
    k8s::{Target, kind::NODE},
};

/// What a drill may leave changed on a node, without the times that always differ.
const NODE_STATE: &str = "kubectl get nodes -o 'custom-columns=NAME:.metadata.name,CORDONED:.spec.unschedulable,\
                          TAINTS:.spec.taints[*].key,LABELS:.metadata.labels'";

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<String> = lines.collect();
    lines.order_by_key(|line| by_variable(line));
    lines.dedup();
    lines
}

fn is_node_of(looped: &Loop, target: &Target) -> bool {
    target.kind == NODE && target.name == looped.rounds[0].node.value
}

impl Page<'_> {
    /// Whether the object's name is known before the first step.
    fn is_known(&self, target: &Target) -> bool {
        !self.procedure.variables.iter().any(|variable| variable.moment > 0 && variable.value == target.name)
    }

    fn in_each_namespace(&self, words: &str) -> Vec<String> {
        let home = &self.procedure.setting.namespace;
        let written = self.actions().filter_map(|(action, _)| Some(&action.target.as_ref()?.namespace));
        let others: BTreeSet<&String> =
            written.filter(|namespace| !namespace.is_empty() && *namespace != home).collect();
        let command = |namespace: &String| format!("{} {words}", shell_line(&["kubectl", "--namespace", namespace]));
        [home].into_iter().chain(others).map(|namespace| self.names.shell(&command(namespace))).collect()
    }

    /// Each object that the steps write, with what they do to it.
    fn blast_radius(&self) -> Vec<String> {
        let mut verbs = BTreeMap::<_, Vec<String>>::new();
        for (action, looped) in self.actions() {
            let (subject, verb) = match (&action.target, action.reach) {
                (Some(target), Some(_)) => (
                    target.relative_to(&self.procedure.setting.namespace),
                    if action.creates { "create" } else { &action.verb },
                ),
                (_, Some(Reach::Anything)) => ("the programs that the steps run".into(), "whatever they reach"),
                (_, Some(Reach::NewNode)) => ("a new node".into(), &*action.verb),
                (_, Some(Reach::ControlPlane)) => ("the control plane, and so every namespace".into(), &*action.verb),
                _ => continue,
            };
            let subject =
                match looped.filter(|looped| action.target.as_ref().is_some_and(|target| is_node_of(looped, target))) {
                    Some(looped) => format!("each node of `${}`", looped.list),
                    None => self.names.prose(&subject),
                };
            let known = verbs.entry((by_variable(&subject), subject)).or_default();
            if !known.iter().any(|listed| listed == verb) {
                known.push(verb.into());
            }
        }
        verbs.into_iter().map(|((_, subject), verbs)| format!("{subject}: {}", verbs.join(", "))).collect()
    }

    fn backup(&self) -> Vec<String> {
        let is_saved = |(action, _): &(&Instruction, _)| !action.creates || !self.names.varies(&action.description);
        // An empty file says that the object was not there, so a failed command must leave none.
        let save = |target: &Target| {
            let (words, file) =
                (["get", &qualified(target), "--ignore-not-found", "-o", "yaml"], self.names.backup_file(target));
            format!("{} > {file} || rm {file}", self.names.shell(&kubectl(target, "", &words)))
        };
        let start = [
            "BACKUP=$(mktemp -d \"$PWD/backup-XXXXXX\")".to_owned(),
            "kubectl get nodes -o yaml > \"$BACKUP\"/nodes.yaml".into(),
            format!("{NODE_STATE} > \"$BACKUP\"/nodes.txt"),
        ];
        let line = |(action, _): (&Instruction, _)| match &action.backup {
            Some(command) => Some(self.names.shell(command)),
            None => action.target.as_ref().filter(|target| target.kind != NODE && self.is_known(target)).map(save),
        };
        [start.into(), sorted(self.actions().filter(is_saved).filter_map(line))].concat()
    }

    pub(super) fn write_before(&self, document: &mut Document) {
        document.add("## Before you start");
        document.shell("- [ ] This is the cluster that you mean.", &["kubectl config current-context".into()]);
        let inventory =
            self.in_each_namespace("get deployments,statefulsets,daemonsets,poddisruptionbudgets,pods -o wide");
        let lead = "- [ ] You have taken inventory, and know of anything that is unhealthy already.";
        document.shell(lead, &[vec!["kubectl get nodes --show-labels".into()], inventory].concat());
        document.shell("- [ ] You have a backup of what the steps change.", &self.backup());
        let radius = self.blast_radius();
        if radius.is_empty() {
            return document.add("The blast radius is nil: the steps change nothing.");
        }
        let items: String = radius.iter().map(|item| format!("\n  - {item}")).collect();
        document.add(format!(
            "- [ ] You accept the blast radius, and [what cannot be undone](#what-cannot-be-undone).{items}"
        ));
        let tenants = self.actions().filter_map(|(action, looped)| {
            let node = action.target.as_ref().filter(|target| target.kind == NODE && self.is_known(target))?;
            let command = format!("kubectl get pods -A -o wide --field-selector spec.nodeName={}", node.name);
            Some(match looped.filter(|looped| is_node_of(looped, node)) {
                Some(looped) => format!(
                    "{} {}; done",
                    shell_loop::each("EACH", &looped.list),
                    self.names_in(looped, "EACH").shell(&command)
                ),
                None => self.names.shell(&command),
            })
        });
        let lead = "- [ ] You know whose pods are on those nodes. A change to a node reaches every namespace.";
        document.shell(lead, &sorted(tenants));
    }

    pub(super) fn write_after(&self, document: &mut Document) {
        document.add("## Afterwards");
        document.add("After the last step, or after a rollback:");
        document.shell("- [ ] Every node is Ready.", &["kubectl get nodes".into()]);
        let lead = "- [ ] The nodes' labels, taints and cordons differ from the backup only where you mean them to.";
        document.shell(lead, &[format!("{NODE_STATE} | diff \"$BACKUP\"/nodes.txt -")]);
        let health = sorted(self.procedure.health.iter().map(|inspection| self.names.shell(&inspection.command)));
        document.shell("- [ ] The workloads are ready.", &health);
        document.shell("- [ ] No pod is stuck Pending or Terminating.", &self.in_each_namespace("get pods -o wide"));
        let left: Vec<_> = self.undoing(false).into_iter().filter(|reversal| reversal.done_by.is_none()).collect();
        if !left.is_empty() {
            let is_fault = left.iter().any(|reversal| matches!(reversal.means, Means::ByHand(_)));
            let what = if is_fault { "a fault" } else { "changes" };
            document.add(format!(
                "- [ ] The steps leave {what} in place. You have [rolled back](#roll-back), or mean to keep it so."
            ));
        }
        document.add("- [ ] You have noted what was done, when and by whom, and kept or deleted `$BACKUP`.");
    }
}
