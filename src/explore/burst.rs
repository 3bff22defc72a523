//! Running actions that overlap, as one trial: from a cluster at rest, through the healing, to rest again.

use std::time::Duration;

use serde_json::json;

use super::{
    choices::{Choices, pods_on},
    episode::StepResult,
    runner::Context,
    step::{Moment, Step, Subject, Verb, moments_after},
    story,
};
use crate::{
    action::{Action, Role, cluster::add_node, fault::heal, node::uncordon},
    base::{Order, Result},
    cluster::View,
    event::finding::{Problem, Stage},
    k8s::{
        Json, Object,
        kind::{NODE, PDB, POD},
        taint::{NO_EXECUTE, Taint},
    },
    trial::{
        Experiment, HORIZON, LONGEST_PROGRESS, Measurement, Observation, Quiescence, Run, Trial, judge,
        state::{State, is_live, zone_of},
    },
};

/// Long enough for the controllers to react, and shorter than any pod's start.
pub const INSTANT: Duration = Duration::from_millis(500);
/// Covers the time by which the detection of a lost node varies.
const BEFORE_EVICTION: Duration = Duration::from_secs(10);

/// Nodes that an action has taken out.
struct Outage {
    verb: Verb,
    /// The node or the zone, as the story calls it.
    name: String,
    /// Each with its zone.
    nodes: Vec<(String, String)>,
    /// Its place among the steps, and its pool, if the machine is gone for good.
    reclaimed: Option<(usize, String)>,
}

pub struct Burst<'a> {
    context: &'a Context<'a>,
    run: &'a Run<'a>,
    /// At its start.
    state: &'a State,
    steps: Vec<Step>,
    pub taken: Vec<StepResult>,
    outages: Vec<Outage>,
    /// All the actions so far, as one of the audit's faults.
    experiment: Experiment,
    /// The pods that a drain or an upgrade could not evict, whether they stopped an upgrade, and how long it tried.
    held: (Vec<Object>, bool, Duration),
    /// When the last action ended, and the pods that worked before it.
    last: (Duration, Vec<Object>),
}

fn is_pdb_at_zero(view: &View, state: &State) -> bool {
    let allowed = |budget: &Object| budget["status"]["disruptionsAllowed"].int();
    let is_spent = |before: &Object| view.get(&PDB.target(before)).is_some_and(|now| allowed(&now) == 0);
    state.budgets.iter().any(|budget| allowed(&budget.object) > 0 && is_spent(&budget.object))
}

impl<'a> Burst<'a> {
    pub fn new(context: &'a Context, run: &'a Run, state: &'a State) -> Self {
        let (steps, taken, outages, held, last) = Default::default();
        Self { context, run, state, steps, taken, outages, experiment: Experiment::none(), held, last }
    }

    fn out(&self) -> Vec<(String, String)> {
        self.outages.iter().flat_map(|outage| outage.nodes.clone()).collect()
    }

    /// The names of the nodes and zones that are out, or have been.
    pub fn out_names(&self) -> Vec<String> {
        self.outages.iter().filter(|outage| outage.verb != Verb::Kill).map(|outage| outage.name.clone()).collect()
    }

    fn nodes_of(&self, verbs: &[Verb]) -> impl Iterator<Item = &str> {
        let outages = self.outages.iter().filter(|outage| verbs.contains(&outage.verb));
        outages.flat_map(|outage| &outage.nodes).map(|(node, _)| node.as_str())
    }

    /// The pods of followed workloads that are still bound to a node which has gone silent.
    fn stranded(&self, view: &View) -> Vec<Object> {
        let mut pods: Vec<Object> =
            self.nodes_of(&[Verb::Partition, Verb::Reclaim]).flat_map(|node| view.on_node(&POD, node)).collect();
        pods.retain(|pod| is_live(pod) && self.state.followed().any(|workload| workload.owns(view, pod)));
        pods
    }

    /// Waits until `done`, or until the cluster is at rest and has had the time that an audit gives it.
    fn await_outcome(&self, done: impl Fn(&View, &Measurement) -> bool) -> Result<()> {
        let (sandbox, start) = (self.context.sandbox, self.context.sandbox.now());
        let is_hopeless = |view: &View, measurement: &Measurement| {
            sandbox.now() >= start + HORIZON && measurement.quiescence.is_at_rest(view, sandbox.now())
        };
        self.run.wait(LONGEST_PROGRESS, |view, now| done(view, now) || is_hopeless(view, now)).map(drop)
    }

