//! A runbook's rollback section, including the changes that cannot be undone.

use std::collections::BTreeSet;

use super::{
    commands,
    loops::{Loop, Round},
    markdown::Document,
    page::Page,
    shell_loop,
};
use crate::{
    base::Order,
    event::procedure::{Instruction, Means, RollbackStep},
};

impl<'a> Page<'a> {
    /// Counted from 1.
    pub(super) fn step_of(&self, entry: usize) -> usize {
        self.steps.partition_point(|step| step.entries.start <= entry).max(1)
    }

    pub(super) fn undoing(&self, is_setup: bool) -> Vec<&'a RollbackStep> {
        self.procedure.reversals.iter().filter(|reversal| reversal.is_setup == is_setup).collect()
    }

    /// The loop that `reversal` is part of, if each of its rounds is undone in the same way.
    fn uniform_loop(&self, reversal: &RollbackStep) -> Option<&Loop<'a>> {
        let looped = self.loop_at(reversal.entry)?;
        let undoing = |round: &Round| {
            let steps = self.procedure.reversals.iter().filter(|step| round.entries.contains(&step.entry));
            let end =
                |step: &RollbackStep| step.done_by.map(|entry| (round.entries.contains(&entry), self.step_of(entry)));
            steps.map(|step| (round.neutral(step.means.text().unwrap_or_default()), end(step))).collect::<BTreeSet<_>>()
        };
        looped.rounds.iter().all(|round| undoing(round) == undoing(&looped.rounds[0])).then_some(looped)
    }

    /// If each round undoes its own change, only the node at which the loop stopped needs a rollback.
    fn write_for_loop(&self, document: &mut Document, reversal: &RollbackStep, looped: &Loop<'a>) {
        let deed = (&reversal.means, None);
        if reversal.done_by.is_some_and(|entry| looped.rounds[0].entries.contains(&entry)) {
            return commands::write(
                document,
                "For the node at which the loop stopped:",
                &[deed],
                &self.names_in(looped, "NODE"),
            );
        }
        let names = self.names_in(looped, "EACH");
        match &reversal.means {
            Means::ByHand(text) => document.add(format!(
                "**By hand**, outside kubectl, for each node `$EACH` of `${}` that the loop reached: {}.",
                looped.list,
                names.prose(text)
            )),
            _ => {
                let each = |line: &String| format!("{} {line}; done", shell_loop::each("EACH", &looped.list));
                document.block("sh", &commands::lines(&[deed], &names).iter().map(each).collect::<Vec<_>>());
            }
        }
    }

    pub(super) fn write_rollback(&self, document: &mut Document) {
        document.add("## Roll back");
        let mut reversals = self.undoing(false);
        reversals
            .retain(|step| self.uniform_loop(step).is_none_or(|looped| looped.rounds[0].entries.contains(&step.entry)));
        document.add(if reversals.is_empty() {
            "The steps change nothing that can be put back."
        } else {
            "You can stop at any point. Work down this list, and take each part that applies. It restores the values \
             that the rehearsal began with: where your backup has others, use those. A command that finds nothing to \
             remove does no harm."
        });
        let scope =
            |reversal: &RollbackStep| (self.step_of(reversal.entry), reversal.done_by.map(|entry| self.step_of(entry)));
        // The order in which nodes got the same change varies between runs, so sort to keep the grouping stable.
        let outline =
            |reversal: &RollbackStep| (scope(reversal).0, reversal.means.text().map(|text| self.names.outline(text)));
        for run in reversals.chunk_by_mut(|a, b| outline(a) == outline(b)) {
            run.order_by_key(|reversal| scope(reversal));
        }
        for part in reversals.chunk_by(|a, b| scope(a) == scope(b)) {
            document.add(match scope(part[0]) {
                (step, None) => format!("### If you began step {step}"),
                (step, Some(last)) if last == step => format!("### If you began step {step} and did not finish it"),
                (step, Some(last)) => format!("### If you began step {step} and did not finish step {last}"),
            });
            for run in part.chunk_by(|a, b| self.uniform_loop(a).is_none() && self.uniform_loop(b).is_none()) {
                match self.uniform_loop(run[0]) {
                    Some(looped) => self.write_for_loop(document, run[0], looped),
                    None => {
                        let deeds: Vec<_> = run.iter().map(|reversal| (&reversal.means, None)).collect();
                        commands::write(document, "", &deeds, &self.names);
                    }
                }
            }
        }
        document.add("### What cannot be undone");
        let told = |(action, looped): (&Instruction, Option<&Loop<'a>>)| {
            let text = action.lasting.as_ref()?;
            Some(looped.map_or_else(|| self.names.prose(text), |looped| self.names_in(looped, "NODE").prose(text)))
        };
        let lasting: BTreeSet<String> = self.actions().filter_map(told).collect();
        if lasting.is_empty() {
            document.add("Nothing, except that pods which were replaced along the way stay replaced.");
        }
        document.list("-", lasting);
    }
}
