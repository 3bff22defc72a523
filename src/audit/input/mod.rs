//! What is audited: manifests, or a capture.

mod folders;
mod foreign;
mod render;
mod stubs;

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    base::{Error, Order, Result, files},
    cluster::manifest::{self, Manifest},
    k8s::{
        Json, Object, Target,
        kind::{DEPLOYMENT, HPA, POD},
        metadata::CAPTURED_CONTROLLER,
    },
    spec::{
        Provider,
        capture::{Capture, POD_OWNERS},
    },
    trial::{state::Subjects, wording::some_of},
};

pub use render::ChartOptions;

const STANDARD_INPUT: &str = "<stdin>";
const LARGEST_INPUT_MIB: u64 = 128;

/// Where manifests came from, so that a script can read them again.
pub enum Source {
    /// A file, or the files directly in a folder.
    Path(PathBuf),
    Chart {
        folder: PathBuf,
        release: String,
    },
    Kustomization(PathBuf),
}

impl Source {
    pub fn path(&self) -> &Path {
        match self {
            Self::Path(path) | Self::Chart { folder: path, .. } | Self::Kustomization(path) => path,
        }
    }
}

#[derive(Default)]
pub struct Input {
    pub capture: Option<Arc<Capture>>,
    pub manifests: Vec<Manifest>,
    /// What the manifests refer to and do not define.
    pub stubs: Vec<Value>,
    /// Definitions of the kinds that were left out. A script needs them to apply the sources as they are.
    pub unknown_kinds: Vec<Value>,
    /// Empty if a script needs a copy instead.
    pub sources: Vec<Source>,
    pub charts: ChartOptions,
    /// Whether the objects that name no namespace are in `default`.
    pub joins_default: bool,
    /// The manifests whose replicas were set to the minimum of their HPA, each with the `replicas` that it had.
    pub scaled: BTreeMap<usize, Value>,
    /// The workloads that `audit.quorum` names.
    pub quorum: Vec<String>,
    pub remarks: Vec<String>,
    /// The reason for each object or path.
    pub not_audited: BTreeMap<String, String>,
    /// Every file that a manifest or the capture came from.
    pub files: Vec<PathBuf>,
    /// By kind, the namespace as written, and name.
    written: HashMap<(String, String, String), usize>,
    needs_copy: bool,
    /// Whether something in the input would have pods made for it that are missing here.
    has_operators: bool,
    unknown_objects: Vec<Manifest>,
    /// YAML and JSON files that hold no manifests.
    other_files: Vec<String>,
}

fn namespace_of(manifest: &Manifest) -> &str {
    manifest.object["metadata"]["namespace"].text()
}

fn name_of(manifest: &Manifest) -> &str {
    manifest.object["metadata"]["name"].text()
}

fn key_of(manifest: &Manifest) -> (String, String, String) {
    (manifest.kind().into(), namespace_of(manifest).into(), name_of(manifest).into())
}

fn name_in_reports(manifest: &Manifest) -> String {
    let (kind, namespace, name) = key_of(manifest);
    format!("{namespace}/{}/{name}", kind.to_lowercase()).trim_start_matches('/').into()
}

fn is_workload(manifest: &Manifest) -> bool {
    pod_spec_pointer(manifest.kind()).is_some() && !foreign::is_foreign(manifest)
}

/// Whether an entry of `audit.quorum` names a workload, with or without its namespace and its kind.
pub fn is_named_by(pattern: &str, workload: &str) -> bool {
    [pattern.to_owned(), format!("*/{pattern}")].iter().any(|pattern| WildMatch::new(pattern).matches(workload))
}

/// Where in an object of this kind the spec of its pods is.
fn pod_spec_pointer(kind: &str) -> Option<&'static str> {
    let has_template = POD_OWNERS.into_iter().chain([&DEPLOYMENT]).any(|owner| owner.name == kind);
    (kind == POD.name).then_some("/spec").or(has_template.then_some("/spec/template/spec"))
}

/// kubedrill's own JSON, a capture or a report, has a format where a manifest has a kind.
fn is_ours(text: &str) -> bool {
    let Some(inside) = text.trim_start().strip_prefix('{') else { return false };
    inside.trim_start().starts_with("\"format\"")
        || serde_json::from_str::<Value>(text).is_ok_and(|all| all["format"].is_u64() && all["kind"].is_null())
}

