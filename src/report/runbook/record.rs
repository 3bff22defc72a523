//! The change record of a rehearsal on an existing cluster: who did what to which object, and when.

use std::time::Duration;

use super::{
    Rehearsal, commands,
    markdown::{Document, code, escape},
    names::Names,
};
use crate::{
    base::{ErrorKind, duration},
    event::{
        Status,
        procedure::{Act, Check, Entry, MOST_ENTRIES, Output, Procedure, Timing},
    },
};

fn verified(check: &Check) -> String {
    let how = match &check.timing {
        Timing::Always(name) => return format!("From here on, required: {}", escape(name)),
        Timing::Within(limit) => format!("Verified within {}", duration::format(*limit)),
        Timing::Throughout(period) => format!("Verified for {}", duration::format(*period)),
        Timing::Now | Timing::Blocking => "Verified".into(),
    };
    let seen = check.inspections.iter().map(|inspection| match &inspection.output {
        Output::Lines(lines) if !lines.is_empty() => {
            format!("{}: {}", escape(&inspection.subject), code(&lines.join(" ")))
        }
        _ => escape(&inspection.subject),
    });
    let criterion = (!check.criterion.is_empty()).then(|| code(&check.criterion));
    format!("{how}: {}", criterion.into_iter().chain(seen).collect::<Vec<_>>().join("; "))
}

fn happening(entry: &Entry) -> Option<String> {
    Some(match &entry.act {
        Act::Step(title) => format!("**Step: {}**", escape(title.trim())),
        Act::Note(text) => escape(text),
        Act::Do(action) => {
            let lines = commands::lines(&[action.deed()], &Names::default());
            let command = lines.first().and_then(|line| line.lines().next()).map(|line| format!(": {}", code(line)));
            let result = if action.refusal.is_some() { "Failed or refused" } else { "Changed" };
            format!("{result}: {}{}", escape(&action.description), command.unwrap_or_default())
        }
        Act::Detail(description) => format!("Changed: {}", escape(description)),
        Act::Verify(check) => verified(check),
        Act::State { name, facts, .. } => format!("State {}: {}", code(name), escape(&facts.join(". "))),
        Act::StepEnd | Act::Pause(_) | Act::Assume(_) => return None,
    })
}

impl Rehearsal {
    /// The record's path in the folder of runbooks, and its text. Only an existing cluster needs one.
    pub fn change_record(&self) -> Option<(String, String)> {
        let procedure = self.procedure.as_deref().filter(|procedure| procedure.setting.is_shared)?;
        let setting = &procedure.setting;
        let time = |at: Duration, format: &str| (setting.started + at).strftime(format).to_string();
        let mut document = Document::default();
        document.add(format!("# Change record: {}", escape(&self.title)));
        let user = setting.user.as_deref().map_or("unknown: the API server would not say".into(), code);
        let facts = [
            ("Result", self.result()),
            ("User", user),
            ("Context", format!("{}, Kubernetes {}", code(&setting.context), setting.version)),
            ("Namespace", code(&setting.namespace)),
            ("Began", time(Duration::ZERO, "%F %T UTC")),
            ("Ended", time(self.ended, "%F %T UTC")),
            ("Scenario", code(&procedure.source)),
        ];
        document.list("-", facts.map(|(what, text)| format!("**{what}**: {text}")));
        document.list(
            "-",
            procedure.variables.iter().map(|variable| format!("`{}` was {}", variable.name, code(&variable.value))),
        );
        document.add("## What happened");
        let line = |entry: &Entry| Some(format!("{} {}", time(entry.at, "%T"), happening(entry)?));
        document.list("-", procedure.entries.iter().filter_map(line));
        if procedure.is_cut_short() {
            document.add(format!("The rest is missing: a record holds {MOST_ENTRIES} entries."));
        }
        self.write_ending(&mut document, procedure);
        let name = format!("records/{}-{}.md", procedure.stem(), time(Duration::ZERO, "%Y%m%dT%H%M%SZ"));
        Some((name, document.text()))
    }

    fn result(&self) -> String {
        let errors = &self.outcome.errors;
        let word = match self.outcome.status {
            _ if errors.iter().any(|error| error.kind == ErrorKind::Interrupted) => "interrupted",
            Status::Passed => "passed",
            Status::Failed => "failed",
            Status::Error => "ended in an error",
            Status::Skipped => "skipped",
        };
        errors.first().map_or(word.into(), |error| format!("{word}: {}", escape(&error.message)))
    }

