//! The numbered steps of a page.

use std::{ops::Range, time::Duration};

use super::{
    commands::{self, by_variable},
    loops::{Loop, Round},
    markdown::{Document, opening},
    page::Page,
    verify,
    waits::Waits,
};
use crate::{
    base::{Order, duration},
    event::{
        Reach,
        procedure::{Act, Check, Entry, Inspection, Instruction, Procedure, Timing, Variable},
    },
};

pub struct Step {
    pub title: String,
    pub entries: Range<usize>,
}

/// Whether the entry is informational, and asks for no action at this point.
pub fn is_remark(entry: &Entry) -> bool {
    matches!(entry.act, Act::Note(_) | Act::Assume(_) | Act::Verify(Check { timing: Timing::Always(_), .. }))
}

/// The scenario's steps one after the other, inner ones too, and what it does between them.
pub fn divide(procedure: &Procedure, from: usize, loops: &[Loop]) -> Vec<Step> {
    let entries = &procedure.entries;
    let (mut steps, mut open, mut start) = (Vec::<Step>::new(), Vec::<&str>::new(), from);
    let is_edge = |index: &usize| matches!(entries[*index].act, Act::Step(_) | Act::StepEnd);
    // A loop whose rounds are steps is one step, from its first edge to its last.
    let spans: Vec<Range<usize>> =
        loops.iter().map(Loop::entries).filter(|span| span.clone().any(|index| is_edge(&index))).collect();
    let is_inner = |index: usize| spans.iter().any(|span| span.start < index && index < span.end);
    let starts_span = |index: usize| spans.iter().find(|span| span.start == index);
    let is_boundary = |index: &usize| (is_edge(index) && !is_inner(*index)) || starts_span(*index).is_some();
    for end in (from..entries.len()).filter(is_boundary).chain([entries.len()]) {
        let edge = entries.get(end).map(|entry| &entry.act);
        let title = match (&open[..], edge, steps.is_empty()) {
            ([], None, true) => "Carry it out".into(),
            ([], Some(_), true) => "Prepare".into(),
            ([], Some(_), false) => "Go on".into(),
            ([], None, false) => "Finish".into(),
            (titles, ..) => titles.join(": "),
        };
        // Notes and invariants between two steps lead in to the second.
        let leads_in = open.is_empty() && edge.is_some() && entries[start..end].iter().all(is_remark);
        if !leads_in && entries[start..end].iter().any(|entry| !matches!(entry.act, Act::Assume(_) | Act::Step(_))) {
            steps.push(Step { title, entries: start..end });
        }
        if let Some(span) = starts_span(end) {
            let title = loop_title(procedure, loops.iter().find(|looped| looped.entries() == *span));
            steps.push(Step { title, entries: if leads_in { start.min(end) } else { end }..span.end });
            start = span.end;
            continue;
        }
        match edge {
            Some(Act::Step(title)) => open.push(title),
            _ => drop(open.pop()),
        }
        start = if leads_in && start < end { start } else { end + 1 };
    }
    steps
}

/// The titles of a round's steps, unless they differ from round to round by more than the node.
fn loop_title(procedure: &Procedure, looped: Option<&Loop>) -> String {
    let titles = |round: &Round| {
        let entries = procedure.entries[round.entries.clone()].iter();
        let titles = entries.filter_map(|entry| if let Act::Step(title) = &entry.act { Some(&**title) } else { None });
        titles.collect::<Vec<_>>().join("; ")
    };
    let is_uniform = |rounds: &&[Round]| {
        rounds.iter().all(|round| round.neutral(&titles(round)) == rounds[0].neutral(&titles(&rounds[0])))
    };
    let title = looped.map(|looped| &looped.rounds[..]).filter(is_uniform).map(|rounds| titles(&rounds[0]));
    title.map_or("For each node".into(), |title| format!("For each node: {title}"))
}

