//! The final check of an existing cluster for leftovers and losses, independent of what the rollback reported.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use parking_lot::Mutex;

use super::{Drill, session::Session};
use crate::{
    base::{Error, ErrorKind, Result, text::first_few},
    change::{Comparison, Consequence, Harm, Reader, Trail, store::JournalStore},
    cluster::Api,
    event::Event,
    k8s::{
        Json, Kind, Object, Target,
        kind::{
            CONFIG_MAP, CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, NODE, PDB, POD, PV, PVC, REPLICA_SET, REVISION, SERVICE,
            STATEFUL_SET,
        },
    },
};

/// The kinds that controllers create or delete in response to a write, and those that usually accompany them.
static KINDS: [&Kind; 12] = [
    &POD,
    &DEPLOYMENT,
    &REPLICA_SET,
    &STATEFUL_SET,
    &DAEMON_SET,
    &REVISION,
    &JOB,
    &CRON_JOB,
    &PVC,
    &CONFIG_MAP,
    &SERVICE,
    &PDB,
];
/// For the garbage collector to catch up.
const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);
const MOST_NAMED: usize = 10;

#[derive(Default)]
struct Seen {
    /// The namespaces that have been listed. The empty name stands for the PersistentVolumes.
    namespaces: BTreeSet<String>,
    objects: HashMap<Target, Object>,
    /// Pods that Kubernetes removed during the run, each with the reason of its DisruptionTarget condition.
    disrupted: Vec<(Object, String)>,
    /// The highest priority of a pod of the scenario's on each node.
    priorities: HashMap<String, i64>,
}

/// The cluster's initial objects, and the pods that have been preempted or evicted since.
#[derive(Default)]
pub(super) struct Inventory(Mutex<Seen>);

/// Kinds that the account may not list are left out.
fn list_all(api: &Api, namespace: &str) -> Result<Vec<(Target, Object)>> {
    let mut found = vec![];
    for kind in if namespace.is_empty() { vec![&PV] } else { KINDS.to_vec() } {
        let objects = Reader::list(api, kind, namespace)?.into_iter().flatten();
        found.extend(objects.map(|object| (kind.target(&object), object)));
    }
    // Leave out the journal's own objects, which exist only during the run.
    found.retain(|(target, _)| !JournalStore::is_part(target));
    Ok(found)
}

impl Inventory {
    /// Notes what a namespace holds, before the scenario can have changed it.
    pub fn take(&self, session: &Session, namespace: &str) -> Result<()> {
        let is_shared = session.backend.policy().is_some() && session.backend.outlives_scenario();
        let is_ours = session.journal().trail.has_created_namespace(namespace);
        let mut seen = self.0.lock();
        if is_shared && !is_ours && !seen.namespaces.contains(namespace) {
            seen.objects.extend(list_all(&session.api, namespace)?);
            seen.namespaces.insert(namespace.into());
        }
        Ok(())
    }

    /// Records disrupted pods and the priorities of the scenario's pods, to attribute preemptions later.
    pub fn note_pod(&self, session: &Session, before: Option<&Object>, pod: &Object) {
        let is_scenarios = session.scope.concerns(&session.view(), pod);
        let mut inventory = self.0.lock();
        let has_ended = |pod: &Object| pod.is_terminating() || pod.is_finished();
        if has_ended(pod) && !before.is_some_and(has_ended) {
            let reason = pod.packed().condition("DisruptionTarget")["reason"].as_str().map(String::from);
            inventory.disrupted.extend(reason.map(|reason| (pod.packed(), reason)));
        }
        if is_scenarios && before.is_none_or(|before| before.node_name().is_empty()) {
            let nominated = || pod.packed()["status"]["nominatedNodeName"].text().to_owned();
            let node = if pod.node_name().is_empty() { nominated() } else { pod.node_name().into() };
            let highest = inventory.priorities.entry(node).or_insert(i64::MIN);
            *highest = pod.priority().max(*highest);
        }
    }
}

pub(super) struct Verification<'a> {
    drill: &'a Drill,
    session: &'a Session,
    trail: Trail,
}

