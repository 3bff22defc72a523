//! `--emit`: a scenario for each finding, which fails now and passes once the cause is gone.

use std::{
    collections::BTreeMap,
    fs,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use serde_json::{Value, json};

use super::{Input, Setup, input::Source};
use crate::{
    action::{
        Action, Definition, Role,
        cluster::{apply, helm},
        controllers::{autoscaler, controller},
        rhai::quoted,
    },
    base::{
        Error, Order, Result, duration, files,
        text::{shorten, wrap},
    },
    cluster::manifest,
    k8s::{Json, taint::Taint, timers::NEW_NODE_PERIOD},
    spec::{DEFAULT_BOOT, Pool, controller::ControllerSpec},
    trial::Observation,
};

const COPY: &str = "audited-input";
const COMMENT_WIDTH: usize = 110;

/// What a scenario proves, and its statements after those that build the cluster.
pub type Claim = (String, String);

/// A file without this comment belongs to the user, or to the other command, and is never replaced.
fn mark(command: &str) -> String {
    format!("Written by `kubedrill {command}`, which replaces this file until you remove this line.")
}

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
    let taints = |taints: &[Taint]| list(taints.iter().map(ToString::to_string).collect());
    let told = pool.autoscaling.as_ref().filter(|told| (&told.labels, &told.taints) != (&pool.labels, &pool.taints));
    let parts = [
        Some(format!("count: {}", pool.count)),
        // The audit has let the autoscaler remove no node.
        pool.autoscaling.as_ref().map(|bounds| format!("min: {}, max: {}", pool.count, bounds.max)),
        (pool.boot != DEFAULT_BOOT).then(|| format!("boot: {}", pool.boot.as_secs_f64())),
        told.map(|told| format!("template: #{{ labels: {}, taints: {} }}", map(&told.labels), taints(&told.taints))),
        (!pool.zones.is_empty()).then(|| format!("zones: {}", list(pool.zones.clone()))),
        (!pool.labels.is_empty()).then(|| format!("labels: {}", map(&pool.labels))),
        (!pool.taints.is_empty()).then(|| format!("taints: {}", taints(&pool.taints))),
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
    Ok(if text.is_empty() { "." } else { text }.into())
}

/// `STEM.EXTENSION`, or the first `STEM-N.EXTENSION` that is neither a user's file nor in `taken`.
fn free_path(folder: &Path, stem: &str, extension: &str, mark: &str, taken: &[PathBuf]) -> PathBuf {
    let is_free = |path: &PathBuf| {
        let is_ours = || fs::read_to_string(path).is_ok_and(|text| text.contains(mark));
        !taken.contains(path) && (path.symlink_metadata().is_err() || is_ours())
    };
    let name =
        |number| if number == 1 { format!("{stem}.{extension}") } else { format!("{stem}-{number}.{extension}") };
    (1..).map(|number| folder.join(name(number))).find(is_free).unwrap_or_default()
}

/// Keeps an input that cannot be read again. Simulated pods need no Secrets, so none is kept.
fn copy(folder: &Path, input: &Input, mark: &str) -> Result<PathBuf> {
    if let Some(capture) = &input.capture {
        let path = folder.join(COPY).with_extension("json");
        return capture.write(&path).map(|()| path);
    }
    let path = free_path(folder, COPY, "yaml", mark, &[]);
    let kept =
        (0..input.manifests.len()).map(|index| input.as_written(index)).filter(|manifest| manifest.kind() != "Secret");
    let documents: String =
        kept.map(|manifest| format!("---\n{}\n", manifest::to_text(&manifest.object).trim_end_matches('\n'))).collect();
    files::write_whole(&path, &format!("# {mark}\n# It is what was applied, less any Secrets.\n{documents}"))
        .map(|()| path)
}

/// The path and the value of one `--set`, with Helm's types. `None` if it uses Helm's own syntax for lists or escapes.
fn typed(pair: &str) -> Option<(String, Value)> {
    let (path, text) = pair.split_once('=').filter(|(_, text)| !text.contains([',', '{', '\\']))?;
    let number = text.parse::<i64>().ok().filter(|number| *number == 0 || !text.starts_with('0'));
    let value = match (&*text.to_lowercase(), number) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Value::Null,
        (_, Some(number)) => number.into(),
        _ => text.into(),
    };
    Some((path.into(), value))
}

