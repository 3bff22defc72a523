//! The way back, and what has none.

use std::collections::BTreeSet;

use super::{commands, markdown::Document, page::Page};
use crate::model::procedure::Reversal;

impl Page<'_> {
    /// Counted from 1.
    pub(super) fn step_of(&self, entry: usize) -> usize {
        self.steps.partition_point(|step| step.entries.start <= entry).max(1)
    }

    pub(super) fn undoing(&self, fixture: bool) -> Vec<&Reversal> {
        self.procedure
            .reversals
            .iter()
            .filter(|reversal| (reversal.entry < self.procedure.fixture) == fixture)
            .collect()
    }

    pub(super) fn write_rollback(&self, document: &mut Document) {
        document.add("## Roll back");
        let mut reversals = self.undoing(false);
        document.add(if reversals.is_empty() {
            "The steps change nothing that can be put back."
        } else {
            "You can stop at any point. Work down this list, and take each part that applies. It restores the values \
             that the rehearsal began with: where your backup has others, use those. A command that finds nothing to \
             remove does no harm."
        });
        let scope =
            |reversal: &Reversal| (self.step_of(reversal.entry), reversal.done_by.map(|entry| self.step_of(entry)));
        // The order in which several nodes got the same change is chance, and must not decide the parts.
        let outline =
            |reversal: &Reversal| (scope(reversal).0, reversal.means.text().map(|text| self.names.outline(text)));
        for run in reversals.chunk_by_mut(|a, b| outline(a) == outline(b)) {
            run.sort_by_key(|reversal| scope(reversal));
        }
        for part in reversals.chunk_by(|a, b| scope(a) == scope(b)) {
            document.add(match scope(part[0]) {
                (step, None) => format!("### If you began step {step}"),
                (step, Some(last)) if last == step => format!("### If you began step {step} and did not finish it"),
                (step, Some(last)) => format!("### If you began step {step} and did not finish step {last}"),
            });
            let deeds: Vec<_> = part.iter().map(|reversal| (&reversal.means, None)).collect();
            commands::write(document, "", &deeds, &self.names);
        }
        document.add("### What cannot be undone");
        let lasting = self.actions().filter_map(|action| action.lasting.as_ref());
        let lasting: BTreeSet<String> = lasting.map(|text| self.names.prose(text)).collect();
        if lasting.is_empty() {
            document.add("Nothing, except that pods which were replaced along the way stay replaced.");
        }
        document.list("-", lasting);
    }
}
