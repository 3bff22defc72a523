//! `kubedrill explore`: the search, on the audit's input and with the audit's judges.

use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;

use super::{Draft, Review, Workbench};
use crate::{
    base::{Error, Result, text::count},
    event::Event,
    explore::{Episode, Explorer, Find, Judge, Options, Order, Played, Player, scenario},
    trial::{Observation, Sandbox},
};

/// Runs one job's episodes. It has a thread of its own, so that it can replace its cluster between any two.
struct Host<'a> {
    workbench: &'a Workbench<'a>,
    options: &'a Options,
    explorer: &'a Explorer<'a>,
    draft: &'a Mutex<Draft>,
    /// What is wrong before any action.
    at_rest: &'a Mutex<Vec<Observation>>,
    tell: &'a (dyn Fn(&str) + Sync),
}

/// A host's end of its channels.
struct Orders {
    incoming: Receiver<Order>,
    results: Sender<Option<Episode>>,
    /// One that the last cluster could not run.
    waiting: Option<Order>,
}

impl Host<'_> {
    fn serve(&self, mut orders: Orders) {
        let mut is_done = false;
        while !is_done && self.draft.lock().errors.is_empty() {
            let earlier = self.draft.lock().audit.cluster_time;
            let work = |sandbox: &Sandbox| self.use_cluster(sandbox, &mut orders).map(|done| is_done = done);
            let outcome = self.workbench.on_new_cluster(earlier, work);
            let mut draft = self.draft.lock();
            draft.audit.cluster_time += outcome.cluster_time;
            draft.note_errors(outcome.errors);
        }
    }

    /// Returns whether the job is done. If not, it needs a new cluster.
    fn use_cluster(&self, sandbox: &Sandbox, orders: &mut Orders) -> Result<bool> {
        let (input, is_first) = (self.workbench.input, self.draft.lock().audit.cluster.is_empty());
        if let (_, Some(stock)) = self.workbench.settle(sandbox, is_first)?
            && let Draft { audit, .. } = &mut *self.draft.lock()
            && audit.cluster.is_empty()
        {
            *self.at_rest.lock() = stock.add_to(audit, input)?;
            let (workloads, seed) = (count(audit.workloads.len(), "workload"), self.options.seed);
            (self.tell)(&format!("Exploring {workloads} on {} (seed {seed})", audit.cluster));
        }
        sandbox.aside().muted(Default::default(), || {
            let (mut player, mut is_new) = (Player::new(sandbox, input, self.options, Judge::Findings)?, true);
            while let Some(order) = orders.waiting.take().or_else(|| orders.incoming.recv().ok()) {
                if !self.draft.lock().errors.is_empty() {
                    break;
                }
                sandbox.emit(Event::Progress { activity: self.explorer.status() });
                let episode = match player.play(&order)? {
                    Played::Whole(episode) => Some(*episode),
                    Played::OutOfTime => None,
                    // The workloads that it does without are needed, so it shows nothing.
                    Played::NeedsNewCluster if is_new => Some(Episode::default()),
                    Played::NeedsNewCluster => {
                        orders.waiting = Some(order);
                        return Ok(false);
                    }
                };
                is_new = false;
                drop(orders.results.send(episode));
            }
            Ok(true)
        })
    }

    fn work(&self) {
        let ((order_sender, incoming), (results, episodes)) = (channel(), channel());
        std::thread::scope(|scope| {
            scope.spawn(|| self.serve(Orders { incoming, results, waiting: None }));
            // If the host has gone, it has noted why.
            let mut play = move |order: &Order| {
                let episode = order_sender.send(order.clone()).ok().and_then(|()| episodes.recv().ok());
                episode.ok_or_else(|| Error::cluster("the cluster has gone"))
            };
            if let Err(error) = self.explorer.work(&mut play) {
                self.draft.lock().note_errors(vec![error]);
            }
        });
    }
}

/// `tell` takes lines about the progress.
pub fn explore(workbench: &Workbench, review: &Review, options: &Options, tell: &(dyn Fn(&str) + Sync)) -> Draft {
    let tell_indented = |text: &str| tell(&format!("  {text}"));
    let explorer = Explorer::new(options, false, &tell_indented);
    let (draft, at_rest) = (Mutex::new(Draft::new(workbench)), Mutex::default());
    workbench.in_parallel(|_| {
        Host { workbench, options, explorer: &explorer, draft: &draft, at_rest: &at_rest, tell }.work()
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
        let claim = scenario::check(find, &observation, workbench.input.capture.is_some());
        Some((observation, claim))
    };
    let mut found: Vec<_> = finds.iter().filter_map(with_claim).collect();
    found.sort_by_key(|(observation, _)| (observation.finding.severity, observation.finding.kind));
    review.conclude(workbench, draft, found)
}
