//! Finishing the rollback of a run that died, from the journal that it left in the cluster.

use std::time::{Duration, Instant};

use super::{Actor, Reversal, VERIFY_PATIENCE, incomplete};
use crate::{
    backend::Notify,
    clock::lock,
    model::{Result, event::Event},
};

impl Actor<'_> {
    /// Carries on past a failure, so that as little as possible is left. A signal ends only the waiting.
    pub fn recover(&self, notify: Notify) -> Result<()> {
        let (mut undone, mut failures) = (vec![], vec![]);
        for reversal in self.reversals(0) {
            notify(Event::Progress { activity: format!("undoing {}", reversal.description()) });
            match self.backend.check().and_then(|()| Actor { meanwhile: &|| Ok(()), ..*self }.undo(&reversal)) {
                Ok(effect) => {
                    effect.warnings.into_iter().for_each(|text| notify(Event::Warning { text }));
                    undone.push(reversal);
                }
                Err(error) => failures.push(format!("{}: {error}", reversal.description())),
            }
        }
        let descriptions = undone.iter().flat_map(|reversal| reversal.descriptions.clone()).collect();
        let start = Instant::now();
        loop {
            let complaints: Vec<Option<String>> = undone.iter().map(|reversal| self.complaint(reversal)).collect();
            self.verified(
                undone.iter().zip(&complaints).filter(|(_, own)| own.is_none()).map(|(reversal, _)| reversal),
            );
            let complaints: Vec<String> = complaints.into_iter().flatten().collect();
            if complaints.is_empty() || start.elapsed() > VERIFY_PATIENCE || (self.meanwhile)().is_err() {
                failures.extend(complaints);
                break;
            }
            notify(Event::Progress { activity: format!("waiting: {}", complaints[0]) });
            std::thread::sleep(Duration::from_millis(250));
        }
        notify(Event::RolledBack { undone: descriptions, irreversible: vec![], commands: vec![] });
        failures.extend(self.store().err().map(|error| error.message));
        let remaining = lock(self.journal).reversals(0);
        incomplete(failures, &remaining, self.recovery_command())
    }

    pub fn recovery_command(&self) -> Option<&str> {
        self.ledger().map(|ledger| &*ledger.recovery_command)
    }

    fn complaint(&self, reversal: &Reversal) -> Option<String> {
        let target = reversal.undo.shows_in()?;
        match self.backend.api().get(&target) {
            Ok(found) => reversal.undo.complaint(&found?, None, ""),
            Err(error) => Some(format!("cannot look at {target}: {error}")),
        }
    }
}
