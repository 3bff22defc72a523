//! The search as a whole: running episodes until the budget ends, and turning failures into finds.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    episode::{Episode, Evidence, Failure, Request, StepResult, Symptom},
    options::Options,
    replays::{REPLAYS, Record, Replayer, tries_for},
    search::Search,
    shrink::shrink,
    step::{Case, Step, Verb, WorkloadRef},
};
use crate::{
    base::{Error, Order, Result, text::count},
    event::{
        Event, Recording,
        exploration::{Effects, Exploration, Replays, Story},
        finding::Finding,
    },
    trial::Observation,
};

/// A failure that is found near the end of the budget gets this much longer for its replays.
pub const GRACE: Duration = Duration::from_secs(20);
/// How many failures of one cause are replayed before that cause is given up.
const MOST_EXAMINATIONS: usize = 3;
const REPORT_INTERVAL: Duration = Duration::from_secs(15);

/// Runs an episode. `None` if it reached its deadline.
pub type RunEpisode<'a> = &'a mut dyn FnMut(&Request) -> Result<Option<Episode>>;

/// A failure that has replayed.
#[derive(Clone)]
pub struct Find {
    pub case: Case,
    pub failure: Failure,
    /// Of the last replay that failed.
    pub taken: Vec<(Step, StepResult)>,
    pub story: Story,
}

impl Find {
    pub fn observation(&self) -> Option<&Observation> {
        if let Evidence::Finding(observation) = &self.failure.evidence { Some(observation) } else { None }
    }

    fn new(case: &Case, record: &Record, is_shrunk: bool) -> Option<Self> {
        let (failure, episode) = record.example.clone()?;
        let told: Vec<&StepResult> =
            episode.taken.iter().map(|(_, taken)| taken).filter(|it| !it.action.is_empty()).collect();
        let Recording { mut events, length } = episode.recording;
        for (index, taken) in told.iter().enumerate() {
            let (title, next) = (format!("{}. {}", index + 1, taken.action), told.get(index + 1));
            let end = next.map_or(length, |next| next.at);
            events.push((taken.at, Event::StepStarted { title: title.clone() }));
            events.push((end, Event::StepFinished { title, passed: next.is_some(), seconds: end - taken.at }));
        }
        events.order_by_key(|(at, _)| *at);
        let story = Story {
            actions: told.iter().map(|taken| taken.action.clone()).collect(),
            lines: told.iter().map(|taken| taken.sentence.clone()).collect(),
            replays: record.replays,
            without: case.without.iter().map(|who| who.name.clone()).collect(),
            is_shrunk,
            recording: Arc::new(Recording { events, length }),
        };
        Some(Self { case: case.clone(), failure, taken: episode.taken, story })
    }
}

/// A problem that one action shows by itself.
struct Single {
    symptom: Symptom,
    identity: (String, String),
    verb: (Verb, bool),
    /// For the report.
    action: String,
}

#[derive(Default)]
struct Notes {
    episodes: usize,
    effects: BTreeMap<Verb, Effects>,
    singles: Vec<Single>,
    /// By the identity that the failure had before it was shrunk.
    finds: BTreeMap<(String, String), Find>,
    examinations: HashMap<(String, String), usize>,
    /// The failures that were seen and never came back.
    unconfirmed: BTreeMap<(String, String), Symptom>,
    removable: Vec<WorkloadRef>,
    /// When progress was last told, and the depth that was exhausted then.
    told: Option<(Instant, usize)>,
}

impl Notes {
    fn is_shown_by_one(&self, failure: &Failure, steps: &[Step]) -> bool {
        let is_among = |verb: (Verb, bool)| steps.iter().any(|step| (step.verb, step.is_on_zone()) == verb);
        let shows = |single: &Single| {
            single.symptom == failure.symptom() && (single.identity == failure.identity() || is_among(single.verb))
        };
        self.singles.iter().any(shows)
    }

    fn note_single(&mut self, failure: &Failure, (step, taken): &(Step, StepResult)) {
        let (symptom, identity, verb) = (failure.symptom(), failure.identity(), (step.verb, step.is_on_zone()));
        if !self.singles.iter().any(|it| (&it.symptom, &it.identity, it.verb) == (&symptom, &identity, verb)) {
            self.singles.push(Single { symptom, identity, verb, action: taken.action.clone() });
        }
    }
}

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Every cause that takes a sequence. The function says which findings the user knows, and need no shrinking.
    Findings(&'a (dyn Fn(&Finding) -> bool + Sync)),
    /// A script fails at its first broken invariant, even if one action breaks it.
    FirstBreak,
}

pub struct Explorer<'a> {
    options: &'a Options,
    goal: Goal<'a>,
    /// Takes a line about the progress.
    tell: &'a (dyn Fn(&str) + Sync),
    /// The budget counts from when the first cluster is ready.
    deadline: OnceLock<Instant>,
    search: Mutex<Search>,
    notes: Mutex<Notes>,
}