impl Input {
    /// `-` is standard input.
    pub fn read(
        paths: &[PathBuf],
        is_recursive: bool,
        charts: ChartOptions,
        provider: Option<Provider>,
    ) -> Result<Self> {
        charts
            .values
            .iter()
            .try_for_each(|file| file.metadata().map(drop).map_err(|error| files::unreadable(file, &error)))?;
        let mut input = Self { charts, ..Self::default() };
        for path in paths {
            if path.is_dir() { input.add_folder(path, is_recursive) } else { input.add_file(path, paths.len() == 1) }?;
        }
        let has_values = !input.charts.values.is_empty() || !input.charts.set.is_empty();
        if has_values && !input.files.iter().any(|file| file.ends_with("Chart.yaml")) {
            return Err(Error::usage("--values and --helm-set are for a chart, and the input has none"));
        }
        input.files.extend(input.charts.values.clone());
        if input.capture.is_none() {
            input.prepare(provider);
        }
        if input.needs_copy {
            input.sources.clear();
        }
        Ok(input)
    }

    pub fn require_workload(&self) -> Result<()> {
        if self.capture.is_some() || self.manifests.iter().any(is_workload) {
            return Ok(());
        }
        let mut kinds: Vec<&str> = self.manifests.iter().chain(&self.unknown_objects).map(Manifest::kind).collect();
        kinds.order();
        kinds.dedup();
        let only = if kinds.is_empty() { String::new() } else { format!(", only {}", some_of(&kinds)) };
        Err(Error::usage(format!("nothing was audited: the input has no workload{only}"))
            .help("an audit needs a Deployment, StatefulSet, DaemonSet, ReplicaSet or Pod"))
    }

    fn add_file(&mut self, path: &Path, is_alone: bool) -> Result<()> {
        let (name, text) = if path != Path::new("-") {
            (path.display().to_string(), files::read_text(path, LARGEST_INPUT_MIB)?)
        } else if io::stdin().is_terminal() {
            return Err(Error::usage("`-` reads standard input, and nothing is piped in")
                .help("for example: helm template CHART | kubedrill audit -"));
        } else {
            (STANDARD_INPUT.into(), files::read_stream(io::stdin(), STANDARD_INPUT.as_ref(), LARGEST_INPUT_MIB)?)
        };
        self.needs_copy |= name == STANDARD_INPUT || !path.is_file() || path.starts_with("/dev/stdin");
        self.files.push(path.into());
        if !is_ours(&text) {
            self.add(Source::Path(path.into()), manifest::from_text(&name, &text)?);
            return Ok(());
        }
        let capture = Capture::parse(&name, &text)?;
        if !is_alone {
            return Err(Error::usage(format!("{name} is a capture, which is audited by itself")));
        }
        self.capture = Some(capture.into());
        self.sources.push(Source::Path(path.into()));
        Ok(())
    }

    fn add(&mut self, source: Source, manifests: Vec<Manifest>) {
        // A script applies one source after the other, so those that others may need go first.
        let is_needed = |manifest: &Manifest| {
            matches!(manifest.kind(), "Namespace" | "CustomResourceDefinition" | "ServiceAccount" | "PriorityClass")
        };
        if !manifests.is_empty() {
            self.sources.insert(if manifests.iter().any(is_needed) { 0 } else { self.sources.len() }, source);
        }
        self.manifests.extend(manifests);
    }

    fn leave_out(&mut self, object: impl Display, reason: &str) {
        self.not_audited.insert(object.to_string(), reason.into());
    }

    fn prepare(&mut self, provider: Option<Provider>) {
        let other_files = std::mem::take(&mut self.other_files);
        self.remark("not read, as they hold no Kubernetes objects", other_files);
        let is_for_later = |manifest: &mut Manifest| {
            manifest.object["metadata"]["annotations"]["helm.sh/hook"]
                .as_str()
                .is_some_and(|on| !on.contains("install"))
        };
        let hooks: Vec<Manifest> = self.manifests.extract_if(.., is_for_later).collect();
        self.needs_copy |= !hooks.iter().all(render::is_from_chart);
        self.remark(
            "left out, as `helm install` does not run these hooks",
            hooks.iter().map(name_in_reports).collect(),
        );
        self.set_foreign_objects_aside();
        self.written = self.manifests.iter().map(key_of).zip(0..).collect();
        // If any manifest names `default`, put those without a namespace there too, as kubectl would.
        let calls_default = |webhook: &Value| webhook["clientConfig"]["service"]["namespace"] == "default";
        self.joins_default = (self.manifests.iter()).any(|manifest| {
            namespace_of(manifest) == "default" || manifest.object["webhooks"].items().iter().any(calls_default)
        });
        let mut gated = vec![];
        for manifest in &mut self.manifests {
            let (kind, name) = (manifest.kind().to_owned(), name_in_reports(manifest));
            if self.joins_default && namespace_of(manifest).is_empty() {
                manifest.object["metadata"]["namespace"] = "default".into();
                self.needs_copy |= !render::is_from_chart(manifest)
                    && (is_workload(manifest) || matches!(&*kind, "Service" | "PodDisruptionBudget"));
            }
            let spec = pod_spec_pointer(&kind).and_then(|pointer| manifest.object.pointer_mut(pointer));
            if spec.and_then(|spec| spec.remove_key("readinessGates")).is_some_and(|gates| !gates.items().is_empty()) {
                gated.push(name);
            }
            // Suspend CronJobs, which would otherwise start Jobs over and over during hours of cluster time.
            if kind == "CronJob" && manifest.object["spec"].is_object() {
                manifest.object["spec"]["suspend"] = true.into();
            }
        }
        self.needs_copy |= !gated.is_empty();
        self.remark("readiness gates are taken to be open, as nothing here would open them", gated);
        self.scale_to_minimum();
        let assumed;
        (self.stubs, assumed) = stubs::for_manifests(&self.manifests, provider);
        // A script applies the unknown objects too, so it needs their namespaces.
        self.unknown_kinds.extend(stubs::namespaces(&self.unknown_objects, &self.stubs));
        self.remark("not in the input, and taken to exist", assumed);
    }

