//! Finishing the rollback of a run that died, from the journal that it left in the cluster.

use std::time::Duration;

use super::{Complaint, Executor, Reversal, Round, Undo, VERIFY_TIMEOUT, is_hopeless};
use crate::{
    base::{Error, Result, Stopwatch},
    event::{Event, Notify},
};

/// Stands in where a journal does not name its run's namespace. No namespace has this name, so a command that relies
/// on the default one fails, and harms nothing.
pub const UNKNOWN_NAMESPACE: &str = "kubedrill-unknown-namespace-of-the-run";

/// Whether a command has kubectl or helm in it, and may leave the namespace to the kubeconfig.
fn needs_default_namespace(command: &[String]) -> bool {
    let words: Vec<&str> = command.iter().flat_map(|word| word.split_whitespace()).collect();
    let is_client = |word: &&str| word.rsplit('/').next().is_some_and(|name| ["kubectl", "helm", "oc"].contains(&name));
    let names_one = |word: &&&str| word.starts_with("-n") || word.starts_with("--namespace");
    words.iter().copied().filter(is_client).count() > words.iter().filter(names_one).count()
}

impl Executor<'_> {
    /// Continues after a failed undo, to leave as little as possible. A signal interrupts only the verification.
    pub fn recover(&self, notify: Notify) -> Result<()> {
        let (mut undone, mut descriptions, mut failures) = (vec![], vec![], vec![]);
        for reversal in self.reversals(0) {
            notify(Event::Progress { activity: format!("undoing {}", reversal.description()) });
            let undo = || Executor { meanwhile: &|| Ok(()), ..*self }.undo(&reversal);
            match self.backend.check().and_then(|()| self.check_namespace(&reversal)).and_then(|()| undo()) {
                Ok(effect) => {
                    effect.warnings.into_iter().for_each(|text| notify(Event::Warning { text }));
                    descriptions.extend(reversal.descriptions.iter().filter(|_| !effect.is_moot).cloned());
                    undone.push(reversal);
                }
                Err(error) => failures.push(format!("{}: {error}", reversal.description())),
            }
        }
        let start = Stopwatch::start();
        let round = |is_last| self.clean_up(&Round { position: 0, waited: start.elapsed(), is_last });
        loop {
            let unfinished = round(false);
            let complaints: Vec<Option<Complaint>> = undone.iter().map(|reversal| self.complaint(reversal)).collect();
            self.verified(
                undone
                    .iter()
                    .zip(&complaints)
                    .filter(|(_, complaint)| complaint.is_none())
                    .map(|(reversal, _)| reversal),
            );
            let complaints: Vec<Complaint> = complaints.into_iter().flatten().collect();
            let is_over = is_hopeless(&complaints, start.elapsed()) && unfinished.is_empty();
            if is_over || start.elapsed() > VERIFY_TIMEOUT || (self.meanwhile)().is_err() {
                failures.extend(complaints.into_iter().map(|complaint| complaint.text).chain(round(true)));
                break;
            }
            let first =
                complaints.into_iter().map(|complaint| complaint.text).chain(unfinished).next().unwrap_or_default();
            notify(Event::Progress { activity: format!("waiting: {first}") });
            std::thread::sleep(Duration::from_millis(250));
        }
        notify(Event::RolledBack { undone: descriptions, irreversible: vec![], commands: vec![] });
        failures.extend(self.store().err().map(|error| error.message));
        self.incomplete(failures, 0)
    }

    /// Refuses an undo command that needs the run's namespace when that is unknown. With `--ignore-not-found`, it would
    /// seem to succeed in the wrong one.
    fn check_namespace(&self, reversal: &Reversal) -> Result<()> {
        match &reversal.undo {
            Undo::Run(command) if self.namespace == UNKNOWN_NAMESPACE && needs_default_namespace(command) => {
                Err(Error::usage("it was not run, since its namespace is unknown; give that with --namespace"))
            }
            _ => Ok(()),
        }
    }

    fn complaint(&self, reversal: &Reversal) -> Option<Complaint> {
        let target = reversal.undo.shows_in()?;
        match self.backend.api().get(&target) {
            Ok(found) => reversal.undo.complaint(&found?, None, ""),
            Err(error) => Some(format!("cannot look at {target}: {error}").into()),
        }
    }
}
