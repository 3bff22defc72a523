//! A loop over nodes as one block for the shell, which stops at the first command or verification that fails.

use super::{
    commands,
    loops::{Loop, Round},
    markdown::Document,
    names::Names,
    page::Page,
    verify,
};
use crate::{
    base::text::shell_line,
    event::procedure::{Act, Check, Inspection, Means, Output, Timing},
};

/// A controller's status can lag behind what the scenario saw at once.
const LAG_SECONDS: u64 = 10;
const HELPERS: [(&str, &str); 3] = [
    ("allow ", "allow() { DEADLINE=$(($(date +%s) + $1)); }"),
    ("retry", r#"retry() { [ "$(date +%s)" -lt "$DEADLINE" ] && sleep 2; }"#),
    ("confirm ", r#"confirm() { printf '%s Go on? [y/N] ' "$1"; read -r ANSWER && [ "$ANSWER" = y ]; }"#),
];

/// zsh does not split a bare variable into words.
pub fn each(variable: &str, list: &str) -> String {
    format!(r#"for {variable} in $(echo "${list}"); do"#)
}

fn word(text: &str, names: &Names) -> String {
    names.shell(&shell_line(&[text]))
}

fn comment(text: &str, names: &Names) -> String {
    // A comment would be a command to an interactive zsh.
    format!("echo {}", word(&text.replace(char::is_control, " "), names))
}

/// The shell's test of whether the inspection prints what it must.
fn test(inspection: &Inspection, names: &Names) -> Option<String> {
    let command = names.shell(&inspection.command);
    Some(match &inspection.output {
        Output::Lines(lines) => match &lines[..] {
            [] => format!(r#"OUT=$({command}) && [ -z "$OUT" ]"#),
            [line] => format!(r#"[ "$({command})" = {} ]"#, word(line, names)),
            _ => {
                let words: Vec<String> = lines.iter().map(|line| word(line, names)).collect();
                format!(r#"[ "$({command} | sort)" = "$(printf '%s\n' {} | sort)" ]"#, words.join(" "))
            }
        },
        Output::Including(text) => format!("{command} | grep -qF -- {}", word(text, names)),
        Output::Without(pattern) => {
            let pattern = word(&format!("^{}", pattern.replace('*', ".*")), names);
            format!(r#"OUT=$({command}) && ! printf '%s\n' "$OUT" | grep -q -- {pattern}"#)
        }
        Output::Bounded(words, bound) => {
            let operators = [("at least", "-ge"), ("at most", "-le"), ("above", "-gt"), ("below", "-lt")];
            let operator =
                operators.iter().find(|(spelled, _)| spelled == words).map_or("-ne", |(_, operator)| operator);
            format!(r#"[ "$({command})" {operator} {bound} ]"#)
        }
        Output::Something => command,
        Output::Unstated => return None,
    })
}

fn verification(check: &Check, inspections: &[&Inspection], names: &Names) -> Vec<String> {
    let mut lines = vec![];
    let tests: Vec<String> = inspections.iter().filter_map(|inspection| test(inspection, names)).collect();
    if check.timing == Timing::Blocking {
        return inspections
            .iter()
            .map(|inspection| format!("{} || return", names.shell(&inspection.command)))
            .collect();
    }
    if tests.is_empty() {
        lines.extend(inspections.iter().map(|inspection| names.shell(&inspection.command)));
        let question = format!("The scenario requires {}.", check.criterion);
        lines.extend((!check.criterion.is_empty()).then(|| format!("confirm {} || return", word(&question, names))));
        return lines;
    }
    let subjects: Vec<&str> = inspections.iter().map(|inspection| &*inspection.subject).collect();
    lines.push(comment(&format!("verifying {}", subjects.join(", ")), names));
    let all = tests.join(" && ");
    lines.push(match check.timing {
        Timing::Throughout(period) => format!("allow {}; while retry; do {all} || return; done", period.as_secs()),
        Timing::Within(limit) => {
            format!("allow {}; until {all}; do retry || return; done", limit.as_secs().max(LAG_SECONDS))
        }
        _ => format!("allow {LAG_SECONDS}; until {all}; do retry || return; done"),
    });
    lines
}

impl<'a> Page<'a> {
    /// With the first round's node as the shell variable `variable`.
    pub(super) fn names_in(&self, looped: &Loop<'a>, variable: &'a str) -> Names<'a> {
        self.names.with(&looped.rounds[0].node.value, variable)
    }

    /// Whether every round has a text like the first round's `text` among its `texts`.
    fn is_in_every_round(&self, looped: &Loop, text: &str, texts: impl Fn(&Act) -> Vec<String>) -> bool {
        let wanted = looped.rounds[0].neutral(text);
        let has_it = |round: &Round| {
            let mut all = self.procedure.entries[round.entries.clone()].iter().flat_map(|entry| texts(&entry.act));
            all.any(|text| round.neutral(&text) == wanted)
        };
        looped.rounds.iter().all(has_it)
    }

    fn loop_body(&self, looped: &Loop<'a>, names: &Names) -> Vec<String> {
        let (first, mut lines) = (&looped.rounds[0], vec![]);
        let promise = |inspection: &Inspection| format!("{} {:?}", inspection.command, inspection.output);
        let promises = |act: &Act| {
            if let Act::Verify(check) = act { check.inspections.iter().map(promise).collect() } else { vec![] }
        };
        let notes = |act: &Act| if let Act::Note(text) = act { vec![text.clone()] } else { vec![] };
        for index in first.entries.clone() {
            let due = first.locals.iter().filter(|variable| variable.moment == index);
            lines.extend(due.map(|variable| format!("{} || return", self.assignment(variable, names))));
            match &self.procedure.entries[index].act {
                Act::Do(action) => lines.extend(match &action.means {
                    Means::ByHand(text) => {
                        vec![format!("confirm {} || return", word(&format!("By hand: {text}."), names))]
                    }
                    _ => commands::lines(&[action.deed()], names)
                        .into_iter()
                        .map(|line| {
                            let line = if line.contains('\n') { format!("{{ {line}\n}}") } else { line };
                            if action.refusal.is_some() {
                                format!("! {line} || return")
                            } else {
                                format!("{line} || return")
                            }
                        })
                        .collect(),
                }),
                Act::Verify(check) => {
                    // Keep only the expected outputs that every round had, since the others were chance.
                    let mut inspections = verify::telling(check);
                    inspections.retain(|inspection| self.is_in_every_round(looped, &promise(inspection), promises));
                    if !inspections.is_empty() || check.timing != Timing::Now {
                        lines.extend(verification(check, &inspections, names));
                    }
                }
                Act::Note(text) if self.is_in_every_round(looped, text, notes) => lines.push(comment(text, names)),
                Act::Pause(time) => lines.push(format!("sleep {}", time.as_secs_f64().ceil())),
                _ => {}
            }
        }
        lines
    }

    pub(super) fn write_loop(&self, document: &mut Document, looped: &Loop<'a>) {
        let body = self.loop_body(looped, &self.names_in(looped, "NODE"));
        let helpers = HELPERS.iter().filter(|(call, _)| body.iter().any(|line| line.contains(call)));
        let mut lines: Vec<String> = helpers.map(|(_, definition)| (*definition).into()).collect();
        lines.extend(["each_node() {".into(), format!("  {}", each("NODE", &looped.list))]);
        lines.extend(body.iter().map(|line| format!("    {line}")));
        lines.extend(["  done", "}", r#"each_node && echo "All done." || echo "STOPPED at $NODE""#].map(String::from));
        let lead = format!(
            "**Run** this loop over `${}`. It stops at the first failure, and names the node. Go on only after `All done.`",
            looped.list
        );
        document.shell(lead, &lines);
    }
}