/// Whether two adjacent entries share a block. A pasted block continues after a failure, so a drain ends its block.
fn go_together(a: &Entry, b: &Entry) -> bool {
    let is_drain = |action: &Instruction| action.reach == Some(Reach::Drain);
    match (&a.act, &b.act) {
        (Act::Verify(a), Act::Verify(b)) => a.timing == Timing::Now && b.timing == Timing::Now,
        (Act::Do(a), Act::Do(b)) if a.is_setup || b.is_setup => a.is_setup == b.is_setup,
        (Act::Detail(_), Act::Do(b)) if b.is_setup => false,
        (Act::Do(a), Act::Do(b)) => a.refusal.is_none() && b.refusal.is_none() && (is_drain(b) || !is_drain(a)),
        (Act::Detail(_), Act::Do(b)) => b.refusal.is_none() && is_drain(b),
        (Act::Do(a), Act::Detail(_)) => a.refusal.is_none(),
        (Act::Detail(_), Act::Detail(_)) => true,
        _ => false,
    }
}

impl Page<'_> {
    /// The step's duration, without the time that snapshots spent waiting for the placement to stay still.
    fn time_of(&self, step: &Step) -> Duration {
        let entries = &self.procedure.entries;
        let at = |index: usize| entries[index.min(entries.len() - 1)].at;
        let idle = |entry: &Entry| if let Act::State { idle, .. } = entry.act { idle } else { Duration::ZERO };
        let idle = entries[step.entries.clone()].iter().map(idle).sum();
        at(step.entries.end).saturating_sub(at(step.entries.start.saturating_sub(1))).saturating_sub(idle)
    }

    pub(super) fn write_steps(&self, document: &mut Document, waits: &mut Waits) {
        let is_chosen_in_a_step = |variable: &&Variable| variable.moment > 0 && self.loop_at(variable.moment).is_none();
        let mut unset = self.procedure.variables.iter().filter(is_chosen_in_a_step).peekable();
        for (index, step) in self.steps.iter().enumerate() {
            let whole = self.loop_at(step.entries.end - 1).filter(|looped| {
                self.procedure.entries[looped.entries()].iter().any(|entry| matches!(entry.act, Act::Step(_)))
            });
            let names = whole.map_or_else(|| self.names.clone(), |looped| self.names_in(looped, "NODE"));
            document.add(format!("## Step {}: {}", index + 1, names.prose(&step.title)));
            document.add(waits.sentence(self.time_of(step) / whole.map_or(1, |looped| looped.rounds.len() as u32)));
            document.add(whole.map_or("", |_| "That is for each node."));
            let entries = &self.procedure.entries[step.entries.clone()];
            let shows = |entry: &Entry| matches!(&entry.act, Act::Verify(check) if !check.inspections.is_empty());
            let mut writer =
                StepWriter { page: self, document, shown: vec![], has_inspections: entries.iter().any(shows) };
            let mut start = 0;
            while start < entries.len() {
                let here = step.entries.start + start;
                let due: Vec<_> = std::iter::from_fn(|| unset.next_if(|variable| variable.moment <= here)).collect();
                self.write_choices(writer.document, "**Choose** now:", &due);
                if let Some(looped) = self.loop_at(here) {
                    self.write_loop(writer.document, looped);
                    writer.shown.clear();
                    start = looped.entries().end - step.entries.start;
                    continue;
                }
                let next_loop = self.loops.iter().map(|looped| looped.entries().start).find(|start| *start > here);
                let next = unset.peek().map(|variable| variable.moment).into_iter().chain(next_loop).min();
                let room = next.map_or(entries.len(), |next| next - step.entries.start).min(entries.len());
                let run = entries[start..room].chunk_by(go_together).next().unwrap_or_default();
                writer.write(here, run);
                start += run.len();
            }
        }
    }

    /// For the invariant that is the entry at `index`.
    pub(super) fn write_guard(&self, document: &mut Document, index: usize, name: &str, check: &Check) {
        let mut depth = 0;
        let ends_it = |entry: &Entry| {
            depth += i32::from(matches!(entry.act, Act::Step(_))) - i32::from(matches!(entry.act, Act::StepEnd));
            depth < 0
        };
        let span = match self.procedure.entries[index..].iter().position(ends_it) {
            Some(length) => format!("Until the end of step {}", self.step_of(index + length)),
            None => "From here on".into(),
        };
        document.add(format!(
            "{span}, **stop and [roll back](#roll-back)** unless this holds: {}.",
            self.names.prose(name)
        ));
        verify::write(document, check, &self.names);
    }
}

