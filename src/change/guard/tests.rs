use parking_lot::Mutex;
use serde_json::json;

use super::Guard;
use crate::{
    change::{
        ByHand, Change, Journal, Operation, Patch, Subject, Undo, Wording,
        access::{AccessPolicy, Guards},
        fake::Cluster,
        fault::{Cure, Fault, FaultKind, FaultTarget, RunningContainer},
    },
    cluster::PatchType,
    event::Reach,
    k8s::{
        Object, Target,
        fixtures::{node, object, pod, with},
        kind::{CONFIG_MAP, NODE, POD, PRIORITY_CLASS, SECRET},
        metadata::CONTROL_PLANE_LABELS,
    },
    sim::Primitive,
};

/// Two workers, of which `a` is allowed, and the scenario's namespace `home`.
struct Staging {
    cluster: Cluster,
    guards: Guards,
    journal: Mutex<Journal>,
}

impl Staging {
    fn with(pods: &[Object]) -> Self {
        let guards = Guards { nodes: Some(["a".into()].into()), most_nodes: 1, ..Guards::default() };
        Self { cluster: Cluster([&[node("a"), node("b")], pods].concat()), guards, journal: Mutex::default() }
    }

    fn allowing(mut self, namespace: &str) -> Self {
        self.guards.namespaces.insert(namespace.into());
        self
    }

    /// The refusal with its help, or nothing.
    fn says(&self, reach: Reach, operation: Operation) -> String {
        let policy = AccessPolicy { guards: Some(self.guards.clone()), ..AccessPolicy::default() };
        let guard = Guard { policy: &policy, cluster: &self.cluster, journal: &self.journal, home: "home" };
        let result = guard.check(&Change { operation, reach, wording: Wording::new("change", "it", ByHand::Nothing) });
        result.err().map(|error| format!("{error}; {}", error.help.clone().unwrap_or_default())).unwrap_or_default()
    }

    #[track_caller]
    fn refuses(&self, reach: Reach, operation: Operation, words: &str) {
        let said = self.says(reach, operation);
        assert!(said.starts_with("refused") && said.contains(words), "{said:?}");
    }

    #[track_caller]
    fn allows(&self, reach: Reach, operation: Operation) {
        assert_eq!(self.says(reach, operation), "");
    }
}

const MACHINE: Reach = Reach::Machine { ends_pods: true };

fn edit(target: Target) -> Operation {
    Operation::Edit(Subject { target, uid: None }, Patch::Fixed(PatchType::Merge, json!({})))
}

fn power_off(node: &str) -> Operation {
    Operation::Inject(FaultKind::of(Primitive::PowerOff).on(node))
}

fn kill(pod: &Object) -> Operation {
    let target = FaultTarget::Container(RunningContainer::all_in(pod).remove(0));
    Operation::Inject(Fault { target, ..FaultKind::of(Primitive::KillContainer).on("") })
}

fn bare(policy: &str) -> Object {
    with(&pod("notebook", "a"), &[("/metadata/ownerReferences", json!([])), ("/spec/restartPolicy", json!(policy))])
}

#[test]
fn a_write_stays_within_the_allowed_namespaces_and_nodes() {
    let staging = Staging::with(&[]);
    staging.allows(Reach::Objects, edit(CONFIG_MAP.named("home", "flags")));
    staging.allows(Reach::Objects, edit(NODE.named("", "a")));
    staging.refuses(Reach::Objects, edit(CONFIG_MAP.named("shop", "flags")), "--allow-namespace shop");
    staging.refuses(Reach::Objects, edit(NODE.named("", "b")), "not among the allowed nodes");
    staging.refuses(Reach::Objects, edit(PRIORITY_CLASS.named("", "high")), "belongs to the whole cluster");
    staging.allowing("default").refuses(
        Reach::Objects,
        edit(CONFIG_MAP.named("default", "kubedrill-journal")),
        "own journal",
    );
}