fn describe(symptom: &Symptom) -> String {
    match symptom {
        Symptom::Finding(kind, object) => format!("{kind} of {object}"),
        Symptom::Invariant(name) => format!("a break of the invariant {name:?}"),
    }
}

impl<'a> Explorer<'a> {
    pub fn new(options: &'a Options, goal: Goal<'a>, tell: &'a (dyn Fn(&str) + Sync)) -> Self {
        let (deadline, notes) = Default::default();
        Self { options, goal, tell, deadline, search: Mutex::new(Search::new(options)), notes }
    }

    fn is_for_script(&self) -> bool {
        matches!(self.goal, Goal::FirstBreak)
    }

    /// For a live display.
    pub fn status(&self) -> String {
        let (depth, untried) = {
            let search = self.search.lock();
            (search.exhausted_depth(), search.untried())
        };
        let doing = match untried {
            0 => format!("none to go up to depth {depth}"),
            _ => format!("{untried} to go at depth {}", depth + 1),
        };
        format!("{}, {doing}", count(self.notes.lock().episodes, "episode"))
    }

    fn tell_progress(&self) {
        let depth = self.search.lock().exhausted_depth();
        let (at, before) = *self.notes.lock().told.get_or_insert((Instant::now(), 0));
        if depth > before || at.elapsed() > REPORT_INTERVAL {
            self.notes.lock().told = Some((Instant::now(), depth.max(before)));
            let news = if depth > before { format!("depth {depth} is exhausted: ") } else { String::new() };
            (self.tell)(&format!("{news}{}", self.status()));
        }
    }

    fn run(&self, request: &Request, run_episode: RunEpisode) -> Result<Option<Episode>> {
        let Some(episode) = run_episode(request)? else { return Ok(None) };
        let mut notes = self.notes.lock();
        notes.episodes += 1;
        for (step, taken) in &episode.taken {
            let effects = notes.effects.entry(step.verb).or_default();
            (effects.tried, effects.took_effect) =
                (effects.tried + 1, effects.took_effect + usize::from(taken.took_effect));
        }
        Ok(Some(episode))
    }

    /// Whether more episodes could not change the result.
    fn is_decided(&self) -> bool {
        if self.is_for_script() {
            return !self.notes.lock().finds.is_empty();
        }
        // A single action is never a finding.
        self.options.depth == 1 && self.notes.lock().episodes > 0 && self.search.lock().exhausted_depth() == 1
    }

    /// Runs episodes until the budget ends. Several workers can do this at once, each with a cluster of its own.
    pub fn work(&self, run_episode: RunEpisode) -> Result<()> {
        let look = Request { case: Case::default(), shortcut: None, looks_ahead: false, deadline: None };
        let Some(first) = run_episode(&look)?.and_then(|episode| episode.rest) else { return Ok(()) };
        let deadline = *self.deadline.get_or_init(|| Instant::now() + self.options.budget);
        self.search.lock().begin(&first);
        self.notes.lock().removable = first.removable;
        while Instant::now() < deadline && !self.is_decided() {
            let candidate = self.search.lock().next().ok_or_else(|| {
                Error::usage("nothing was explored: none of the actions applies to these workloads")
                    .help("it takes a working pod of a Deployment, a StatefulSet or a ReplicaSet; if you named actions, try others")
            })?;
            let (steps, looks_ahead) = (candidate.steps.clone(), self.search.lock().looks_beyond(&candidate));
            let request = Request {
                case: Case { steps, without: vec![] },
                shortcut: candidate.shortcut,
                looks_ahead,
                deadline: Some(deadline),
            };
            let Some(episode) = self.run(&request, run_episode)? else { break };
            self.search.lock().learn(candidate, &episode);
            for failure in &episode.failures {
                let steps = &request.case.steps[..failure.steps];
                if self.is_news(failure, steps, &episode) {
                    self.examine(failure, steps, deadline, run_episode)?;
                }
            }
            self.tell_progress();
        }
        Ok(())
    }

    /// Whether the failure is worth its replays.
    fn is_news(&self, failure: &Failure, steps: &[Step], episode: &Episode) -> bool {
        let (mut notes, identity) = (self.notes.lock(), failure.identity());
        if steps.len() == 1 && !self.is_for_script() {
            notes.note_single(failure, &episode.taken[0]);
        }
        let is_known = |(first, find): (&(String, String), &Find)| {
            self.is_for_script() || *first == identity || find.failure.identity() == identity
        };
        if notes.is_shown_by_one(failure, steps) || notes.finds.iter().any(is_known) {
            return false;
        }
        let examinations = notes.examinations.entry(identity).or_default();
        *examinations += 1;
        *examinations <= MOST_EXAMINATIONS
    }