    /// Until the cluster has done all that it can while the nodes stay out.
    fn await_rest(&self) -> Result<()> {
        let (sandbox, session) = (self.context.sandbox, self.context.sandbox.session()?);
        self.await_outcome(|view, measurement| {
            let is_ready = |node: &str| view.get(&NODE.named("", node)).is_some_and(|node| node.is_ready());
            measurement.has_recovered()
                && measurement.quiescence.is_at_rest(view, sandbox.now())
                && session.breakage().faults().iter().all(|fault| fault.ends.is_none())
                && !self.nodes_of(&[Verb::Partition, Verb::Reclaim]).any(is_ready)
                && self.stranded(view).is_empty()
        })
    }

    fn await_eve_of_eviction(&self) -> Result<bool> {
        let sandbox = self.context.sandbox;
        self.run.wait(HORIZON, |_, measurement| !measurement.tainted_at.is_empty())?;
        let taint = Taint { effect: NO_EXECUTE.into(), ..Taint::for_condition("unreachable") };
        let shortest =
            sandbox.inspect(|view| self.stranded(view).iter().filter_map(|pod| taint.tolerated_for(pod)).min())?;
        let tainted_at = self.run.measurement().tainted_at.values().min().copied();
        let end = tainted_at.zip(shortest.filter(|time| *time < HORIZON)).map(|(start, time)| start + time);
        let Some(wait) = end.and_then(|end| end.checked_sub(sandbox.now() + BEFORE_EVICTION)) else { return Ok(false) };
        self.pause(wait)
    }

    fn pause(&self, length: Duration) -> Result<bool> {
        self.run.wait(length, |_, _| false).map(|_| true)
    }

    /// Waits for a moment after the last action. False if it does not come.
    pub fn reach(&self, moment: Moment) -> Result<bool> {
        let (sandbox, (ended, old_pods)) = (self.context.sandbox, &self.last);
        let mut has_come = false;
        match moment {
            Moment::AtRest | Moment::StillOut => self.await_rest().map(|()| true),
            Moment::AtOnce => self.pause(INSTANT),
            Moment::After(time) => self.pause((*ended + time).saturating_sub(sandbox.now())),
            Moment::MidRollout => {
                self.run.wait(HORIZON, |view, measurement| {
                    let is_there = |old: &Object| {
                        view.get(&POD.target(old)).is_some_and(|now| now.uid() == old.uid() && is_live(&now))
                    };
                    has_come = !old_pods.iter().all(is_there);
                    has_come || measurement.quiescence.is_at_rest(view, sandbox.now())
                })?;
                Ok(has_come && self.pause(INSTANT)?)
            }
            Moment::PdbAtZero => {
                if self.state.budgets.is_empty() {
                    return Ok(false);
                }
                self.run.wait(HORIZON, |view, measurement| {
                    is_pdb_at_zero(view, self.state) || !measurement.tainted_at.is_empty()
                })?;
                self.pause(INSTANT)?;
                sandbox.inspect(|view| is_pdb_at_zero(view, self.state))
            }
            Moment::BeforeEviction => self.await_eve_of_eviction(),
        }
    }

    /// The steps that could follow the last one, at each moment as it comes.
    pub fn look_ahead(&self) -> Result<Vec<Step>> {
        let (mut moments, mut openings) = (moments_after(&self.steps), vec![]);
        moments.retain(|moment| *moment != Moment::AtRest);
        moments.order_by_key(|moment| *moment == Moment::StillOut);
        let focus = self.steps.last().and_then(Step::workload);
        for moment in moments {
            if self.reach(moment)? {
                openings.extend(self.context.steps(&self.context.working_state()?, &self.out(), moment, focus)?);
            }
        }
        Ok(openings)
    }

    fn note_pause(&mut self) {
        if let Some(taken) = self.taken.last_mut() {
            taken.pause = self.context.sandbox.now() - self.last.0;
        }
    }

