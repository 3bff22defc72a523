//! `explore()`: a search from the state that a script has built, with its invariants as the judge.

use std::collections::BTreeSet;

use super::{
    episode::{Evidence, Ran, Request},
    explorer::{Explorer, Find, GRACE, Goal},
    options::Options,
    runner::{Judge, Runner},
    scenario,
};
use crate::{
    base::{Error, ErrorKind, Location, Result, error::Cause, text::count},
    drill::Drill,
    event::Event,
    k8s::{Object, Target, metadata::CAPTURED_CONTROLLER},
    trial::{
        self, HORIZON, Sandbox,
        state::{State, Subjects},
    },
};

/// The scenario's own namespaces.
struct Own(BTreeSet<String>);

impl Subjects for Own {
    fn is_audited(&self, object: &Object) -> bool {
        let namespace = object.namespace();
        self.0.contains(namespace)
            && !namespace.starts_with("kube-")
            && object.annotations()[CAPTURED_CONTROLLER].is_null()
    }

    fn needs_majority(&self, _: &str) -> bool {
        false
    }

    fn has_operators(&self) -> bool {
        false
    }

    fn identify(&self, target: &Target, home: &str) -> (String, Option<usize>) {
        (target.relative_to(home), None)
    }
}

fn sandbox(drill: &Drill) -> Result<Sandbox> {
    let skip = |what: &str| Error::skipped(format!("explore() needs {what}"));
    drill.requires("simulated").map_err(|_| skip("simulated nodes"))?;
    let sandbox = Sandbox::new(drill).map_err(|_| skip("a cluster that ends with the scenario"))?;
    if drill.session()?.api.clock.is_virtual() { Ok(sandbox) } else { Err(skip("the virtual clock")) }
}

fn failure(find: &Find) -> Error {
    let Evidence::Broken { invariant, error } = &find.failure.evidence else { unreachable!("only invariants judge") };
    let (story, actions) = (&find.story, count(find.story.actions.len(), "action"));
    let unfinished = if story.is_shrunk { "" } else { "; there was no time to finish shrinking it" };
    let context = format!("the invariant {invariant:?} broke after {actions} ({}{unfinished})", story.replays);
    let statements = [scenario::functions(find), scenario::statements(find, None)].concat();
    (error.clone().context(context).into_kind(ErrorKind::Violation).because(Cause::EarlierEpisode))
        .detail("what happened", story.numbered().collect())
        .detail("to repeat it, in place of explore()", statements.lines().map(Into::into).collect())
}

/// The cluster is left as the last episode left it, so nothing may follow this in the script.
pub fn from_script(drill: &Drill, options: Options, place: Option<Location>) -> Result<()> {
    drill.changes().check_allowed()?;
    let (sandbox, options) = (&sandbox(drill)?, &Options { seed: drill.settings().seed, ..options });
    let own = Own(drill.session()?.scope.namespaces());
    // The invariants must hold on the way to rest too, as they would in any wait.
    let session = drill.session()?;
    sandbox.await_view(HORIZON, |view| {
        let breakage = session.breakage();
        breakage.unnoticed(view).is_none() && breakage.faults().iter().all(|fault| fault.ends.is_none())
    })?;
    if let Some((workload, _)) = trial::settle(sandbox, &State::take(sandbox, &own)?)?.first() {
        return Err(Error::violation(format!(
            "the pods of {} are evicted over and over, with no fault",
            workload.is.name
        )));
    }
    let invariants = drill.checks().hand_over_invariants();
    if invariants.is_empty() {
        return Err(Error::usage("explore() has nothing to judge by").help("declare an invariant() before it"));
    }
    let explorer = Explorer::new(options, Goal::FirstBreak, &|_| {});
    let result = drill.aside().muted(options.budget + GRACE, || {
        let mut runner = Runner::new(sandbox, &own, options, Judge::Invariants(invariants))?;
        explorer.work(&mut |request: &Request| {
            drill.emit(Event::Progress { activity: format!("exploring: {}", explorer.status()) });
            match runner.run(request)? {
                Ran::Whole(episode) => Ok(Some(*episode)),
                Ran::OutOfTime => Ok(None),
                Ran::NeedsNewCluster => Err(Error::usage(
                    "explore() could not give the workloads their pods back after an episode",
                )
                .help(
                    "`kubedrill audit` names the workloads that do not recover; leave them out, or narrow `actions`",
                )),
            }
        })
    });
    sandbox.forget_changes()?;
    let (finds, exploration) = explorer.finish();
    if exploration.episodes > 0 {
        drill.emit(Event::Note { text: format!("explored {}\n{}", exploration.coverage(), exploration.effects()) });
    }
    // After a signal, what has been found is still told.
    let is_interrupted = result.as_ref().is_err_and(|error| error.kind == ErrorKind::Interrupted);
    if let Some(find) = finds.first().filter(|_| result.is_ok() || is_interrupted) {
        drill.emit(Event::Episode(find.story.recording.clone()));
        return Err(failure(find));
    }
    result?;
    let too_short =
        (exploration.exhausted_depth == 0).then(|| "the budget ended before every single action had run".into());
    for text in too_short.into_iter().chain(exploration.unconfirmed()) {
        drill.doubts().raise(text, place.clone());
    }
    Ok(())
}
