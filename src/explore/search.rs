//! Which episode comes next: every sequence by its length, and then samples.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use super::{
    episode::{Episode, Fingerprint, Rest},
    options::{Options, Tolerance},
    step::{Moment, Step, Verb, bursts, moments_after},
};

/// How often a restart, and a drain, of a workload with a hard spread rule is repeated to see where else its pods land.
const REPEATS: [(Verb, usize); 2] = [(Verb::Restart, 9), (Verb::Drain, 4)];
/// How often a sequence is tried whose first steps lead to the wrong state.
const MOST_TRIES: usize = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// The order of the queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    Single,
    /// A node or a zone has more of a workload's pods than any had before. It is lost, or the workload gets more pods.
    Crowded,
    Repeat,
    Longer,
}

#[derive(Clone)]
pub struct Candidate {
    pub steps: Vec<Step>,
    /// See [`super::Request::shortcut`].
    pub shortcut: Option<(usize, Fingerprint)>,
    /// `None` for a sample.
    tier: Option<Tier>,
    tries: usize,
}

impl Candidate {
    /// Whether its length is exhausted only once it has run.
    fn is_required(&self) -> bool {
        self.tier.is_some_and(|tier| tier != Tier::Repeat)
    }
}

pub struct Search {
    options: Options,
    random: fastrand::Rng,
    /// By tier, length, how unlikely a find is, and then by the seed.
    queue: BTreeMap<(Tier, usize, u8, u64), Candidate>,
    queued: HashSet<Vec<Step>>,
    states: HashSet<Fingerprint>,
    crowding: HashMap<String, [usize; 2]>,
    /// For each length, the sequences that are queued or under way.
    pending: BTreeMap<usize, usize>,
    /// The steps that could start at rest, for sampling.
    known_steps: Vec<Step>,
}

/// Lower for the sequences that most often break something, which matters if the budget ends within a depth.
fn unlikelihood(steps: &[Step]) -> u8 {
    // A state keeps the first action that led to it, and a drain is the most ordinary one.
    let [.., before, last] = steps else { return steps.iter().any(|step| step.verb != Verb::Drain).into() };
    let is_same_workload = before.workload().is_none() || before.workload() == last.workload();
    match (before.verb, last.moment, last.verb) {
        (Verb::Restart | Verb::Apply, Moment::MidRollout | Moment::AtOnce, Verb::Partition) if is_same_workload => 0,
        (_, Moment::AtRest, Verb::Partition | Verb::Scale | Verb::Restart) if is_same_workload => 1,
        (_, _, Verb::Upgrade) => 3,
        _ if is_same_workload => 2,
        _ => 4,
    }
}

/// A number for the second step that does not depend on where pods are, so that all shards agree on it.
fn shard_index(first: &Step, second: &Step) -> usize {
    let moment = moments_after(std::slice::from_ref(first)).iter().position(|moment| *moment == second.moment);
    let overlap = moment.filter(|moment| *moment > 0).map_or(0, |moment| moment + first.verb as usize);
    overlap + second.verb as usize
}

impl Search {
    pub fn new(options: &Options) -> Self {
        let (queue, queued, states, crowding, pending, known_steps) = Default::default();
        let shard = options.shard.and_then(|shard| (0..).find(|index| shard.has(*index))).unwrap_or_default();
        let random = fastrand::Rng::with_seed(options.seed.wrapping_add((shard as u64) << 32));
        Self { options: options.clone(), random, queue, queued, states, crowding, pending, known_steps }
    }

    /// Takes the cluster before any action. Only the first call counts.
    pub fn begin(&mut self, first: &Rest) {
        if !self.states.is_empty() {
            return;
        }
        self.note_rest(&[], first);
        for step in &first.next {
            let is_spread = step.workload().is_some_and(|who| first.spread.contains(&who.name));
            let times = REPEATS.iter().find(|(verb, _)| *verb == step.verb && is_spread && self.options.depth > 1);
            for _ in 0..times.map_or(0, |(_, times)| *times) {
                self.push(Candidate { steps: vec![step.clone()], shortcut: None, tier: Some(Tier::Repeat), tries: 0 });
            }
        }
    }

    fn push(&mut self, candidate: Candidate) {
        let (Some(tier), length) = (candidate.tier, candidate.steps.len()) else { return };
        *self.pending.entry(length).or_default() += usize::from(candidate.is_required());
        // An upgrade is slow to replay, so the repeats get the first chance to find the states that it leads to.
        let is_upgrade = tier == Tier::Single && candidate.steps[0].verb == Verb::Upgrade;
        let (tier, rank) = if is_upgrade { (Tier::Repeat, u8::MAX) } else { (tier, unlikelihood(&candidate.steps)) };
        self.queue.insert((tier, length, rank, self.random.u64(..)), candidate);
    }