    /// `lead` starts its sentence, if it is the first of the burst.
    pub fn take(&mut self, step: &Step, lead: &str) -> Result<()> {
        let (context, sandbox, mut lead) = (self.context, self.context.sandbox, lead.to_owned());
        if !self.steps.is_empty() {
            let has_come = self.reach(step.moment)?;
            let moment = if has_come { step.moment } else { Moment::After(sandbox.now() - self.last.0) };
            lead = story::lead(moment, &self.out_names(), sandbox.inspect(|view| is_pdb_at_zero(view, self.state))?);
            self.note_pause();
        }
        let (now, out) = (context.working_state()?, self.out());
        let choices = Choices::new(context.options, &context.first, &now, &out);
        let workload = step.workload().and_then(|who| now.workload(&who.name));
        let mut taken = StepResult { at: sandbox.now(), ..StepResult::default() };
        if let Some((name, nodes)) = choices.target(step) {
            let share = workload.filter(|_| step.aim().is_some());
            let share = share.map(|it| story::share(&it.is.name, pods_on(it, &nodes), it.pods.len()));
            taken.action = story::action(step, &name);
            taken.sentence = story::sentence(&lead, &taken.action, &share.unwrap_or_default());
            if step.verb.is_fault() && step.verb != Verb::Upgrade {
                let pool = choices.pool(&name).filter(|_| step.verb == Verb::Reclaim);
                self.outages.push(Outage {
                    verb: step.verb,
                    name: if step.is_on_zone() { format!("zone {name}") } else { name.clone() },
                    nodes: nodes.iter().map(|node| (node.clone(), now.node(node).map_or("", zone_of).into())).collect(),
                    reclaimed: pool.map(|pool| (self.steps.len(), pool.clone())),
                });
            }
            self.widen(step, &now, &name, &nodes);
            taken.took_effect = self.perform(step, &now, &name, nodes)?;
        }
        // The controllers may not have reacted yet, and the cluster must not seem to be at rest.
        self.run.measurement().quiescence.stir(sandbox.now());
        self.last = (sandbox.now(), workload.map(|workload| workload.pods.clone()).unwrap_or_default());
        self.steps.push(step.clone());
        self.taken.push(taken);
        Ok(())
    }

    /// Adds a step to the experiment. The gravest fault of nodes gives the stage.
    fn widen(&mut self, step: &Step, now: &State, name: &str, nodes: &[String]) {
        let own = Experiment::on_nodes(step.stage(), name.into(), nodes.into());
        let occasion = story::occasion(step, name).unwrap_or_else(|| own.occasion());
        let gravity = |stage| {
            [Stage::Drain, Stage::Upgrade, Stage::Reclaim, Stage::NodeLost, Stage::ZoneLost]
                .iter()
                .position(|it| *it == stage)
        };
        let experiment = &mut self.experiment;
        if gravity(own.stage) >= gravity(experiment.stage) {
            (experiment.stage, experiment.subject) = (own.stage, own.subject);
            experiment.workload = now.workload(name).filter(|_| !step.verb.is_fault()).map(|it| it.is.clone());
        }
        experiment.nodes.extend(own.nodes);
        experiment.occasion = Some(occasion);
        self.run.measurement().follow(experiment.clone());
    }

    /// Returns whether it took effect.
    fn perform(&mut self, step: &Step, now: &State, name: &str, nodes: Vec<String>) -> Result<bool> {
        let (sandbox, start) = (self.context.sandbox, self.context.sandbox.now());
        let workload = step.workload().and_then(|who| now.workload(&who.name));
        let (held, is_blocked) = match (step.verb, &step.subject, workload) {
            (Verb::Drain, ..) => (self.run.drain(name)?, false),
            (Verb::Upgrade, ..) => {
                let mut options = json!({ "order": nodes });
                if !self.context.may_replace_nodes() {
                    options["strategy"] = "in-place".into();
                }
                self.run.upgrade(&step.action(Role::Nodes(nodes), options))?
            }
            (Verb::Kill, _, Some(workload)) => {
                let pod = POD.named(&workload.is.target.namespace, name);
                return self.attempt(&step.action(Role::named(&pod), json!({})));
            }
            (_, Subject::Workload(who) | Subject::Replicas(who, _), Some(workload)) => {
                self.attempt(&step.action(who.role.clone(), json!({})))?;
                let is_changed = |now: Object| now["spec"] != *workload.spec();
                return sandbox.inspect(|view| view.get(&workload.is.target).is_some_and(is_changed));
            }
            _ => return self.attempt(&step.action(Role::Nodes(nodes), json!({}))),
        };
        let has_ended = held.is_empty() || (step.verb == Verb::Upgrade && !is_blocked);
        // A PDB that holds a drain while another node is out only does its job.
        if !held.is_empty() && self.out().len() <= 1 {
            self.held = (held, is_blocked, sandbox.now() - start);
        }
        Ok(has_ended)
    }