struct StepWriter<'a> {
    page: &'a Page<'a>,
    document: &'a mut Document,
    /// What has been verified since the last change.
    shown: Vec<&'a Inspection>,
    has_inspections: bool,
}

impl<'a> StepWriter<'a> {
    /// Entries that share a block, or a single one, from `index` on.
    fn write(&mut self, index: usize, run: &'a [Entry]) {
        let names = &self.page.names;
        let mut actions =
            run.iter().filter_map(|entry| if let Act::Do(action) = &entry.act { Some(action) } else { None });
        let deeds: Vec<_> = actions.clone().map(|action| action.deed()).collect();
        match &run[0].act {
            Act::Do(action) if action.is_setup => {
                let mut practice = Document::default();
                commands::write(&mut practice, "Never on a real cluster:", &deeds, names);
                self.document.aside("To practise on an empty cluster: change the stage here", practice);
            }
            Act::Do(_) | Act::Detail(_) => {
                let lead = match actions.next().and_then(|action| action.refusal.as_deref()) {
                    Some("") => "**Run** this. It is meant to fail.".into(),
                    Some(words) => format!("**Run** this. It is meant to fail: {}.", names.prose(words)),
                    None => "**Run**:".to_owned(),
                };
                commands::write(self.document, &lead, &deeds, names);
                self.shown.clear();
            }
            Act::Note(text) => self.document.add(opening(&names.prose(text))),
            Act::Pause(time) => self.document.add(format!("**Wait** {}.", duration::format(*time))),
            Act::Verify(check @ Check { timing: Timing::Always(name), .. }) => {
                self.page.write_guard(self.document, index, name, check)
            }
            Act::Verify(Check { timing: Timing::Now, .. }) => self.write_assertions(run),
            Act::Verify(check) => {
                verify::write(self.document, check, names);
                self.shown = check.inspections.iter().collect();
            }
            Act::State { name, facts, .. } => {
                let listing = format!("kubectl --namespace {} get pods -o wide", self.page.procedure.setting.namespace);
                let lead = format!(
                    "**Compare** with the state {} of the rehearsal, once things have settled.",
                    names.code(name)
                );
                self.document.shell(lead, &["kubectl get nodes".into(), names.shell(&listing)]);
                self.document.list("-", facts.iter().map(|fact| names.prose(fact)));
            }
            Act::Step(_) | Act::StepEnd | Act::Assume(_) => {}
        }
    }

    /// An assertion with no kubectl equivalent is only written if the step has no other verification.
    fn write_assertions(&mut self, run: &'a [Entry]) {
        let (mut inspections, mut unshown) = (vec![], vec![]);
        for entry in run {
            let Act::Verify(check) = &entry.act else { continue };
            if check.inspections.is_empty() && !self.has_inspections && !check.criterion.is_empty() {
                unshown.push(self.page.names.code(&check.criterion));
            }
            for inspection in verify::telling(check) {
                if !self.shown.contains(&inspection) {
                    self.shown.push(inspection);
                    inspections.push((check, inspection));
                }
            }
        }
        verify::write_probes(self.document, inspections, &self.page.names);
        unshown.order_by_key(|criterion| by_variable(criterion));
        unshown.dedup();
        if !unshown.is_empty() {
            self.document
                .add(format!("The scenario requires {}. No single kubectl command shows that.", unshown.join(" and ")));
        }
    }
}
