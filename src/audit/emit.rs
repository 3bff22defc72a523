//! `--emit`: a scenario for each finding, which fails now and passes once the cause is gone.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
};

use super::Input;
use crate::{
    action::{Action, Role, cluster::apply, rhai::quoted},
    base::{
        Error, Result, files,
        text::{shorten, wrap},
    },
    cluster::manifest,
    spec::{ClusterSpec, Pool},
    trial::{Observation, judge},
};

/// A file without this comment belongs to the user, and is never replaced.
const MARK: &str = "Written by `kubedrill audit`, which replaces this file until you remove this line.";
const COPY: &str = "audited-input";
const COMMENT_WIDTH: usize = 110;

/// No line break in the text can end the comment.
fn comment(text: &str) -> String {
    let lines = wrap(&text.replace(char::is_control, " "), COMMENT_WIDTH - "// ".len());
    lines.iter().map(|line| format!("// {line}")).collect::<Vec<_>>().join("\n")
}

fn map(entries: &BTreeMap<String, String>) -> String {
    let entries = entries.iter().map(|(key, value)| format!("{}: {}", quoted(key), quoted(value)));
    format!("#{{ {} }}", entries.collect::<Vec<_>>().join(", "))
}

fn pool((name, pool): (&String, &Pool)) -> String {
    let list =
        |items: Vec<String>| format!("[{}]", items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(", "));
    let mut resources = pool.capacity.clone();
    resources.retain(|resource, amount| Pool::of(1).capacity.get(resource) != Some(amount));
    let parts = [
        Some(format!("count: {}", pool.count)),
        (!pool.zones.is_empty()).then(|| format!("zones: {}", list(pool.zones.clone()))),
        (!pool.labels.is_empty()).then(|| format!("labels: {}", map(&pool.labels))),
        (!pool.taints.is_empty())
            .then(|| format!("taints: {}", list(pool.taints.iter().map(ToString::to_string).collect()))),
        (!resources.is_empty()).then(|| format!("resources: {}", map(&resources))),
    ];
    format!("        {}: #{{ {} }},\n", quoted(name), parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// `path` as a script in `folder` must write it.
fn seen_from(folder: &Path, path: &Path) -> Result<String> {
    let whole = |path: &Path| path.canonicalize().map_err(|error| files::unreadable(path, &error));
    let (folder, path) = (whole(folder)?, whole(path)?);
    let shared = folder.components().zip(path.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
    let text = relative
        .to_str()
        .ok_or_else(|| Error::usage(format!("a script cannot name {}: it is not UTF-8", path.display())))?;
    Ok(quoted(if text.is_empty() { "." } else { text }))
}

/// `STEM.EXTENSION`, or the first `STEM-N.EXTENSION` that is neither a user's file nor in `taken`.
fn free_path(folder: &Path, stem: &str, extension: &str, taken: &[PathBuf]) -> PathBuf {
    let is_free = |path: &PathBuf| {
        let is_ours = || fs::read_to_string(path).is_ok_and(|text| text.contains(MARK));
        !taken.contains(path) && (path.symlink_metadata().is_err() || is_ours())
    };
    let name =
        |number| if number == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{number}.{extension}") };
    (1..).map(|number| folder.join(name(number))).find(is_free).unwrap_or_default()
}

/// Keeps an input that cannot be read again. Simulated pods need no Secrets, so none is kept.
fn copy(folder: &Path, input: &Input) -> Result<PathBuf> {
    if let Some(capture) = &input.capture {
        let path = folder.join(COPY).with_extension("json");
        return capture.write(&path).map(|()| path);
    }
    let path = free_path(folder, COPY, "yaml", &[]);
    let kept = input.manifests.iter().filter(|manifest| manifest.kind() != "Secret");
    let documents: String =
        kept.map(|manifest| format!("---\n{}\n", manifest::to_text(&manifest.object).trim_end_matches('\n'))).collect();
    files::write_whole(&path, &format!("# {MARK}\n# It is what was applied, less any Secrets.\n{documents}"))
        .map(|()| path)
}

/// The lines that build the audited cluster. They leave the handles of the manifests in `applied`.
fn setting(folder: &Path, input: &Input, cluster: &ClusterSpec) -> Result<String> {
    let (paths, about) = match &input.paths[..] {
        [] => (
            vec![copy(folder, input)?],
            "// This is a copy of the audit's input: fix it there, or name your own file here.\n",
        ),
        paths => (paths.to_vec(), ""),
    };
    let paths = paths.iter().map(|path| seen_from(folder, path)).collect::<Result<Vec<_>>>()?;
    if input.capture.is_some() {
        return Ok(format!("{about}cluster(#{{ capture: {} }});\n", paths.concat()));
    }
    let pools: String = cluster.pools.iter().map(pool).collect();
    let mut stubs: String = input
        .stubs
        .iter()
        .map(|object| format!("{};\n", Action::new(&apply::ACTION, Role::Cluster).with(object.clone()).rhai()))
        .collect();
    if !stubs.is_empty() {
        stubs.insert_str(0, "// What the manifests expect to find.\n");
    }
    let applies = paths.iter().map(|path| format!("apply({path})")).collect::<Vec<_>>().join(" + ");
    Ok(format!("cluster(#{{\n    pools: #{{\n{pools}    }},\n}});\n{stubs}{about}let applied = {applies};\n"))
}

fn script(observation: &Observation, setting: &str, is_capture: bool) -> String {
    let finding = &observation.finding;
    let (claim, checks) = judge::check(observation, is_capture);
    let luck = finding.depends_on_placement.then_some("It may pass by luck: run it with --repeat 5.");
    let about =
        [format!("Found: {}.", finding.effect), format!("Cause: {}", finding.cause), format!("Fix: {}", finding.fix)];
    let about: Vec<String> = about.iter().map(|text| comment(text)).chain(luck.map(comment)).collect();
    let title = format!("{} {claim}", finding.object).replace(char::is_control, " ");
    format!(
        "//! {title}\n//! tags: audit, {}\n\n// {MARK}\n//\n{}\n\n{setting}\n{checks}",
        finding.kind,
        about.join("\n")
    )
}

/// Gives each finding that is not accepted the path of its script.
pub fn write(folder: &Path, input: &Input, cluster: &ClusterSpec, found: &mut [Observation]) -> Result<()> {
    let mut open: Vec<&mut Observation> =
        found.iter_mut().filter(|observation| observation.finding.accepted.is_none()).collect();
    if open.is_empty() {
        return Ok(());
    }
    let (setting, mut taken) = (setting(folder, input, cluster)?, vec![]);
    // In an order that no measurement changes, so that a cause keeps its file from run to run.
    open.sort_by(|a, b| a.key.cmp(&b.key));
    for observation in open {
        let stem = format!("{}-{}", observation.finding.kind, shorten(&observation.finding.object, 200));
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let path = free_path(folder, &stem, "rhai", &taken);
        files::write_whole(&path, &script(observation, &setting, input.capture.is_some()))?;
        observation.finding.script = Some(path.display().to_string());
        taken.push(path);
    }
    Ok(())
}