    /// False if the cluster refuses, as it does to kill a pod that has just gone.
    fn attempt(&self, action: &Action) -> Result<bool> {
        match action.perform(self.context.sandbox) {
            Err(error) if error.kind.is_catchable() => Ok(false),
            result => result.map(|_| true),
        }
    }

    fn heal(&mut self) -> Result<()> {
        let sandbox = self.context.sandbox;
        // Pods may go back to these nodes now, and that is no loop.
        self.run.measurement().follow(Experiment::none());
        self.nodes_of(&[Verb::Partition]).try_for_each(|node| sandbox.act_on(&heal::ACTION, &NODE.named("", node)))?;
        let now = self.context.working_state()?;
        // A blocked upgrade leaves a cordon too.
        let was_open = |node: &&Object| self.state.node(node.name()).is_none_or(|before| !before.is_cordoned());
        for node in now.nodes.iter().filter(|node| node.is_cordoned()).filter(was_open) {
            self.attempt(&Action::new(&uncordon::ACTION, Role::node(node.name())))?;
        }
        for Outage { reclaimed, nodes, .. } in &self.outages {
            let Some((index, pool)) = reclaimed else { continue };
            let size = |state: &State| state.pools.get(pool).map_or(0, Vec::len);
            if size(&now) < size(self.state) {
                let (zone, add) =
                    (&nodes[0].1, Action::new(&add_node::ACTION, Role::Cluster).with(pool.clone().into()));
                let add = if zone.is_empty() { add } else { add.with(json!({ "zone": zone })) };
                add.perform(sandbox)?;
                self.taken[*index].replacement = Some((pool.clone(), zone.clone()));
            }
        }
        Ok(())
    }

    fn is_well(&self, view: &View) -> bool {
        let is_back = |node: &Object| {
            let before = self.state.node(node.name());
            let taints = before.map_or_else(|| Taint::own_on(node), Taint::all_on);
            before.is_some_and(|before| !before.is_ready())
                || (node.is_ready() && Taint::all_on(node).len() <= taints.len())
        };
        view.all(&NODE).iter().all(is_back)
            && self.context.first.followed().all(|workload| judge::shortfall(view, workload).is_none())
            && !Quiescence::has_moving_pod(view)
    }

    fn observations(&self) -> Result<Vec<Observation>> {
        if !self.context.judges_findings() {
            return Ok(vec![]);
        }
        let (held, is_blocked, effort) = self.held.clone();
        let trial = Trial { held, is_blocked, effort, ..self.run.trial(self.experiment.clone()) };
        self.context.sandbox.judge(!trial.has_ended_well(), |scene| judge::after(scene, self.state, &trial))
    }

    /// Lets the faults run their course, heals them, and waits for the recovery. Returns what went wrong, and whether
    /// the cluster is well again.
    pub fn finish(&mut self) -> Result<(Vec<Observation>, bool)> {
        let sandbox = self.context.sandbox;
        self.await_rest()?;
        self.note_pause();
        let mut seen = self.observations()?;
        // Overlapping actions send new pods to a faulted node for good reasons.
        seen.retain(|it| it.symptom != Problem::EvictionLoop || self.steps.len() == 1);
        self.heal()?;
        self.await_outcome(|view, measurement| measurement.has_recovered() && self.is_well(view))?;
        let is_outage = |it: &Observation| {
            matches!(it.symptom, Problem::Downtime | Problem::QuorumLost | Problem::AdmissionBlocked)
        };
        // An outage can begin or end during the healing.
        let mut outages = self.observations()?;
        outages.retain(is_outage);
        seen.retain(|it| !is_outage(it));
        seen.extend(outages);
        let is_well = sandbox.inspect(|view| self.is_well(view))?;
        if !is_well && self.context.judges_findings() {
            seen.extend(sandbox.judge(true, |scene| judge::after_healing(scene, &self.context.first))?);
        }
        Ok((seen, is_well))
    }
}