#[test]
fn a_node_with_any_control_plane_role_is_out_of_reach_with_its_pods() {
    for role in CONTROL_PLANE_LABELS {
        let (master, static_pod) = (with(&node("c"), &[("/metadata/labels", json!({ role: "" }))]), pod("etcd", "c"));
        let staging = Staging::with(&[master, static_pod.clone()]).allowing("shop");
        staging.refuses(MACHINE, power_off("c"), "part of the control plane");
        staging.refuses(Reach::Container, kill(&static_pod), "runs on the control plane");
    }
}

#[test]
fn a_node_with_a_fault_counts_towards_the_limit() {
    let mut staging = Staging::with(&[]);
    staging.guards.nodes = Some(["a".into(), "b".into()].into());
    staging.allows(MACHINE, power_off("b"));
    *staging.journal.lock() = Journal::of([Undo::Cure(Cure::of(&FaultKind::of(Primitive::Partition).on("a"), None))]);
    staging.allows(MACHINE, power_off("a"));
    staging.refuses(MACHINE, power_off("b"), "--max-nodes 2");
}

#[test]
fn a_fault_of_a_node_needs_leave_for_its_pods_and_consent_to_lose_a_bare_one() {
    Staging::with(&[pod("web-1", "a")]).refuses(MACHINE, power_off("a"), "--allow-namespace shop");
    Staging::with(&[pod("web-1", "a")]).allowing("shop").allows(MACHINE, power_off("a"));
    let mut staging = Staging::with(&[bare("Always")]).allowing("shop");
    staging.refuses(MACHINE, power_off("a"), "--allow-loss");
    staging.guards.loss = true;
    staging.allows(MACHINE, power_off("a"));
    assert_eq!(staging.journal.lock().trail.losses[0].target, POD.named("shop", "notebook"));
}

#[test]
fn a_kill_is_a_loss_only_if_nothing_restarts_the_container() {
    let verdict =
        |pod: Object| Staging::with(std::slice::from_ref(&pod)).allowing("shop").says(Reach::Container, kill(&pod));
    assert_eq!([verdict(pod("web-1", "b")), verdict(bare("Always"))], ["", ""]);
    assert!(verdict(bare("Never")).contains("--allow-loss"));
    Staging::with(&[bare("Always")]).refuses(Reach::Container, kill(&bare("Always")), "--allow-namespace shop");
}

#[test]
fn a_component_needs_leave_for_kube_system() {
    let target = FaultTarget::Component("scheduler".into());
    let restart =
        || Operation::Inject(Fault { target: target.clone(), ..FaultKind::of(Primitive::RestartComponent).on("") });
    Staging::with(&[]).refuses(Reach::ControlPlane, restart(), "--allow-namespace kube-system");
    Staging::with(&[]).allowing("kube-system").allows(Reach::ControlPlane, restart());
}

#[test]
fn an_operation_beyond_the_stated_reach_is_refused() {
    let staging = Staging::with(&[]).allowing("kube-system");
    let exec = || Operation::Exec { command: vec!["true".into()], undo: None };
    for reach in [
        Reach::Objects,
        Reach::Drain,
        Reach::Container,
        Reach::ControlPlane,
        Reach::OwnFaults,
        Reach::NewNode,
        Reach::Simulation,
    ] {
        staging.refuses(reach, power_off("a"), "beyond the reach");
        staging.refuses(reach, exec(), "beyond the reach");
    }
    staging.refuses(Reach::Anything, edit(NODE.named("", "a")), "beyond the reach");
    staging.refuses(Reach::Anything, exec(), "--allow-exec");
}

#[test]
fn nothing_is_created_or_deleted_that_could_not_be_put_right() {
    let staging = Staging::with(&[object("ConfigMap", "prices", json!({}))]).allowing("shop");
    let apply = |target| Operation::Apply { target, object: json!({}), file: None };
    let delete =
        |target| Operation::Delete { subject: Subject { target, uid: None }, grace_seconds: None, manifest: None };
    staging.allows(Reach::Objects, apply(CONFIG_MAP.named("home", "flags")));
    staging.refuses(Reach::Objects, apply(SECRET.named("home", "token")), "not delete it again");
    staging.refuses(Reach::Objects, delete(CONFIG_MAP.named("shop", "prices")), "--allow-loss");
    staging.refuses(Reach::Objects, delete(NODE.named("", "a")), "nothing would bring it back");
}