    fn write_ending(&self, document: &mut Document, procedure: &Procedure) {
        document.add("## The rollback at the end");
        match self.outcome.errors.iter().find(|error| error.kind == ErrorKind::IncompleteRollback) {
            Some(error) => {
                document.add("**It is incomplete.** This remains:");
                document.list("-", error.details.iter().flat_map(|detail| &detail.lines).map(|line| escape(line)));
            }
            None => document.add("It is complete."),
        }
        if !procedure.rolled_back.is_empty() {
            document.add("These changes were undone, in this order:");
            document.list("-", procedure.rolled_back.iter().map(|change| escape(change)));
        }
        let lasting = procedure.entries.iter().filter_map(|entry| match &entry.act {
            Act::Do(action) => Some(format!("{}: {}", escape(&action.description), escape(action.lasting.as_ref()?))),
            _ => None,
        });
        let lasting: Vec<String> =
            lasting.chain(procedure.losses.iter().map(|loss| escape(&format!("Lost: {loss}")))).collect();
        if !lasting.is_empty() {
            document.add("## What cannot be undone");
            document.list("-", lasting);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        base::Error,
        event::{
            Event, Outcome,
            procedure::{Instruction, Means, Pick, Setting, Variable},
        },
        report::runbook::Rehearsals,
    };

    fn record(backend: &str, errors: Vec<Error>) -> Option<(String, String)> {
        let setting = Setting {
            version: Default::default(),
            spec: Default::default(),
            real_pods: true,
            namespace: "shop".into(),
            context: "staging".into(),
            is_shared: backend == "existing",
            user: Some("ada@example.com".into()),
            started: "2030-01-02T03:04:05Z".parse().unwrap(),
        };
        let drain = Instruction {
            lasting: Some("Pods are replaced.".into()),
            ..Instruction::new("drain node/ip-10".into(), Means::Command("kubectl drain ip-10".into()))
        };
        let acts = [
            (0, Act::Step("Drain <it>".into())),
            (1, Act::Do(drain.into())),
            (61, Act::Detail("evict pod/web-x7".into())),
        ];
        let node = Variable {
            name: "NODE_1".into(),
            value: "ip-10".into(),
            meaning: String::new(),
            pick: Pick::Given,
            moment: 0,
            is_staged: false,
            list: None,
        };
        let procedure = Arc::new(Procedure {
            source: "scenarios/drains/one.rhai".into(),
            purpose: vec![],
            setting,
            variables: vec![node],
            paraphrases: vec![],
            entries: acts.map(|(at, act)| Entry { at: Duration::from_secs(at), act }).into(),
            fixture: 0,
            reversals: vec![],
            health: vec![],
            rolled_back: vec!["cordon node/ip-10".into()],
            losses: vec!["shop/pod/db: the drain evicts it".into()],
        });
        let (path, title, kubernetes) = ("one.rhai".into(), "One *drain*".into(), String::new());
        let events = [
            Event::Started { path, title, tags: vec![], backend: backend.into(), kubernetes, seed: 1 },
            Event::Procedure(procedure),
            Event::Finished(Outcome::new(errors, Duration::ZERO, Duration::ZERO)),
        ];
        let mut rehearsals = Rehearsals::default();
        events.iter().find_map(|event| rehearsals.record(Duration::from_secs(120), event))?.change_record()
    }

    #[test]
    fn a_record_has_the_real_names_times_and_user() {
        let (name, text) = record("existing", vec![]).unwrap();
        assert_eq!(name, "records/drains/one-20300102T030405Z.md");
        for expected in [
            "# Change record: One \\*drain\\*",
            "**Result**: passed",
            "**User**: `ada@example.com`",
            "**Context**: `staging`",
            "**Ended**: 2030-01-02 03:06:05 UTC",
            "`NODE_1` was `ip-10`",
            "- 03:04:05 **Step: Drain \\<it\\>**",
            "- 03:04:06 Changed: drain node/ip-10: `kubectl drain ip-10`",
            "- 03:05:06 Changed: evict pod/web-x7",
            "It is complete.",
            "- cordon node/ip-10",
            "- Lost: shop/pod/db: the drain evicts it",
            "- drain node/ip-10: Pods are replaced.",
        ] {
            assert!(text.contains(expected), "no {expected:?} in:\n{text}");
        }
        assert!(record("local", vec![]).is_none());
    }

    #[test]
    fn a_failure_is_recorded_with_what_it_left() {
        let remains = vec!["node/ip-10 is not Ready".into()];
        let errors =
            vec![Error::assertion("web is down"), Error::new(ErrorKind::IncompleteRollback, "").detail("", remains)];
        let (_, text) = record("existing", errors).unwrap();
        assert!(text.contains("**It is incomplete.** This remains:\n\n- node/ip-10 is not Ready"), "{text}");
        assert!(text.contains("**Result**: ended in an error: web is down"), "{text}");
    }
}
