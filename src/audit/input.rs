//! What is audited: manifests, or a capture.

use std::{
    collections::HashMap,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::stubs;
use crate::{
    base::{Error, Location, Result, files},
    cluster::manifest::{self, Manifest},
    k8s::{
        Json, Object, Target,
        kind::{DEPLOYMENT, POD},
        metadata::CAPTURED_CONTROLLER,
    },
    spec::capture::{Capture, POD_OWNERS},
    trial::{state::Subjects, wording::some_of},
};

const STANDARD_INPUT: &str = "<stdin>";
const LARGEST_INPUT_MIB: u64 = 128;
/// The files that mark a folder as a source of manifests, each with the command that makes them.
const UNRENDERED: [(&str, &str); 3] = [
    ("Chart.yaml", "helm template"),
    ("kustomization.yaml", "kubectl kustomize"),
    ("kustomization.yml", "kubectl kustomize"),
];

#[derive(Default)]
pub struct Input {
    pub capture: Option<Arc<Capture>>,
    pub manifests: Vec<Manifest>,
    /// What the manifests refer to and do not define.
    pub stubs: Vec<Value>,
    /// The paths from which a generated script can read this input. Empty if the script needs a copy instead.
    pub paths: Vec<PathBuf>,
    pub remarks: Vec<String>,
    /// Every file that a manifest or the capture came from.
    pub files: Vec<PathBuf>,
    /// By kind, the namespace as written, and name.
    written: HashMap<(String, String, String), usize>,
    needs_copy: bool,
}

pub(super) fn namespace_of(manifest: &Manifest) -> &str {
    manifest.object["metadata"]["namespace"].text()
}

fn name_of(manifest: &Manifest) -> &str {
    manifest.object["metadata"]["name"].text()
}

/// Where in an object of this kind the spec of its pods is.
pub(super) fn pod_spec_pointer(kind: &str) -> Option<&'static str> {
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
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut input = Self::default();
        for path in paths {
            if path.is_dir() { input.add_folder(path) } else { input.add_file(path, paths.len() == 1) }?;
        }
        if input.capture.is_none() {
            input.prepare()?;
        }
        if input.needs_copy {
            input.paths.clear();
        }
        Ok(input)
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
            self.add(path, manifest::from_text(&name, &text)?);
            return Ok(());
        }
        let capture = Capture::parse(&name, &text)?;
        if !is_alone {
            return Err(Error::usage(format!("{name} is a capture, which is audited by itself")));
        }
        self.capture = Some(capture.into());
        self.paths.push(path.into());
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let shown = folder.display();
        if let Some((file, command)) = UNRENDERED.iter().find(|(file, _)| folder.join(file).exists()) {
            return Err(Error::usage(format!("{shown} has a {file}, so it must be rendered first"))
                .help(format!("{command} {shown} | kubedrill audit -")));
        }
        let (mut found, mut is_whole) = (vec![], true);
        for file in manifest::files_at(folder)? {
            let text = files::read_text(&file, manifest::LARGEST_FILE_MIB)?;
            if file.ends_with("kubedrill.yaml") || is_ours(&text) {
                is_whole = false;
            } else {
                found.push((manifest::read(&file.display().to_string(), text)?, file));
            }
        }
        found.retain(|(manifests, _)| !manifests.is_empty());
        if found.is_empty() {
            return Err(Error::usage(format!("{shown} holds no Kubernetes object"))
                .help("only the .yaml, .yml and .json files directly in a folder are read"));
        }
        self.files.extend(found.iter().map(|(_, file)| file.clone()));
        if is_whole {
            self.add(folder, found.into_iter().flat_map(|(manifests, _)| manifests).collect());
        } else {
            found.into_iter().for_each(|(manifests, file)| self.add(&file, manifests));
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, manifests: Vec<Manifest>) {
        // A script applies one path after the other, so those that others may need go first.
        let is_needed = |manifest: &Manifest| {
            matches!(manifest.kind(), "Namespace" | "CustomResourceDefinition" | "ServiceAccount" | "PriorityClass")
        };
        self.paths.insert(if manifests.iter().any(is_needed) { 0 } else { self.paths.len() }, path.into());
        self.manifests.extend(manifests);
    }

    fn prepare(&mut self) -> Result<()> {
        let is_helm_test = |manifest: &mut Manifest| {
            manifest.object["metadata"]["annotations"]["helm.sh/hook"].text().contains("test")
        };
        let tests: Vec<Manifest> = self.manifests.extract_if(.., is_helm_test).collect();
        self.needs_copy |= !tests.is_empty();
        self.remark(
            "left out, as only `helm test` runs them",
            tests.iter().map(|manifest| name_of(manifest).into()).collect(),
        );
        if !self.manifests.iter().any(|manifest| pod_spec_pointer(manifest.kind()).is_some()) {
            let mut kinds: Vec<&str> = self.manifests.iter().map(Manifest::kind).collect();
            kinds.sort_unstable();
            kinds.dedup();
            let only = if kinds.is_empty() { String::new() } else { format!(", only {}", some_of(&kinds)) };
            return Err(Error::usage(format!("the input has no workload{only}"))
                .help("an audit needs a Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or Pod"));
        }
        let key =
            |manifest: &Manifest| (manifest.kind().into(), namespace_of(manifest).into(), name_of(manifest).into());
        self.written = self.manifests.iter().map(key).zip(0..).collect();
        // If any manifest names `default`, put those without a namespace there too, as kubectl would.
        let calls_default = |webhook: &Value| webhook["clientConfig"]["service"]["namespace"] == "default";
        let joins_default = (self.manifests.iter()).any(|manifest| {
            namespace_of(manifest) == "default" || manifest.object["webhooks"].items().iter().any(calls_default)
        });
        let mut gated = vec![];
        for manifest in &mut self.manifests {
            let (kind, name) = (manifest.kind().to_owned(), name_of(manifest).to_owned());
            if joins_default && namespace_of(manifest).is_empty() {
                manifest.object["metadata"]["namespace"] = "default".into();
                self.needs_copy |=
                    pod_spec_pointer(&kind).is_some() || matches!(&*kind, "Service" | "PodDisruptionBudget");
            }
            let spec = pod_spec_pointer(&kind).and_then(|pointer| manifest.object.pointer_mut(pointer));
            if spec.and_then(|spec| spec.remove_key("readinessGates")).is_some_and(|gates| !gates.items().is_empty()) {
                gated.push(format!("{}/{name}", kind.to_lowercase()));
            }
            // Suspend CronJobs, which would otherwise start Jobs over and over during hours of cluster time.
            if kind == "CronJob" && manifest.object["spec"].is_object() {
                self.needs_copy |= std::mem::replace(&mut manifest.object["spec"]["suspend"], true.into()) != true;
            }
        }
        self.needs_copy |= !gated.is_empty();
        self.remark("readiness gates are taken to be open, as nothing here would open them", gated);
        let assumed;
        (self.stubs, assumed) = stubs::for_manifests(&self.manifests);
        self.remark("not in the input, and taken to exist", assumed);
        Ok(())
    }

    fn remark(&mut self, text: &str, about: Vec<String>) {
        self.remarks.extend((!about.is_empty()).then(|| format!("{text}: {}", some_of(&about))));
    }

    /// This parses the file again, so it is for findings only.
    pub(super) fn place_of(&self, manifest: usize) -> Option<Location> {
        self.manifests[manifest].locate(Error::usage("")).locations.pop()
    }
}

impl Subjects for Input {
    fn is_audited(&self, object: &Object) -> bool {
        self.capture.is_none()
            || (!object.namespace().starts_with("kube-") && object.annotations()[CAPTURED_CONTROLLER].is_null())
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