    fn extend(&mut self, before: &[Step], step: &Step, shortcut: Option<(usize, Fingerprint)>, tier: Tier) {
        let steps = [before, std::slice::from_ref(step)].concat();
        // Every shard tries the single actions, since it must know what they show.
        let is_ours = match (before, self.options.shard) {
            ([first], Some(shard)) => shard.has(shard_index(first, step)),
            _ => true,
        };
        // One sequence can lead to several states, and is then tried from each.
        let is_new = step.moment == Moment::AtRest || self.queued.insert(steps.clone());
        if is_ours && is_new && steps.len() <= self.options.depth {
            self.push(Candidate { steps, shortcut, tier: Some(tier), tries: 0 });
        }
    }

    fn note_rest(&mut self, steps: &[Step], rest: &Rest) {
        if steps.len() >= self.options.depth || !self.states.insert(rest.fingerprint) {
            return;
        }
        let mut records = HashSet::new();
        for (name, shares) in &rest.crowding {
            let most = self.crowding.entry(name.clone()).or_insert(*shares);
            for (is_zone, (most, share)) in most.iter_mut().zip(shares).enumerate() {
                if share > most {
                    *most = *share;
                    records.insert((name, is_zone == 1));
                }
            }
        }
        for step in &rest.next {
            let is_record = |is_zone| step.workload().is_some_and(|who| records.contains(&(&who.name, is_zone)));
            let is_telling = match (step.verb, step.aim()) {
                (Verb::Partition, Some(aim)) => aim.rank == 0 && is_record(step.is_on_zone()),
                (Verb::Scale, _) => is_record(false) || is_record(true),
                _ => false,
            };
            let tier = match steps {
                [] => Tier::Single,
                _ if is_telling => Tier::Crowded,
                _ => Tier::Longer,
            };
            self.extend(steps, step, (!steps.is_empty()).then_some((steps.len(), rest.fingerprint)), tier);
            if !self.known_steps.contains(step) {
                self.known_steps.push(step.clone());
            }
        }
    }

    /// `None` if no action applies to the cluster.
    pub fn next(&mut self) -> Option<Candidate> {
        self.queue.pop_first().map(|(_, candidate)| candidate).or_else(|| self.sample())
    }

    fn sample(&mut self) -> Option<Candidate> {
        let mut steps: Vec<Step> = vec![];
        for _ in 0..self.random.usize(self.options.depth.min(2)..=self.options.depth) {
            let step = self.random.choice(&self.known_steps)?;
            let is_out = bursts(&steps).next_back().is_some_and(|burst| burst.iter().any(|step| step.verb.is_fault()));
            let must_wait =
                steps.is_empty() || (is_out && step.verb.is_fault() && self.options.tolerate == Tolerance::Node);
            // As many waits are under 25 s as over.
            let wait = Duration::from_secs(LONGEST_WAIT.as_secs_f64().powf(self.random.f64()) as u64);
            let moments = [moments_after(&steps), vec![Moment::After(wait)]].concat();
            steps.push(step.at(if must_wait { Moment::AtRest } else { self.random.choice(moments)? }));
        }
        Some(Candidate { steps, shortcut: None, tier: None, tries: 0 })
    }

    /// Takes in what the candidate's episode has shown.
    pub fn learn(&mut self, candidate: Candidate, episode: &Episode) {
        if episode.taken.last().is_some_and(|(_, taken)| taken.took_effect) {
            if candidate.is_required() && !episode.has_strayed {
                for step in &episode.openings {
                    self.extend(&candidate.steps, step, candidate.shortcut, Tier::Longer);
                }
            }
            if let Some(rest) = &episode.rest {
                self.note_rest(&candidate.steps, rest);
            }
        }
        if candidate.is_required() {
            self.pending.entry(candidate.steps.len()).and_modify(|pending| *pending -= 1);
        }
        if episode.has_strayed && candidate.tries + 1 < MOST_TRIES {
            self.push(Candidate { tries: candidate.tries + 1, ..candidate });
        }
    }

    /// Whether the steps that could follow this candidate are of interest.
    pub fn looks_beyond(&self, candidate: &Candidate) -> bool {
        candidate.is_required() && candidate.steps.len() < self.options.depth
    }

    /// The greatest length up to which every sequence has run.
    pub fn exhausted_depth(&self) -> usize {
        let open = self.pending.iter().find(|(_, pending)| **pending > 0).map(|(length, _)| length - 1);
        if self.states.is_empty() { 0 } else { open.unwrap_or(self.options.depth) }
    }

    /// How many sequences of the next length are known, and have not run.
    pub fn untried(&self) -> usize {
        self.pending.get(&(self.exhausted_depth() + 1)).copied().unwrap_or_default()
    }

    pub fn states(&self) -> usize {
        self.states.len()
    }
}
