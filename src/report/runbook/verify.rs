//! A check, as commands with what they must print.

use super::{commands::by_variable, markdown::Document, names::Names};
use crate::{
    base::{Order, duration},
    event::procedure::{Check, Inspection, Output, Timing},
};

/// The inspections to show. Those with no expected output are mostly intermediate, so they are only a fallback.
pub fn telling(check: &Check) -> Vec<&Inspection> {
    let stated: Vec<&Inspection> =
        check.inspections.iter().filter(|inspection| inspection.output != Output::Unstated).collect();
    if stated.is_empty() { check.inspections.iter().collect() } else { stated }
}

fn when(timing: &Timing) -> String {
    match timing {
        Timing::Now => "This prints".into(),
        Timing::Within(limit) => format!("Within {} this prints", duration::format(*limit)),
        Timing::Throughout(period) => format!("For {} this keeps printing", duration::format(*period)),
        Timing::Blocking => "This waits, then prints".into(),
        Timing::Always(_) => "At all times this prints".into(),
    }
}

fn requirement(check: &Check, names: &Names) -> String {
    let timing = match &check.timing {
        Timing::Within(limit) => format!(" within {}", duration::format(*limit)),
        Timing::Throughout(period) => format!(" for {}", duration::format(*period)),
        _ => String::new(),
    };
    let what = if check.criterion.is_empty() { "its check to hold".into() } else { names.code(&check.criterion) };
    format!("The scenario requires {what}{timing}.")
}

/// Each inspection with the check that it is part of.
pub fn write_probes(document: &mut Document, mut inspections: Vec<(&Check, &Inspection)>, names: &Names) {
    inspections.order_by_key(|(_, inspection)| {
        (names.outline(&inspection.subject), by_variable(&names.plain(&inspection.subject)))
    });
    // Several nodes that must all print nothing share a block.
    let are_alike = |(check, a): &(&Check, &Inspection), (other, b): &(&Check, &Inspection)| {
        let is_silent = |inspection: &Inspection| inspection.output == Output::Lines(vec![]);
        check.timing == other.timing
            && is_silent(a)
            && is_silent(b)
            && names.outline(&a.command) == names.outline(&b.command)
    };
    for group in inspections.chunk_by(are_alike) {
        let (check, inspection) = group[0];
        let (when, mut below) = (when(&check.timing), vec![]);
        let promise = match &inspection.output {
            Output::Lines(lines) => match &lines[..] {
                [] => format!("{when} nothing."),
                [line] => format!("{when} {}.", names.code(line)),
                _ => {
                    below = lines.iter().map(|line| names.plain(line)).collect();
                    below.order();
                    format!("{when} the lines below it, in any order.")
                }
            },
            Output::Including(line) => format!("{when} a line with {}.", names.code(line)),
            Output::Without(pattern) => format!("{when} no line like {}.", names.code(pattern)),
            Output::Bounded(words, bound) => {
                format!("{when} a number that is {words} {bound}.")
            }
            Output::Something => "This waits, and ends without an error.".into(),
            Output::Unstated => requirement(check, names),
        };
        let subjects: Vec<String> = group.iter().map(|(_, inspection)| names.prose(&inspection.subject)).collect();
        let commands: Vec<String> = group.iter().map(|(_, inspection)| names.shell(&inspection.command)).collect();
        document.shell(format!("**Verify** {}. {promise}", subjects.join(", ")), &commands);
        document.block("text", &below);
    }
}

pub fn write(document: &mut Document, check: &Check, names: &Names) {
    if check.inspections.is_empty() {
        document.add(format!("{} No single kubectl command shows that.", requirement(check, names)));
    }
    write_probes(document, telling(check).into_iter().map(|inspection| (check, inspection)).collect(), names);
}