    /// An idle workload shrinks to its HPA's minimum, whatever its manifest says, and is then at its weakest.
    fn scale_to_minimum(&mut self) {
        let mut names = vec![];
        for autoscaler in
            self.manifests.iter().filter(|manifest| manifest.kind() == HPA.name).cloned().collect::<Vec<_>>()
        {
            let spec = &autoscaler.object["spec"];
            let [kind, name] = ["kind", "name"].map(|field| spec["scaleTargetRef"][field].text().to_owned());
            let wanted = (kind, namespace_of(&autoscaler).to_owned(), name);
            let is_target = |manifest: &Manifest| is_workload(manifest) && key_of(manifest) == wanted;
            let Some(index) = self.manifests.iter().rposition(is_target) else {
                let reason = format!("its target, the {} {}, is not among the workloads", wanted.0, wanted.2);
                self.leave_out(name_in_reports(&autoscaler), &reason);
                continue;
            };
            let (minimum, target) = (spec["minReplicas"].as_u64().unwrap_or(1).max(1), &mut self.manifests[index]);
            // Zero turns an HPA off, and any other value is for the API server to reject.
            let replicas = &target.object["spec"]["replicas"];
            if target.object["spec"].is_object() && (replicas.is_null() || replicas.as_u64() > Some(0)) {
                let written = std::mem::replace(&mut target.object["spec"]["replicas"], minimum.into());
                names.push(format!("{} ({minimum})", name_in_reports(target)));
                self.scaled.entry(index).or_insert(written);
            }
        }
        self.remark("tried with the fewest replicas that their HPAs allow", names);
    }

    /// A manifest with the `replicas` that the user gave it.
    pub(super) fn as_written(&self, index: usize) -> Manifest {
        let mut manifest = self.manifests[index].clone();
        match self.scaled.get(&index) {
            Some(Value::Null) => drop(manifest.object["spec"].remove_key("replicas")),
            Some(replicas) => manifest.object["spec"]["replicas"] = replicas.clone(),
            None => {}
        }
        manifest
    }

    fn remark(&mut self, text: &str, about: Vec<String>) {
        self.remarks.extend((!about.is_empty()).then(|| format!("{text}: {}", some_of(&about))));
    }

    /// The file and the line. This parses the file again, so it is for findings only.
    pub(super) fn place_of(&self, manifest: usize) -> Option<(String, usize)> {
        let manifest = &self.manifests[manifest];
        let as_written = || manifest.locate(Error::usage("")).locations.pop().map(|place| (place.file, place.line));
        render::file_behind(manifest).map(|file| (file.into(), 1)).or_else(as_written)
    }
}

impl Subjects for Input {
    fn is_audited(&self, object: &Object) -> bool {
        self.capture.is_none()
            || (!object.namespace().starts_with("kube-") && object.annotations()[CAPTURED_CONTROLLER].is_null())
    }

    fn needs_majority(&self, workload: &str) -> bool {
        self.quorum.iter().any(|pattern| is_named_by(pattern, workload))
    }

    fn has_operators(&self) -> bool {
        self.has_operators
    }

    fn identify(&self, target: &Target, home: &str) -> (String, Option<usize>) {
        let find = |namespace: &str| {
            self.written.get(&(target.kind.name.to_string(), namespace.to_owned(), target.name.clone()))
        };
        let unplaced = find("").filter(|_| [home, "default"].contains(&&*target.namespace));
        let (name, index) = match (find(&target.namespace), unplaced) {
            (None, Some(index)) => (target.to_string(), Some(index)),
            (index, _) => (target.relative_to(home), index),
        };
        (name, index.copied())
    }
}
