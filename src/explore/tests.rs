//! The shrinker, the search and the replays, against made-up clusters.

use std::{collections::HashSet, time::Duration};

use super::{
    episode::{Episode, Evidence, Failure, Request, Rest, StepResult},
    explorer::{Explorer, Find, Goal},
    options::Options,
    replays::tries_for,
    search::Search,
    shrink::shrink,
    step::{Aim, Case, Moment, Step, Subject, Verb, WorkloadRef, moments_after},
};
use crate::{
    action::Role,
    base::{Error, Result},
    event::exploration::{Exploration, Replays},
};

const VERBS: [Verb; 5] = [Verb::Drain, Verb::Partition, Verb::Reboot, Verb::Kill, Verb::Restart];
const NAMES: [&str; 5] = ["web", "api", "db", "cache", "queue"];

fn who(name: &str) -> WorkloadRef {
    WorkloadRef { name: name.into(), role: Role::Variable(name.into()) }
}

fn step(moment: Moment, verb: Verb, workload: &str) -> Step {
    let subject = match verb {
        Verb::Kill | Verb::Restart => Subject::Workload(who(workload)),
        _ => Subject::Node(Aim { workload: who(workload), rank: 0, zones: vec![], pool: None }),
    };
    Step { moment, verb, subject }
}

fn random_case(random: &mut fastrand::Rng) -> Case {
    let mut steps = vec![];
    for _ in 0..random.usize(1..=8) {
        let mut moments = moments_after(&steps);
        moments.extend((!steps.is_empty()).then(|| Moment::After(Duration::from_secs(random.u64(1..600)))));
        let (moment, verb) = (random.choice(moments).unwrap(), random.choice(VERBS).unwrap());
        steps.push(step(moment, verb, random.choice(&NAMES[..2]).unwrap()));
    }
    Case { steps, without: vec![] }
}

fn verbs(case: &Case) -> Vec<Verb> {
    case.steps.iter().map(|step| step.verb).collect()
}

fn has_in_order(case: &Case, wanted: &[Verb]) -> bool {
    let mut steps = case.steps.iter();
    wanted.iter().all(|verb| steps.any(|step| step.verb == *verb))
}

fn assert_playable(case: &Case) {
    assert_eq!(case.steps[0].moment, Moment::AtRest, "{case:?}");
    for (index, step) in case.steps.iter().enumerate() {
        let is_timed = matches!(step.moment, Moment::After(_));
        assert!(is_timed || moments_after(&case.steps[..index]).contains(&step.moment), "{case:?}");
    }
}

#[test]
fn a_case_shrinks_to_just_the_actions_and_workloads_that_its_failure_needs() {
    for seed in 0..500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let case = random_case(random);
        let mut wanted = verbs(&case);
        let last = wanted.pop();
        wanted.retain(|_| random.bool());
        wanted.extend(last);
        let needed: Vec<WorkloadRef> = NAMES[1..].iter().filter(|_| random.bool()).map(|name| who(name)).collect();
        let mut fails = |case: &Case| {
            assert_playable(case);
            Ok(has_in_order(case, &wanted) && needed.iter().all(|who| !case.without.contains(who)))
        };
        let shrunk = shrink(case, Some(&who("web")), &NAMES.map(who), &mut fails).unwrap();
        assert_eq!(verbs(&shrunk), wanted, "seed {seed}");
        assert!(shrunk.steps.iter().all(|step| step.moment == Moment::AtRest), "seed {seed}: {shrunk:?}");
        // A kill or a restart keeps its own workload.
        let is_kept =
            |who: &WorkloadRef| needed.contains(who) || shrunk.steps.iter().any(|step| step.workload() == Some(who));
        let spare: HashSet<WorkloadRef> = NAMES[1..].iter().map(|name| who(name)).filter(|who| !is_kept(who)).collect();
        assert_eq!(shrunk.without.iter().cloned().collect::<HashSet<_>>(), spare, "seed {seed}");
    }
}

#[test]
fn whatever_decides_a_failure_the_result_fails_and_none_of_its_actions_can_go() {
    for seed in 0..500 {
        let case = random_case(&mut fastrand::Rng::with_seed(seed));
        // Any third of all sequences fails, whatever their waits.
        let number = |verbs: &[Verb]| verbs.iter().fold(seed, |sum, verb| sum.wrapping_mul(31) + *verb as u64 + 1);
        let fails = |tried: &[Verb]| *tried == verbs(&case) || fastrand::Rng::with_seed(number(tried)).u8(..3) == 0;
        let shrunk = verbs(&shrink(case.clone(), None, &[], &mut |tried| Ok(fails(&verbs(tried)))).unwrap());
        assert!(fails(&shrunk) && has_in_order(&case, &shrunk), "seed {seed}");
        for index in (0..shrunk.len()).filter(|_| shrunk.len() > 1) {
            assert!(!fails(&[&shrunk[..index], &shrunk[index + 1..]].concat()), "seed {seed}: {shrunk:?}");
        }
    }
}

#[test]
fn a_wait_that_matters_is_kept_and_made_as_short_as_halving_allows() {
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let least = random.u64(1..100);
        let late = step(Moment::After(Duration::from_secs(least + random.u64(..500))), Verb::Restart, "web");
        let case = Case { steps: vec![step(Moment::AtRest, Verb::Kill, "web"), late], without: vec![] };
        let wait = |case: &Case| match case.steps[..] {
            [_, Step { moment: Moment::After(wait), .. }] => wait.as_secs(),
            _ => 0,
        };
        let shrunk = shrink(case, None, &[], &mut |tried| Ok(wait(tried) >= least)).unwrap();
        assert!((least..2 * least).contains(&wait(&shrunk)), "seed {seed}: {shrunk:?}");
    }
}