/// The call that applies a source. `None` if no call would apply just what was audited.
fn call(folder: &Path, input: &Input, source: &Source) -> Result<Option<String>> {
    let path = seen_from(folder, source.path())?;
    let Source::Chart { release, .. } = source else {
        let function = if matches!(source, Source::Path(_)) { "apply" } else { "kustomize" };
        return Ok(Some(format!("{function}({})", quoted(&path))));
    };
    let Some(set) = input.charts.set.iter().map(|pair| typed(pair)).collect::<Option<Value>>() else { return Ok(None) };
    let values: Value = input.charts.values.iter().map(|file| seen_from(folder, file)).collect::<Result<_>>()?;
    let options = [
        Some(("release", json!(release))),
        input.joins_default.then(|| ("namespace", json!("default"))),
        (!values.items().is_empty()).then_some(("values", values)),
        (!input.charts.set.is_empty()).then_some(("set", set)),
    ];
    // Helm would take `charts/web` for a chart in a repository.
    let path = if path.starts_with('.') { path } else { format!("./{path}") };
    Ok(Some(
        Action::new(&helm::ACTION, Role::Cluster)
            .with(path.into())
            .with(options.into_iter().flatten().collect())
            .rhai(),
    ))
}

/// What the audit has changed in the manifests.
fn adjustments(input: &Input) -> String {
    let mut lines = String::new();
    if input.manifests.iter().any(|manifest| manifest.kind() == "CronJob") {
        lines += "for job in applied.filter(|it| it.kind == \"CronJob\") {\n    job.patch(#{ spec: #{ suspend: true } });\n}\n";
    }
    for object in input.scaled.keys().map(|index| &input.manifests[*index].object) {
        let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].text());
        let reference = quoted(format!("{namespace}/{name}").trim_start_matches('/'));
        let (kind, replicas) = (quoted(object["kind"].text()), &object["spec"]["replicas"]);
        lines += &*format!("resource({kind}, {reference}).scale({replicas}); // the minimum of its HPA\n");
    }
    lines
}

/// The statement that starts a controller or the autoscaler.
fn start(folder: &Path, definition: &Definition, spec: &ControllerSpec) -> Result<String> {
    let program = spec.program_path().map(|path| seen_from(folder, path.as_ref())).transpose()?;
    let program = program.map(|path| if path.starts_with("../") { path } else { format!("./{path}") });
    let working_dir = spec.working_dir.as_ref().map(|path| seen_from(folder, path.as_ref())).transpose()?;
    let spec = ControllerSpec { program: program.or(spec.program.clone()), working_dir, ..spec.clone() };
    Ok(Action::new(definition, Role::Cluster).with(json!(spec)).rhai() + ";\n")
}

