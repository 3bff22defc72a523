//! `kubedrill explore`: the search, on the audit's input and with the audit's judges.

use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;

use super::{Draft, Review, Setup};
use crate::{
    base::{Error, Order, Result, text::count},
    event::{Event, finding::Finding},
    explore::{Episode, Explorer, Find, Goal, Judge, Options, Ran, Request, Runner, scenario},
    k8s::kind::POD,
    trial::{Observation, Sandbox},
};

type Tell<'a> = &'a (dyn Fn(&str) + Sync);

/// Runs one job's episodes. It has a thread of its own, so that it can replace its cluster between any two.
struct Worker<'a> {
    setup: &'a Setup<'a>,
    options: &'a Options,
    explorer: &'a Explorer<'a>,
    draft: &'a Mutex<Draft>,
    /// What is wrong before any action.
    at_rest: &'a Mutex<Vec<Observation>>,
    announce: Tell<'a>,
}

/// A worker's end of its channels.
struct Inbox {
    incoming: Receiver<Request>,
    results: Sender<Option<Episode>>,
    /// One that the last cluster could not run.
    waiting: Option<Request>,
}

impl Worker<'_> {
    /// Returns whether the job is done. If not, it needs a new cluster.
    fn use_cluster(&self, sandbox: &Sandbox, inbox: &mut Inbox) -> Result<bool> {
        let input = self.setup.input;
        if let (state, Some(seen)) = self.setup.settle(sandbox, self.draft)? {
            *self.at_rest.lock() = seen;
            let audit = &mut self.draft.lock().audit;
            for bare in state.audited().filter(|workload| workload.is_a(&POD)) {
                audit.workloads.remove(&bare.is.name);
                audit
                    .not_audited
                    .insert(bare.is.name.clone(), "it is a bare pod, which is gone after the first fault".into());
            }
            let (workloads, seed) = (count(audit.workloads.len(), "workload"), self.options.seed);
            (self.announce)(&format!("Exploring {workloads} on {} (seed {seed})", audit.cluster));
        }
        sandbox.aside().muted(Default::default(), || {
            let (mut runner, mut is_new) = (Runner::new(sandbox, input, self.options, Judge::Findings)?, true);
            while let Some(request) = inbox.waiting.take().or_else(|| inbox.incoming.recv().ok()) {
                if !self.draft.lock().errors.is_empty() {
                    break;
                }
                sandbox.emit(Event::Progress { activity: self.explorer.status() });
                let episode = match runner.run(&request)? {
                    Ran::Whole(episode) => Some(*episode),
                    Ran::OutOfTime => None,
                    // The workloads that it does without are needed, so it shows nothing.
                    Ran::NeedsNewCluster if is_new => Some(Episode::default()),
                    Ran::NeedsNewCluster => {
                        inbox.waiting = Some(request);
                        return Ok(false);
                    }
                };
                is_new = false;
                drop(inbox.results.send(episode));
            }
            Ok(true)
        })
    }

    fn work(&self) {
        let ((requests, incoming), (results, episodes)) = (channel(), channel());
        std::thread::scope(|scope| {
            let mut inbox = Inbox { incoming, results, waiting: None };
            scope.spawn(move || self.setup.on_clusters(self.draft, |sandbox| self.use_cluster(sandbox, &mut inbox)));
            // If that thread has ended, it has noted why.
            let mut run_episode = move |request: &Request| {
                let episode = requests.send(request.clone()).ok().and_then(|()| episodes.recv().ok());
                episode.ok_or_else(|| Error::cluster("the cluster has gone"))
            };
            if let Err(error) = self.explorer.work(&mut run_episode) {
                self.draft.lock().note_errors(vec![error]);
            }
        });
    }
}

/// `announce` takes the line that says what is explored, and `tell` the lines about the progress.
pub fn explore(setup: &Setup, review: &Review, options: &Options, announce: Tell, tell: Tell) -> Draft {
    let is_known = |finding: &Finding| review.knows(finding);
    let explorer = Explorer::new(options, Goal::Findings(&is_known), tell);
    let (draft, at_rest) = (Mutex::new(Draft::new(setup)), Mutex::default());
    setup.in_parallel(|_| {
        Worker { setup, options, explorer: &explorer, draft: &draft, at_rest: &at_rest, announce }.work()
    });
    let (mut draft, (finds, mut exploration)) = (draft.into_inner(), explorer.finish());
    if exploration.episodes == 0 {
        let error = Error::usage("nothing was explored: the budget ended before the first episode did");
        draft.note_errors(vec![error.help("raise --budget")]);
    }
    for Observation { finding, .. } in at_rest.into_inner() {
        exploration.single_actions.insert(format!("{} of {}", finding.kind, finding.object), vec![]);
    }
    draft.audit.exploration = Some(exploration);
    let with_claim = |find: &Find| {
        let mut observation = find.observation()?.clone();
        let (finding, story) = (&mut observation.finding, find.story.clone());
        finding.depends_on_placement = story.replays.failed < story.replays.of;
        (finding.fault, finding.faults, finding.story) =
            (story.actions.join(", then "), story.actions.clone(), Some(story));
        let claim = scenario::check(find, &observation, setup.input.capture.is_some());
        Some((observation, claim))
    };
    let mut found: Vec<_> = finds.iter().filter_map(with_claim).collect();
    found.order_by_key(|(observation, _)| (observation.finding.severity, observation.finding.kind));
    review.conclude(setup, draft, found)
}