#[test]
fn a_rare_failure_gets_more_tries() {
    assert_eq!([10, 9, 5, 3, 1, 0].map(|failed| tries_for(Replays { failed, of: 10 })), [2, 2, 6, 10, 12, 12]);
}

/// A cluster whose only lasting change is that a drain piles the pods up.
fn episode(steps: &[Step]) -> Episode {
    let all_at = |moment| VERBS.map(|verb| step(moment, verb, "web")).to_vec();
    let is_piled = steps.iter().any(|step| step.verb == Verb::Drain);
    let taken = StepResult { action: "act".into(), took_effect: true, ..StepResult::default() };
    Episode {
        taken: steps.iter().map(|step| (step.clone(), taken.clone())).collect(),
        openings: steps
            .last()
            .filter(|last| last.verb == Verb::Restart)
            .map(|_| all_at(Moment::MidRollout))
            .unwrap_or_default(),
        rest: Some(Rest { fingerprint: is_piled.into(), next: all_at(Moment::AtRest), ..Rest::default() }),
        ..Episode::default()
    }
}

/// The sequences that a search runs until it has exhausted its depth.
fn exhaust(options: &Options) -> Vec<Vec<Step>> {
    let (mut search, mut tried) = (Search::new(options), vec![]);
    search.begin(&episode(&[]).rest.unwrap());
    while search.exhausted_depth() < options.depth {
        let candidate = search.next().unwrap();
        assert_eq!(candidate.steps.len(), search.exhausted_depth() + 1);
        tried.push(candidate.steps.clone());
        search.learn(candidate.clone(), &episode(&candidate.steps));
    }
    for _ in 0..100 {
        let steps = search.next().unwrap().steps;
        assert!((2..=options.depth).contains(&steps.len()));
        assert_playable(&Case { steps, without: vec![] });
    }
    tried
}

#[test]
fn every_sequence_runs_once_by_its_length_and_an_equal_state_is_not_searched_again() {
    let tried = exhaust(&Options::default());
    assert_eq!(tried.iter().collect::<HashSet<_>>().len(), tried.len());
    // Only a drain leads to a new state, and only a restart has a telling moment. Two sequences of two end in a restart.
    assert_eq!([1, 2, 3].map(|length| tried.iter().filter(|steps| steps.len() == length).count()), [5, 10, 10]);
    assert_eq!(exhaust(&Options::default()), tried);
    assert_ne!(exhaust(&Options { seed: 1, ..Options::default() }), tried);
}

#[test]
fn shards_share_out_all_but_the_single_actions() {
    let longer = |shard: Option<&str>, seed| {
        let mut tried = exhaust(&Options { shard: shard.map(|it| it.parse().unwrap()), seed, ..Options::default() });
        assert_eq!(tried.extract_if(.., |steps| steps.len() == 1).count(), VERBS.len());
        tried
    };
    let (all, shards) = (longer(None, 0), [longer(Some("1/3"), 1), longer(Some("2/3"), 2), longer(Some("3/3"), 3)]);
    assert!(shards.iter().all(|shard| !shard.is_empty()));
    assert_eq!(shards.concat().len(), all.len());
    assert_eq!(shards.iter().flatten().collect::<HashSet<_>>(), all.iter().collect());
}

/// Explores for a script until a find, or until `episodes` have run.
fn explore(episodes: usize, mut fails: impl FnMut(&Case) -> bool) -> (Vec<Find>, Exploration) {
    let (options, mut left) = (Options::default(), episodes);
    let explorer = Explorer::new(&options, Goal::FirstBreak, &|_| {});
    let mut run_episode = |request: &Request| -> Result<Option<Episode>> {
        let evidence = Evidence::Broken { invariant: "it works".into(), error: Error::assertion("it does not") };
        let failure = fails(&request.case).then(|| Failure { evidence, steps: request.case.steps.len() });
        left = left.saturating_sub(1);
        Ok((left > 0).then(|| Episode { failures: failure.into_iter().collect(), ..episode(&request.case.steps) }))
    };
    explorer.work(&mut run_episode).unwrap();
    explorer.finish()
}

#[test]
fn a_failure_that_comes_half_of_the_time_is_shrunk_and_its_replays_are_counted() {
    let wanted = [Verb::Drain, Verb::Partition];
    let shrinks = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (finds, _) = explore(2000, |case| has_in_order(case, &wanted) && random.bool());
        let Replays { failed, of } = finds[0].story.replays;
        assert!(of >= 10 && (1..=of).contains(&failed), "seed {seed}");
        verbs(&finds[0].case) == wanted
    };
    // An action is kept if every try without it passes by luck, which the number of tries makes rare.
    assert!((0..100).filter(|seed| shrinks(*seed)).count() >= 95);
}

#[test]
fn a_failure_that_does_not_replay_is_no_find_but_is_mentioned() {
    let mut is_first = true;
    let (finds, exploration) = explore(100, |case| case.steps.len() == 2 && std::mem::take(&mut is_first));
    assert!(finds.is_empty());
    assert_eq!(exploration.unconfirmed, [r#"a break of the invariant "it works""#]);
}

#[test]
fn an_episode_that_the_budget_cuts_short_leaves_its_depth_unexhausted() {
    // The first episode only looks at the cluster.
    let depths =
        [6, 7, 16, 17].map(|episodes| explore(episodes, |_| false).1).map(|it| (it.exhausted_depth, it.untried));
    assert_eq!(depths, [(0, 1), (1, 10), (1, 1), (2, 10)]);
}
