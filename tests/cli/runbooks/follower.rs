//! Turns a runbook into a scenario that does only what the page says, with the real kubectl.

const READER: &str = include_str!("reader.rhai");

/// A paragraph or heading, with the blocks that follow it.
#[derive(Default)]
struct Part {
    text: String,
    shell: Option<String>,
    output: String,
}

fn parts(page: &str) -> Vec<Part> {
    let (mut parts, mut lines) = (Vec::<Part>::new(), page.lines().filter(|line| !line.starts_with("  - ")));
    while let Some(line) = lines.next() {
        let language = line.trim_start_matches('`');
        let fence = &line[..line.len() - language.len()];
        if fence.len() < 3 {
            parts.extend((!line.is_empty()).then(|| Part { text: line.into(), ..Part::default() }));
            continue;
        }
        let block = lines.by_ref().take_while(|line| *line != fence).collect::<Vec<_>>().join("\n");
        match parts.last_mut().unwrap() {
            last if language == "text" => last.output = block,
            last if last.shell.is_none() => last.shell = Some(block),
            _ => parts.push(Part { shell: Some(block), ..Part::default() }),
        }
    }
    parts
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn seconds(text: &str) -> f64 {
    let (number, unit) = text.split_at(text.len() - 1);
    number.parse::<f64>().unwrap() * if unit == "m" { 60.0 } else { 1.0 }
}

fn literal(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

fn verification(part: &Part, block: &str) -> String {
    let promise = part.text.rsplit_once(" print").unwrap_or_else(|| panic!("no promise in {:?}", part.text)).1;
    let quoted = || between(promise, "`", "`").unwrap();
    let (how, expected) = match promise.split_once(' ').unwrap().1 {
        "nothing." => ("exactly", ""),
        words if words.starts_with('`') => ("exactly", quoted()),
        words if words.starts_with("the lines below") => ("exactly", &*part.output),
        words if words.starts_with("a line with") => ("with", quoted()),
        words => ("at least", between(words, "a number that is at least ", ".").unwrap()),
    };
    let (call, time) = match (between(&part.text, ". For ", " "), between(&part.text, ". Within ", " ")) {
        (Some(period), _) => ("throughout", seconds(period)),
        (_, Some(limit)) => ("within", seconds(limit)),
        _ => ("within", 0.0),
    };
    format!("{call}({time:?}, {block}, {how:?}, {});", literal(expected))
}

/// The script for one part.
fn obey(part: &Part) -> String {
    let (text, block) = (&part.text, part.shell.as_deref().map(literal));
    let node = || format!("named({:?})", between(text, "`$", "`").unwrap());
    match block {
        None if text.contains("**By hand**") && text.contains(": cut ") => format!("{}.partition();", node()),
        None if text.contains("**By hand**") && text.contains(": reconnect ") => format!("{}.heal();", node()),
        None if text.contains("**By hand**") || text.starts_with("**Wait**") => panic!("cannot follow {text:?}"),
        None => String::new(),
        Some(block) if block == "\"NAMESPACE=default\"" => "run(`NAMESPACE=${namespace().name}`);".into(),
        Some(block) if text.starts_with("**Verify**") => verification(part, &block),
        Some(block) if text.contains("`All done.`") => format!(r#"assert_contains(run({block}), "All done.");"#),
        Some(block) if text.contains("It is meant to fail") => format!("assert(shell({block}).code != 0);"),
        Some(block) if text.starts_with("**Compare**") => {
            format!("snapshot({:?}); run({block});", between(text, "`", "`").unwrap())
        }
        Some(block) => format!("run({block});"),
    }
}

/// How to follow one page.
#[derive(Default)]
pub struct Plan<'a> {
    /// The scenario's own calls for what the page says that it was rehearsed on.
    pub cluster: &'a str,
    /// Each node variable, and the class that the scenario's snapshots put it in.
    pub classes: &'a [(&'a str, &'a str)],
    /// Checks for after the last step.
    pub at_the_end: &'a str,
    /// In a second go, the step to give up in, after its first change.
    pub give_up_in: Option<usize>,
}

impl Plan<'_> {
    /// Follows every step, comparing with the scenario's snapshots, and then the rollback, comparing with the start.
    pub fn script(&self, page: &str) -> String {
        let parts = parts(page);
        let sections: Vec<&[Part]> = parts.chunk_by(|_, next| !next.text.starts_with("## ")).collect();
        let titled = |title: &'static str| sections.iter().filter(move |section| section[0].text.starts_with(title));
        let all = |title| titled(title).flat_map(|section| section.iter().map(obey)).collect::<Vec<_>>();
        let steps: Vec<&&[Part]> = titled("## Step ").collect();
        let (after, practice): (Vec<&Part>, Vec<&Part>) =
            titled("## Afterwards").flat_map(|section| *section).partition(|part| part.text.starts_with("- [ ]"));

        let roll_back = |stopped_in: usize| {
            let (mut script, mut applies) = (vec![], false);
            for part in titled("## Roll back").flat_map(|section| *section) {
                if let Some(condition) = part.text.strip_prefix("### If you began step ") {
                    let numbers: Vec<usize> = condition.split(' ').filter_map(|word| word.parse().ok()).collect();
                    let is_unfinished =
                        !condition.contains("did not finish") || numbers[numbers.len() - 1] >= stopped_in;
                    applies = numbers[0] <= stopped_in && is_unfinished;
                }
                script.extend(applies.then(|| obey(part).replacen("run(", "undo(", 1)));
            }
            script.push(r#"eventually("1m", || changes_since(start) == []);"#.into());

            script
        };

        let mut script = [vec![READER.into(), self.cluster.into()], all("## Variables")].concat();
        script.extend(self.classes.iter().map(|(variable, class)| format!("named({variable:?}).alias({class:?});")));
        script.push(r#"resources("Secret"); let start = checkpoint();"#.into());
        script.extend(["## Before you start", "## Throughout", "## Step "].map(all).concat());
        script.push(self.at_the_end.into());
        script.extend(roll_back(usize::MAX));
        script.extend(after.into_iter().map(obey));
        if let Some(last) = self.give_up_in {
            let is_change = |part: &&Part| part.text.starts_with("**Run**") || part.text.starts_with("**By hand**");
            let earlier = steps[..last - 1].iter().flat_map(|step| step.iter().filter(is_change));
            script.extend(earlier.map(obey));
            let first = obey(steps[last - 1].iter().find(is_change).unwrap());
            // A loop is made to fail after its first command.
            script.push(
                first.replacen(r" || return\n", r" && return 1\n", 1).replace(r#", "All done.")"#, r#", "STOPPED")"#),
            );
            script.push(r#"eventually("2m", || changes_since(start) != []);"#.into());
            script.extend(roll_back(last));
        }
        script.extend(practice.into_iter().map(obey));
        script.push(r#"eventually("1m", || resources("Deployment") == [] && resources("Service") == []);"#.into());
        script.join("\n")
    }
}