    fn examine(&self, failure: &Failure, steps: &[Step], deadline: Instant, run_episode: RunEpisode) -> Result<()> {
        let (symptom, identity) = (failure.symptom(), failure.identity());
        (self.tell)(&format!(
            "saw {} after {}; replaying and shrinking it",
            describe(&symptom),
            count(steps.len(), "action")
        ));
        self.notes.lock().unconfirmed.insert(identity.clone(), symptom.clone());
        let mut replay = |case: &Case| {
            self.run(
                &Request { case: case.clone(), shortcut: None, looks_ahead: false, deadline: Some(deadline + GRACE) },
                run_episode,
            )
        };
        let mut replayer = Replayer::new(symptom, &mut replay);
        // After every improvement, so that a signal loses nothing.
        let keep = |case: &Case, record: &Record, is_shrunk: bool| {
            let (Some(find), mut notes) = (Find::new(case, record, is_shrunk), self.notes.lock()) else { return false };
            notes.unconfirmed.remove(&identity);
            if find.failure.steps == 1 && !self.is_for_script() {
                notes.note_single(&find.failure, &find.taken[0]);
            }
            notes.finds.insert(identity.clone(), find);
            true
        };
        let mut case = Case { steps: steps.into(), without: vec![] };
        let first = replayer.provoke(&case, REPLAYS)?;
        let is_known = match (&failure.evidence, self.goal) {
            (Evidence::Finding(seen), Goal::Findings(is_known)) => is_known(&seen.finding),
            _ => false,
        };
        if !keep(&case, first, false) || is_known {
            return Ok(());
        }
        let (mut tries, removable) = (tries_for(first.replays), self.notes.lock().removable.clone());
        let victim = match &failure.evidence {
            Evidence::Finding(seen) => Some(WorkloadRef::from(&seen.about)).filter(|who| removable.contains(who)),
            Evidence::Broken { .. } => None,
        };
        // A Service may need any of the workloads.
        let removable = if victim.is_some() { removable } else { vec![] };
        loop {
            let mut is_shrunk = true;
            case = shrink(case, victim.as_ref(), &removable, &mut |smaller| {
                is_shrunk &= Instant::now() < deadline + GRACE / 2;
                Ok(is_shrunk && keep(smaller, replayer.provoke(smaller, tries)?, false))
            })?;
            if case.steps.len() == 1 && !self.is_for_script() {
                self.notes.lock().finds.remove(&identity);
                return Ok(());
            }
            is_shrunk &= !replayer.is_out_of_time;
            let mut replays = Replays::default();
            for wanted in 1..=REPLAYS {
                let record = replayer.replay(&case, |replays| replays.of < wanted)?;
                keep(&case, record, is_shrunk);
                replays = record.replays;
            }
            // A failure that is rarer than it seemed may have passed by luck without a needless action.
            if !is_shrunk || tries_for(replays) <= tries {
                (self.tell)(&format!("it takes {}, and {replays}", count(case.steps.len(), "action")));
                return Ok(());
            }
            tries = tries_for(replays);
        }
    }

    /// One find for each cause, and what was covered.
    pub fn finish(self) -> (Vec<Find>, Exploration) {
        let (notes, search, options) = (self.notes.into_inner(), self.search.into_inner(), self.options);
        let mut finds: Vec<Find> = notes.finds.values().cloned().collect();
        finds.retain(|find| !notes.is_shown_by_one(&find.failure, &find.case.steps));
        finds.order_by_key(|find| (find.failure.identity(), !find.story.is_shrunk, find.case.steps.len()));
        finds.dedup_by_key(|find| find.failure.identity());
        let mut single_actions = BTreeMap::<String, Vec<String>>::new();
        for single in &notes.singles {
            let actions = single_actions.entry(describe(&single.symptom)).or_default();
            actions.extend((!actions.contains(&single.action)).then(|| single.action.clone()));
        }
        let is_reported = |symptom: &Symptom| finds.iter().any(|find| find.failure.symptom() == *symptom);
        let mut unconfirmed: Vec<String> =
            notes.unconfirmed.values().filter(|it| !is_reported(it)).map(describe).collect();
        unconfirmed.dedup();
        let effects = |verb: &Verb| (verb.to_string(), notes.effects.get(verb).copied().unwrap_or_default());
        let exploration = Exploration {
            episodes: notes.episodes,
            exhausted_depth: search.exhausted_depth(),
            untried: search.untried(),
            states: search.states(),
            depth: options.depth,
            seed: options.seed,
            shard: options.shard.map(|shard| shard.to_string()),
            tolerate: options.tolerate.to_string(),
            actions: options.actions.iter().map(effects).collect(),
            single_actions,
            unconfirmed,
        };
        (finds, exploration)
    }
}