impl Verification<'_> {
    /// Other users' pods on a node whose taint the scenario removed, which the restored taint is about to evict.
    fn stranded(&self) -> Result<Vec<Object>> {
        let trail = &self.trail;
        let mut found = vec![];
        for node in trail.edited.iter().filter(|edited| edited.subject.target.kind == NODE) {
            let lifted = node.lifted_taints();
            let pods = if lifted.is_empty() { vec![] } else { self.session.api.pods_on(&node.subject.target.name)? };
            found.extend(
                pods.into_iter().filter(|pod| !trail.is_ours(pod) && lifted.iter().any(|taint| taint.evicts(pod))),
            );
        }
        Ok(found)
    }

    /// Others' pods that were removed because of the scenario, and how.
    fn casualties(&self) -> Vec<(Object, &'static str)> {
        let trail = &self.trail;
        let inventory = self.session.inventory.0.lock();
        let cause = |(pod, reason): &(Object, String)| {
            let is_outranked =
                inventory.priorities.get(pod.node_name()).is_some_and(|priority| *priority > pod.priority());
            match reason.as_str() {
                "PreemptionByScheduler" if is_outranked => {
                    Some((pod.clone(), "a pod that the run caused preempted it"))
                }
                "DeletionByTaintManager" | "TerminationByKubelet"
                    if self.session.names().has_changed(pod.node_name()) =>
                {
                    Some((pod.clone(), "it was evicted from a node that the scenario changed"))
                }
                _ => None,
            }
        };
        inventory.disrupted.iter().filter(|(pod, _)| !trail.is_ours(pod)).filter_map(cause).collect()
    }

    fn has_happened(&self, loss: &Consequence) -> bool {
        let is_intact = |now: Object| {
            now.uid() == loss.uid && !now.is_terminating() && now.phase() != "Failed" && !now.has_condition("Failed")
        };
        loss.harm == Harm::Altered
            || !self.session.api.get(&loss.target).is_ok_and(|found| found.is_some_and(is_intact))
    }

    /// Our leftover objects, and the differences that nothing explains.
    fn compare(&self, explained: &HashSet<&str>) -> Result<(Vec<String>, Vec<String>)> {
        let trail = &self.trail;
        let namespaces = self.session.inventory.0.lock().namespaces.clone();
        let mut end = HashMap::new();
        for namespace in &namespaces {
            end.extend(list_all(&self.session.api, namespace)?);
        }
        let subjects = trail.created.iter().chain(trail.edited.iter().map(|edited| &edited.subject));
        let mut written = HashMap::new();
        for target in
            subjects.map(|subject| &subject.target).filter(|target| !trail.has_created_namespace(&target.namespace))
        {
            written.extend(self.session.api.get_whole(target)?.map(|whole| (target.clone(), whole)));
        }
        let comparison =
            Comparison { trail, start: &self.session.inventory.0.lock().objects, end: &end, written: &written };
        Ok((comparison.left(), comparison.unexplained(explained)))
    }

    /// `is_rolled_back` is false if the rollback was incomplete, in which case it has already reported the leftovers.
    pub fn run(drill: &Drill, session: &Session, is_rolled_back: bool) -> Result<()> {
        if session.backend.policy().is_none() || session.backend.check().is_err() {
            return Ok(());
        }
        let trail = session.journal().trail.clone();
        Verification { drill, session, trail }.verify(is_rolled_back)
    }

    fn verify(&self, is_rolled_back: bool) -> Result<()> {
        let Self { session, trail, .. } = self;
        let mut explained: HashSet<&str> = trail.losses.iter().map(|loss| &*loss.uid).collect();
        let mut problems = vec![];
        let has_lifted_taint = trail.edited.iter().any(|edited| !edited.lifted_taints().is_empty());
        // A pod evicted before the list is missing from it, so also catch up on watch events afterwards.
        let stranded = if is_rolled_back && has_lifted_taint {
            self.stranded().and_then(|pods| self.drill.waiter().synchronize().map(|()| pods))
        } else {
            Ok(vec![])
        };
        let stranded = stranded.map_err(|error| problems.push(format!("its pods could not be checked: {error}")));
        let mut casualties = self.casualties();
        casualties.extend(stranded.into_iter().flatten().map(|pod| (pod, "the restored taint of its node evicts it")));
        let mut losses = vec![];
        for (pod, how) in casualties.iter().filter(|(pod, _)| explained.insert(pod.uid())) {
            let name = POD.target(pod).relative_to("");
            if pod.is_bare() {
                problems.push(format!("{name} is lost: {how}"));
                losses.push((name, (*how).to_owned()));
            } else if !session.scope.concerns(&session.view(), pod) && !pod.belongs_to_its_node() {
                self.drill.warn(format!("{name} is outside the allowed namespaces, and {how}"));
            }
        }
        if is_rolled_back && session.backend.outlives_scenario() {
            self.drill.emit(Event::Progress { activity: "comparing the cluster with how it was found".into() });
            problems.extend(self.await_no_residue(&explained));
        }
        let happened = trail.losses.iter().filter(|loss| self.has_happened(loss));
        let mut told = HashSet::new();
        let happened =
            happened.filter(|loss| told.insert((&loss.uid, (loss.harm == Harm::Altered).then_some(&loss.why))));
        for (object, text) in happened.map(|loss| (loss.target.relative_to(""), loss.why.clone())).chain(losses) {
            self.drill.emit(Event::Loss { object, text });
        }
        if problems.is_empty() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::IncompleteRollback, "the cluster is not as it was found")
            .detail("what is left or lost", problems)
            .help("the journal has no undo for these, so they need a person"))
    }

    fn await_no_residue(&self, explained: &HashSet<&str>) -> Vec<String> {
        let start = self.drill.now();
        loop {
            match self.compare(explained) {
                Err(error) => return vec![format!("it could not be compared with how it was found: {error}")],
                Ok((left, _)) if !left.is_empty() && self.drill.now() < start + TIMEOUT => std::thread::sleep(PAUSE),
                Ok((left, others)) => {
                    if !others.is_empty() {
                        let list = first_few(&others, MOST_NAMED);
                        self.drill
                            .warn(format!("there is no telling whether the run or someone else did this: {list}"));
                    }
                    return left;
                }
            }
        }
    }
}
