//! One scenario's runbook.

use super::{
    PAGE_MARK, commands,
    markdown::{self, Document, opening},
    names::{NAMESPACE, Names, is_made_up},
    steps::{self, Step},
    waits::Waits,
};
use crate::model::{
    duration,
    procedure::{Act, Action, Check, Entry, Means, Procedure, Setting, Timing, Variable},
    text::{count, shell_line},
};

pub(super) struct Page<'a> {
    pub procedure: &'a Procedure,
    pub names: Names<'a>,
    pub steps: Vec<Step>,
}

fn action(entry: &Entry) -> Option<&Action> {
    if let Act::Do(action) = &entry.act { Some(action) } else { None }
}

/// `3 workers`, or each pool with what sets it apart.
fn nodes(setting: &Setting) -> String {
    let pools = setting.spec.pools.iter().map(|(name, pool)| {
        let mut traits: Vec<String> =
            pool.labels.iter().map(|(key, value)| format!("labelled {key}={value}")).collect();
        traits.extend(pool.taints.iter().map(|taint| format!("tainted {taint}")));
        traits.extend((!pool.zones.is_empty()).then(|| format!("in the zones {}", pool.zones.join(" and "))));
        let noun = if name == "worker" { name.clone() } else { format!("{name} node") };
        [count(pool.count, &noun), traits.join(", ")].join(" ").trim_end().to_owned()
    });
    if setting.spec.pools.is_empty() {
        "the nodes that the cluster had".into()
    } else {
        pools.collect::<Vec<_>>().join("; ")
    }
}

pub fn write(procedure: &Procedure, title: &str, committed: &str) -> String {
    let start = procedure.fixture
        + procedure.entries[procedure.fixture..].iter().take_while(|entry| steps::is_remark(entry)).count();
    let page = Page { procedure, names: Names::of(procedure), steps: steps::divide(procedure, start) };
    let mut document = Document::default();
    document.add(format!("{PAGE_MARK}\n# {}", markdown::escape(title)));
    procedure.purpose.iter().for_each(|paragraph| document.add(opening(&markdown::escape(paragraph))));
    page.write_facts(&mut document);
    page.write_variables(&mut document);
    page.write_before(&mut document);
    page.write_preamble(&mut document, start);
    page.write_steps(&mut document, &mut Waits::of(committed));
    page.write_rollback(&mut document);
    page.write_after(&mut document);
    let (mut teardown, undone) = (Document::default(), page.undoing(true));
    let deeds: Vec<_> = undone.iter().filter(|own| own.done_by.is_none()).map(|own| (&own.means, None)).collect();
    commands::write(&mut teardown, "Never on a real cluster: this deletes the workloads.", &deeds, &page.names);
    document.aside("After practice: delete what you created", teardown);
    document.text()
}

impl Page<'_> {
    /// Those of the steps, not of the fixture.
    pub(super) fn actions(&self) -> impl Iterator<Item = &Action> {
        self.procedure.entries[self.procedure.fixture..].iter().filter_map(action)
    }

    fn write_facts(&self, document: &mut Document) {
        let Procedure { setting, source, entries, .. } = self.procedure;
        let (major, minor) = (setting.version.major, setting.version.minor);
        let simulated = if setting.real_pods {
            ""
        } else {
            " The nodes were simulated, so real pods may start and stop more slowly."
        };
        let mut facts = vec![format!(
            "**Rehearsed on** Kubernetes {major}.{minor}, with {}.{simulated}",
            markdown::escape(&nodes(setting))
        )];
        let timings =
            [("node grace period", setting.spec.node_grace), ("default toleration", setting.spec.default_toleration)];
        let timings =
            timings.iter().filter_map(|(what, time)| Some(format!("a {what} of {}", duration::format((*time)?))));
        let assumptions = entries
            .iter()
            .filter_map(|entry| if let Act::Assume(text) = &entry.act { Some(text.clone()) } else { None });
        facts.extend(timings.chain(assumptions).map(|text| format!("**Assumes** {}.", markdown::escape(&text))));
        facts.push(format!("**Scenario**: {}. Other paths start from the same folder.", markdown::code(source)));
        let steps = count(self.steps.len(), "step");
        facts.push(format!(
            "**{steps}**, to be run in one shell. If a verification fails, stop and [roll back](#roll-back)."
        ));
        document.list("-", facts);
    }

    pub(super) fn write_choices(&self, document: &mut Document, lead: &str, variables: &[&Variable]) {
        if variables.is_empty() {
            return;
        }
        document.add(lead);
        document.list("-", variables.iter().map(|own| format!("`{}`: {}", own.name, self.names.prose(&own.meaning))));
        let assign = |variable: &&Variable| match &variable.pick {
            Some(pick) => format!("{}=$({})", variable.name, self.names.shell(pick)),
            None => format!("{}={}", variable.name, shell_line(&[&variable.value])),
        };
        let shown: Vec<String> = variables.iter().map(|own| format!("{0}=${0}", own.name)).collect();
        let lines: Vec<String> =
            variables.iter().map(assign).chain([format!("echo \"{}\"", shown.join(" "))]).collect();
        document.block("sh", &lines);
    }

    fn write_variables(&self, document: &mut Document) {
        let Procedure { setting, variables, entries, fixture, .. } = self.procedure;
        document.add("## Variables");
        let namespace = if is_made_up(&setting.namespace) { "default" } else { &setting.namespace };
        document
            .shell("Put in the namespace of your workloads.", &[format!("{NAMESPACE}={}", shell_line(&[namespace]))]);
        let setup = entries[..*fixture].iter().flat_map(|entry| match &entry.act {
            Act::Do(action) if action.refusal.is_none() => vec![(action.means.clone(), action.target.as_ref())],
            Act::Verify(Check { timing: Timing::Blocking, probes, .. }) => {
                let steady = probes.iter().filter(|probe| !self.names.varies(&probe.command));
                steady.map(|probe| (Means::Command(probe.command.clone()), None)).collect()
            }
            _ => vec![],
        });
        let setup: Vec<_> = setup.collect();
        let (mut practice, deeds) = (Document::default(), setup.iter().map(|(means, target)| (means, *target)));
        let lead = "The steps start from these objects. Where yours have other names, change the commands to match.";
        commands::write(&mut practice, lead, &deeds.collect::<Vec<_>>(), &self.names);
        document.aside("To practise on an empty cluster: create the workloads first", practice);
        let (early, late): (Vec<&Variable>, Vec<&Variable>) =
            variables.iter().partition(|variable| variable.moment == 0);
        self.write_choices(
            document,
            "These commands choose as the rehearsal did. Where you know the name, put that in.",
            &early,
        );
        if !late.is_empty() {
            let names: Vec<String> = late.iter().map(|variable| format!("`{}`", variable.name)).collect();
            document.add(format!("Chosen later, in the step that needs it: {}.", names.join(", ")));
        }
    }

    /// The notes and invariants that come before the first step.
    fn write_preamble(&self, document: &mut Document, end: usize) {
        let mut section = Document::default();
        for (index, entry) in self.procedure.entries[..end].iter().enumerate() {
            match &entry.act {
                Act::Note(text) => section.add(opening(&self.names.prose(text))),
                Act::Verify(check @ Check { timing: Timing::Always(name), .. }) => {
                    self.write_guard(&mut section, index, name, check)
                }
                _ => {}
            }
        }
        if !section.is_empty() {
            document.add("## Throughout");
            document.append(section);
        }
    }
}