/// The lines that build the audited cluster. They leave the handles of the manifests in `applied`.
fn preamble(folder: &Path, setup @ Setup { input, spec: cluster, .. }: &Setup, mark: &str) -> Result<String> {
    let calls = input.sources.iter().map(|source| call(folder, input, source)).collect::<Result<Option<Vec<_>>>>()?;
    let calls = calls.filter(|calls| !calls.is_empty());
    let (path, about) = match (&calls, input.sources.first()) {
        (Some(_), Some(source)) => (source.path().to_owned(), ""),
        _ => (
            copy(folder, input, mark)?,
            "// This is a copy of the audit's input: fix it there, or name your own file here.\n",
        ),
    };
    let path = quoted(&seen_from(folder, &path)?);
    let slow_start: String = setup.slow_start().iter().map(|action| action.rhai() + ";\n").collect();
    let controllers = setup.controllers.iter().map(|spec| start(folder, &controller::ACTION, spec));
    let controllers = controllers.collect::<Result<String>>()?;
    if input.capture.is_some() {
        return Ok(format!("{about}cluster(#{{ capture: {path} }});\n{slow_start}{controllers}"));
    }
    let autoscaler = setup.is_autoscaled().then(|| start(folder, &autoscaler::ACTION, &setup.autoscaler));
    let autoscaler = autoscaler.transpose()?.unwrap_or_default();
    let pools: String = cluster.pools.iter().map(pool).collect();
    let provider: String = cluster.provider.iter().map(|name| format!("    provider: \"{name}\",\n")).collect();
    let stubs = input.stubs.iter().chain(input.unknown_kinds.iter().filter(|_| calls.is_some()));
    let mut stubs: String = stubs
        .map(|object| format!("{};\n", Action::new(&apply::ACTION, Role::Cluster).with(object.clone()).rhai()))
        .collect();
    if !stubs.is_empty() {
        stubs.insert_str(0, "// What the manifests expect to find.\n");
    }
    let calls = calls.unwrap_or_else(|| vec![format!("apply({path})")]);
    let applies = format!("{};\n{}", calls.join(";\napplied += "), adjustments(input));
    let boot = cluster.autoscaled().map(|(name, _)| cluster.pools[name].boot).max().filter(|_| setup.is_autoscaled());
    let ageing = boot.map_or(String::new(), |boot| {
        let length = duration::format(boot + NEW_NODE_PERIOD + Duration::from_secs(60));
        format!("sleep(\"{length}\"); // the autoscaler would not replace a new node that fails\n")
    });
    Ok(format!(
        "cluster(#{{\n{provider}    pools: #{{\n{pools}    }},\n}});\n{autoscaler}{slow_start}{stubs}{about}let applied = {applies}{controllers}{ageing}"
    ))
}

fn script(observation: &Observation, (claim, checks): &Claim, preamble: &str, command: &str) -> String {
    let finding = &observation.finding;
    // The scenario of a story repeats it by itself.
    let luck = (finding.depends_on_placement && finding.story.is_none())
        .then_some("It may pass by luck: run it with --repeat 5.");
    let about =
        [format!("Found: {}.", finding.effect), format!("Cause: {}", finding.cause), format!("Fix: {}", finding.fix)];
    let about: Vec<String> = about.iter().map(|text| comment(text)).chain(luck.map(comment)).collect();
    let title = format!("{} {claim}", finding.object).replace(char::is_control, " ");
    format!(
        "//! {title}\n//! tags: {command}, {}\n\n// {}\n//\n{}\n\n{preamble}\n{checks}",
        finding.kind,
        mark(command),
        about.join("\n")
    )
}

/// Gives each finding that is not accepted the path of its script.
pub fn write(folder: &Path, setup: &Setup, command: &str, found: &mut [(Observation, Claim)]) -> Result<()> {
    let mut open: Vec<_> = found.iter_mut().filter(|(observation, _)| observation.finding.accepted.is_none()).collect();
    if open.is_empty() {
        return Ok(());
    }
    let mark = mark(command);
    let (preamble, mut taken) = (preamble(folder, setup, &mark)?, vec![]);
    // In an order that no measurement changes, so that a cause keeps its file from run to run.
    open.order_by(|(a, _), (b, _)| a.finding.cause_id.cmp(&b.finding.cause_id));
    for (observation, claim) in open {
        let stem = format!("{}-{}", observation.finding.kind, shorten(&observation.finding.object, 200));
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let path = free_path(folder, &stem, "rhai", &mark, &taken);
        files::write_whole(&path, &script(observation, claim, &preamble, command))?;
        observation.finding.script = Some(path.display().to_string());
        taken.push(path);
    }
    Ok(())
}
