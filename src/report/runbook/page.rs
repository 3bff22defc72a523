//! One scenario's runbook.

use super::{
    PAGE_MARK, Runbook,
    attachments::{self, Attachments},
    commands,
    loops::{self, Loop},
    markdown::{self, Document, opening},
    names::{NAMESPACE, Names, is_made_up},
    steps::{self, Step},
    waits::Waits,
};
use crate::{
    base::{
        Order, duration,
        text::{count, shell_line},
    },
    event::procedure::{
        Act, Check, Entry, Instruction, Means, Pick, Procedure, Setting, Timing, Variable, WORKERS, name_runs,
    },
    k8s::metadata::CONTROL_PLANE_LABELS,
};

pub(super) struct Page<'a> {
    pub procedure: &'a Procedure,
    pub names: Names<'a>,
    pub steps: Vec<Step>,
    pub loops: Vec<Loop<'a>>,
}

/// Whether `text` has the shell variable `name`.
fn uses(text: &str, name: &str) -> bool {
    let is_whole = |(at, found): (usize, &str)| {
        text[..at].trim_end_matches('{').ends_with('$')
            && !text[at + found.len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
    };
    text.match_indices(name).any(is_whole)
}

fn action(entry: &Entry) -> Option<&Instruction> {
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

pub fn write(procedure: &Procedure, title: &str, committed: &str) -> Runbook {
    let start = procedure.fixture
        + procedure.entries[procedure.fixture..].iter().take_while(|entry| steps::is_remark(entry)).count();
    let attachments = Attachments::in_folder(procedure.files_folder().rsplit('/').next().unwrap_or_default().into());
    let (mut names, loops) = (Names::of(procedure), loops::find(procedure, start));
    names.attachments = Some(&attachments);
    let page = Page { procedure, names, steps: steps::divide(procedure, start, &loops), loops };
    // Render the later sections first, since they decide which variables are needed.
    let (practice, mut rest) = (page.practice(), Document::default());
    page.write_before(&mut rest);
    page.write_preamble(&mut rest, start);
    page.write_steps(&mut rest, &mut Waits::of(committed));
    page.write_rollback(&mut rest);
    page.write_after(&mut rest);
    let (mut teardown, undone) = (Document::default(), page.undoing(true));
    let deeds: Vec<_> = undone.iter().filter(|step| step.done_by.is_none()).map(|step| (&step.means, None)).collect();
    commands::write(&mut teardown, "Never on a real cluster: this deletes the workloads.", &deeds, &page.names);
    rest.aside("After practice: delete what you created", teardown);

    let mut document = Document::default();
    document.add(format!("{PAGE_MARK}\n# {}", markdown::escape(title)));
    procedure.purpose.iter().for_each(|paragraph| document.add(opening(&markdown::escape(paragraph))));
    page.write_facts(&mut document);
    page.write_variables(&mut document, practice, &rest.text());
    document.append(rest);
    Runbook { page: super::names::number_gaps(&document.text()), files: attachments.files() }
}

impl<'a> Page<'a> {
    pub(super) fn loop_at(&self, entry: usize) -> Option<&Loop<'a>> {
        self.loops.iter().find(|looped| looped.entries().contains(&entry))
    }

    /// The actions of the steps, without the set-up. For a loop, only those of its first round.
    pub(super) fn actions(&self) -> impl Iterator<Item = (&'a Instruction, Option<&Loop<'a>>)> {
        let entries = self.procedure.entries.iter().enumerate().skip(self.procedure.fixture);
        entries.filter_map(|(index, entry)| {
            let (action, looped) = (action(entry).filter(|action| !action.is_setup)?, self.loop_at(index));
            looped.is_none_or(|looped| looped.rounds[0].entries.contains(&index)).then_some((action, looped))
        })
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

    pub(super) fn assignment(&self, variable: &Variable, names: &Names) -> String {
        let name = &variable.name;
        match &variable.pick {
            // The practice set-up may have set this variable already.
            Pick::Command(pick) if variable.is_staged => format!("{name}=${{{name}:-$({})}}", names.shell(pick)),
            Pick::Command(pick) => format!("{name}=$({})", names.shell(pick)),
            Pick::Given => format!("{name}={}", shell_line(&[&variable.value])),
            Pick::ByHand => format!("{name}=${{{name}:?set this yourself first}}"),
        }
    }

    /// Each choice is a name, its meaning and its assignment.
    fn write_assignments(&self, document: &mut Document, lead: &str, choices: Vec<[String; 3]>) {
        if choices.is_empty() {
            return;
        }
        document.add(lead);
        document.list("-", choices.iter().map(|[name, meaning, _]| format!("`{name}`: {}", self.names.prose(meaning))));
        let shown: Vec<String> = choices.iter().map(|[name, ..]| format!("{name}=${name}")).collect();
        let lines = choices.into_iter().map(|[.., line]| line).chain([format!("echo \"{}\"", shown.join(" "))]);
        document.block("sh", &lines.collect::<Vec<_>>());
    }

    fn choice(&self, variable: &Variable) -> [String; 3] {
        [variable.name.clone(), variable.meaning.clone(), self.assignment(variable, &self.names)]
    }

    pub(super) fn write_choices(&self, document: &mut Document, lead: &str, variables: &[&Variable]) {
        self.write_assignments(document, lead, variables.iter().map(|variable| self.choice(variable)).collect());
    }

    fn list_choice(&self, looped: &Loop) -> [String; 3] {
        let name = &looped.list;
        if let Some(list) = looped.whole_list() {
            return [name.clone(), list.meaning.clone(), format!("{name}=$({})", self.names.shell(&list.command))];
        }
        let nodes: Vec<String> = looped.rounds.iter().map(|round| format!("${}", round.node.name)).collect();
        [name.clone(), "the nodes to go through, in this order".into(), format!("{name}=\"{}\"", nodes.join(" "))]
    }

    /// The set-up, with each node or pod chosen just before it is needed.
    fn practice(&self) -> Document {
        let Procedure { variables, entries, fixture, .. } = self.procedure;
        let setup = entries[..*fixture].iter().flat_map(|entry| match &entry.act {
            Act::Do(action) if action.refusal.is_none() => vec![(action.means.clone(), action.target.as_ref())],
            Act::Verify(Check { timing: Timing::Blocking, inspections, .. }) => {
                let steady = inspections.iter().filter(|inspection| !self.names.varies(&inspection.command));
                steady.map(|inspection| (Means::Command(inspection.command.clone()), None)).collect()
            }
            _ => vec![],
        });
        let setup: Vec<_> = setup.collect();
        let deeds: Vec<commands::Deed> = setup.iter().map(|(means, target)| (means, *target)).collect();
        let (mut practice, mut unset, mut from) =
            (Document::default(), Vec::from_iter(variables.iter().filter(|variable| variable.is_staged)), 0);
        let mut lead =
            "The steps start from these objects. Where yours have other names, change the commands to match.";
        for (index, (means, _)) in deeds.iter().enumerate() {
            let text = loops::text_of(means);
            let Some(last) = unset.iter().rposition(|variable| name_runs(&text).any(|run| run == variable.value))
            else {
                continue;
            };
            commands::write(&mut practice, lead, &deeds[from..index], &self.names);
            lead = if index > from { "" } else { lead };
            self.write_choices(&mut practice, "Choose:", &unset.drain(..=last).collect::<Vec<_>>());
            from = index;
        }
        commands::write(&mut practice, lead, &deeds[from..], &self.names);
        practice
    }

    /// `rest` is the page from the next section on.
    fn write_variables(&self, document: &mut Document, practice: Document, rest: &str) {
        let Procedure { setting, variables, .. } = self.procedure;
        let mut lists: Vec<[String; 3]> = self.loops.iter().map(|looped| self.list_choice(looped)).collect();
        lists.order();
        lists.dedup_by(|a, b| a[0] == b[0]);
        let mut needed = [rest.to_owned(), practice.text()]
            .into_iter()
            .chain(lists.iter().map(|[.., line]| line.clone()))
            .collect::<String>();
        let is_looped = |variable: &Variable| {
            self.loops.iter().flat_map(|looped| &looped.rounds).any(|round| round.node.value == variable.value)
        };
        let mut early = vec![];
        for variable in variables.iter().rev().filter(|variable| variable.moment == 0) {
            if !is_looped(variable) || uses(&needed, &variable.name) {
                early.insert(0, self.choice(variable));
                needed += &format!("\n{}", early[0][2]);
            }
        }

        document.add("## Variables");
        let namespace = if is_made_up(&setting.namespace) { "default" } else { &setting.namespace };
        document
            .shell("Put in the namespace of your workloads.", &[format!("{NAMESPACE}={}", shell_line(&[namespace]))]);
        if uses(&needed, attachments::FOLDER) {
            let lead = "Put in the folder of this page. The longer manifests are in files beside it.";
            document.shell(lead, &[format!("{}=.", attachments::FOLDER)]);
        }
        if uses(&needed, WORKERS) {
            let selector =
                CONTROL_PLANE_LABELS[..4].iter().map(|role| format!("!{role}")).collect::<Vec<_>>().join(",");
            document.shell("A worker is a node without a control-plane role.", &[format!("{WORKERS}='{selector}'")]);
        }
        document.aside("To practise on an empty cluster: create the workloads first", practice);
        let lead = "These commands choose as the rehearsal did. Where you know the name, put that in.";
        self.write_assignments(document, lead, [early, lists].concat());
        let late = variables.iter().filter(|variable| variable.moment > 0 && self.loop_at(variable.moment).is_none());
        let late: Vec<String> = late.map(|variable| format!("`{}`", variable.name)).collect();
        if !late.is_empty() {
            document.add(format!("Chosen later, in the step that needs it: {}.", late.join(", ")));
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
