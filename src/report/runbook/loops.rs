//! Finding where a scenario did the same for one node after another.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use super::names::Names;
use crate::event::procedure::{Act, Entry, Means, NodeList, Procedure, Variable, name_runs};

/// How many later entries like the first are tried as the start of the second round.
const PERIODS_TRIED: usize = 8;

pub struct Loop<'a> {
    pub rounds: Vec<Round<'a>>,
    /// The shell variable that lists the nodes. Loops over the same nodes share it.
    pub list: String,
}

/// What was done for one node.
pub struct Round<'a> {
    pub entries: Range<usize>,
    pub node: &'a Variable,
    /// Those that are chosen within it.
    pub locals: Vec<&'a Variable>,
}

impl Round<'_> {
    /// `text` with this round's node and pod names replaced by placeholders, so that rounds can be compared.
    pub fn neutral(&self, text: &str) -> String {
        let variables = || [self.node].into_iter().chain(self.locals.iter().copied());
        let mark = |run: &str| {
            variables().position(|variable| variable.value == run).map_or(run.into(), |place| format!("\0{place}"))
        };
        name_runs(text).map(mark).collect()
    }
}

impl Loop<'_> {
    pub fn entries(&self) -> Range<usize> {
        self.rounds[0].entries.start..self.rounds[self.rounds.len() - 1].entries.end
    }

    /// The script's own list, if the loop went through all of it. A real cluster's may be longer.
    pub fn whole_list(&self) -> Option<&NodeList> {
        let lists = self.rounds.iter().filter_map(|round| round.node.list.as_ref());
        // `nodes()` includes control-plane nodes, so prefer their list's description to that of a worker's.
        lists.filter(|list| list.size == self.rounds.len()).min_by_key(|list| &list.meaning)
    }
}

pub fn text_of(means: &Means) -> String {
    if let Means::Apply { object, .. } = means { object.to_string() } else { means.text().unwrap_or_default().into() }
}

/// What must be the same in each round, if anything. `hide` takes the names out.
fn signature(act: &Act, hide: impl Fn(&str) -> String) -> Option<String> {
    Some(match act {
        Act::Step(_) => "step".into(),
        Act::StepEnd => "end".into(),
        Act::Do(action) => format!("do {:?} {}", action.refusal, hide(&text_of(&action.means))),
        Act::Verify(check) => format!("verify {:?} {}", check.timing, check.criterion),
        Act::Pause(time) => format!("pause {time:?}"),
        Act::Note(_) | Act::Detail(_) | Act::State { .. } | Act::Assume(_) => return None,
    })
}

struct Finder<'a> {
    procedure: &'a Procedure,
    /// The index of each entry that has a signature, and an id that equal signatures share.
    marks: Vec<(usize, usize)>,
    variables: HashMap<&'a str, &'a Variable>,
}

/// Among the entries from `from` on, in their order.
pub fn find(procedure: &Procedure, from: usize) -> Vec<Loop<'_>> {
    let (names, mut numbers) = (Names::of(procedure), HashMap::new());
    let mut number = |(index, entry): (usize, &Entry)| {
        let next = numbers.len();
        Some((index, *numbers.entry(signature(&entry.act, |text| names.outline(text))?).or_insert(next)))
    };
    let marks = procedure.entries.iter().enumerate().skip(from).filter_map(&mut number).collect();
    let finder = Finder {
        procedure,
        marks,
        variables: procedure.variables.iter().map(|variable| (&*variable.value, variable)).collect(),
    };
    let (mut loops, mut lists, mut at) = (vec![], Vec::<HashSet<&str>>::new(), 0);
    while at < finder.marks.len() {
        let again = (at + 1..finder.marks.len()).filter(|later| finder.marks[*later].1 == finder.marks[at].1);
        let tries = again.take(PERIODS_TRIED).filter_map(|later| Some((later - at, finder.rounds(at, later - at)?)));
        let Some((period, rounds)) = tries.min_by_key(|(period, rounds)| (usize::MAX - period * rounds.len(), *period))
        else {
            at += 1;
            continue;
        };
        at += period * rounds.len();
        let nodes: HashSet<&str> = rounds.iter().map(|round| &*round.node.value).collect();
        let place = lists.iter().position(|list| *list == nodes).unwrap_or(lists.len());
        lists.extend((place == lists.len()).then_some(nodes));
        loops.push(Loop { rounds, list: if place == 0 { "NODES".into() } else { format!("NODES_{}", place + 1) } });
    }
    loops
}

impl<'a> Finder<'a> {
    fn acts(&self, marks: Range<usize>) -> impl Iterator<Item = &'a Act> {
        self.marks[marks].iter().map(|(index, _)| &self.procedure.entries[*index].act)
    }

    /// The nodes and pods that the changes name, in their order.
    fn named(&self, marks: Range<usize>) -> Vec<&'a Variable> {
        let texts = self
            .acts(marks)
            .filter_map(|act| if let Act::Do(action) = act { Some(text_of(&action.means)) } else { None });
        texts
            .flat_map(|text| name_runs(&text).filter_map(|run| self.variables.get(run).copied()).collect::<Vec<_>>())
            .collect()
    }

    /// Whether these entries can be a loop's body: whole steps, and more than an instruction to a person.
    fn can_repeat(&self, marks: Range<usize>) -> bool {
        let (mut depth, mut is_worth_it) = (0, false);
        for act in self.acts(marks) {
            depth += i32::from(matches!(act, Act::Step(_))) - i32::from(matches!(act, Act::StepEnd));
            match act {
                _ if depth < 0 => return false,
                Act::Do(action) if action.is_setup => return false,
                Act::Do(action) => is_worth_it |= !matches!(action.means, Means::ByHand(_)),
                _ => is_worth_it = true,
            }
        }
        depth == 0 && is_worth_it
    }

    /// The rounds of `period` marks each that start at `at`, if there are at least two.
    fn rounds(&self, at: usize, period: usize) -> Option<Vec<Round<'a>>> {
        let marks = |round: usize| at + round * period..at + (round + 1) * period;
        let numbers = |round: usize| Some(self.marks.get(marks(round))?.iter().map(|(_, number)| number));
        if !numbers(1)?.eq(numbers(0)?) || !self.can_repeat(marks(0)) {
            return None;
        }
        let is_early_node = |variable: &Variable| variable.moment == 0 && variable.name.starts_with("NODE");
        let pairs = self.named(marks(0)).into_iter().zip(self.named(marks(1)));
        let place =
            pairs.into_iter().position(|(first, second)| first.value != second.value && is_early_node(first))?;
        let mut rounds: Vec<Round> = vec![];
        while numbers(rounds.len()).is_some_and(|last| numbers(0).is_some_and(|first| last.eq(first))) {
            let span = marks(rounds.len());
            let Some(node) = self.named(span.clone()).get(place).copied().filter(|node| is_early_node(node)) else {
                break;
            };
            let (start, last) = (self.marks[span.start].0, self.marks[span.end - 1].0);
            let details =
                self.procedure.entries[last + 1..].iter().take_while(|entry| matches!(entry.act, Act::Detail(_)));
            let entries = start..last + 1 + details.count();
            let locals = self
                .procedure
                .variables
                .iter()
                .filter(|variable| variable.moment > 0 && entries.contains(&variable.moment));
            let round = Round { locals: locals.collect(), entries, node };
            let said = |round: &Round, marks| {
                self.acts(marks).map(|act| signature(act, |text| round.neutral(text))).collect::<Vec<_>>()
            };
            let is_alike = rounds.first().is_none_or(|first| said(first, marks(0)) == said(&round, span));
            if !is_alike || rounds.iter().any(|earlier| earlier.node.value == node.value) {
                break;
            }
            rounds.push(round);
        }
        // A variable chosen inside a round must not be used after the loop.
        let is_local = |variable: &&Variable| {
            rounds.iter().flat_map(|round| &round.locals).any(|local| local.value == variable.value)
        };
        let end = at + rounds.len() * period;
        let has_locals = rounds.iter().any(|round| !round.locals.is_empty());
        (rounds.len() > 1 && !(has_locals && self.named(end..self.marks.len()).iter().any(is_local))).then_some(rounds)
    }
}
