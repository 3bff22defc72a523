//! One revision of a release: what Helm makes of a chart for this cluster, and the record that Helm keeps of it.

use std::{collections::BTreeMap, io::Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};

use crate::{
    base::{
        CollectMap, Error, ErrorKind, Result,
        process::{self, Output},
    },
    cluster::{
        Request,
        manifest::{self, Manifest},
    },
    drill::Drill,
    k8s::{Json, kind::SECRET},
};

/// The status of each revision, by its number.
pub type History = BTreeMap<u64, String>;

/// `None` if this account may not list the Secrets in which Helm keeps it.
pub fn history(drill: &Drill, name: &str, namespace: &str) -> Result<Option<History>> {
    let api = &drill.session()?.api;
    let request = Request::list(&SECRET, namespace).param("labelSelector", "owner=helm").metadata_only();
    let records = match api.runtime.block_on(api.listing(&SECRET, request)) {
        Err(error) if error.code() == Some(403) => return Ok(None),
        listing => listing?.objects,
    };
    let records = records.iter().map(|record| record.labels()).filter(|labels| labels["name"] == name);
    Ok(Some(
        records
            .filter_map(|labels| Some((labels["version"].text().parse().ok()?, labels["status"].text().into())))
            .collect_map(),
    ))
}

/// The revision that Helm upgrades from: the last that was deployed, or else the last that failed.
pub fn current(history: &History) -> Option<u64> {
    let latest = history.last_key_value().filter(|(_, status)| *status != "uninstalled")?;
    Some(*history.iter().rfind(|(_, status)| *status == "deployed").unwrap_or(latest).0)
}

/// Runs the user's `helm` for one release.
pub struct Helm<'a> {
    pub drill: &'a Drill,
    pub chart: &'a str,
    pub name: &'a str,
    pub namespace: &'a str,
    /// Whether this account can read the Secrets in which Helm keeps its releases.
    pub has_records: bool,
}

impl Helm<'_> {
    fn run(&self, flags: &[String], operands: &[&str]) -> Result<Output> {
        let mut words = vec!["helm".to_owned()];
        words.extend(flags.iter().cloned().chain([format!("--namespace={}", self.namespace), "--".into()]));
        words.extend(operands.iter().map(|operand| (*operand).to_owned()));
        self.drill.changes().with_executor(|executor| {
            let mut command = executor.command(&words)?;
            // A dry run would trust a discovery cache from before the chart's CRDs.
            let cache = tempfile::tempdir()
                .map_err(|error| Error::cluster(format!("cannot make a folder for helm: {error}")))?;
            command.env("KUBECACHEDIR", cache.path());
            command.env("HELM_DRIVER", if self.has_records { "secret" } else { "memory" });
            process::run(&mut command, executor.meanwhile)
        })
    }

    fn printed(&self, output: Output) -> Result<String> {
        if output.code == 0 {
            return Ok(output.stdout);
        }
        Err(Error::new(ErrorKind::Rejected, format!("helm could not render it:\n{}", output.last_words().join("\n"))))
    }

    /// There may be none.
    pub fn manifests(&self, text: &str) -> Result<Vec<Manifest>> {
        manifest::all_in(&format!("<helm template {}>", self.chart), text)
    }

    /// Those in the chart's `crds` folders.
    pub fn definitions(&self) -> Result<Vec<Manifest>> {
        self.manifests(&self.printed(self.run(&["show".into(), "crds".into()], &[self.chart])?)?)
    }

    pub fn objects_of(&self, revision: u64) -> Result<Vec<Manifest>> {
        let flags = ["get".into(), "manifest".into(), format!("--revision={revision}")];
        self.manifests(&self.printed(self.run(&flags, &[self.name])?)?)
    }

    /// The next revision, as Helm's dry run gives it. So `lookup`, `.Capabilities` and `.Release` are the real ones.
    pub fn next_revision(&self, value_flags: &[String]) -> Result<Value> {
        // The API server checks each object when it is applied, and our error then names the line.
        let fixed = ["upgrade", "--install", "--dry-run=server", "--disable-openapi-validation", "--output=json"];
        let mut flags = [&fixed.map(String::from), value_flags].concat();
        let mut output = self.run(&flags, &[self.name, self.chart])?;
        if output.code != 0 && output.stderr.contains("invalid ownership metadata") {
            let refusal = output.last_words().join(" ");
            self.drill
                .warn(format!("helm() takes over objects that Helm would refuse without --take-ownership: {refusal}"));
            flags.push("--take-ownership".into());
            output = self.run(&flags, &[self.name, self.chart])?;
        }
        // A pull from a registry is announced before the JSON.
        let printed = self.printed(output)?;
        serde_json::from_str(printed.trim_end().lines().last().unwrap_or_default())
            .map_err(|error| Error::cluster(format!("cannot read the release that helm printed: {error}")))
    }

    /// Marks an object as the release's, so that Helm itself can upgrade it later.
    pub fn claim(&self, manifest: &mut Manifest) {
        let Some(metadata) = manifest.object.get_mut("metadata").filter(|metadata| metadata.is_object()) else {
            return;
        };
        for (map, key, value) in [
            ("labels", "app.kubernetes.io/managed-by", "Helm"),
            ("annotations", "meta.helm.sh/release-name", self.name),
            ("annotations", "meta.helm.sh/release-namespace", self.namespace),
        ] {
            // Anything else is left for the API server to reject.
            if metadata[map].is_object() || metadata[map].is_null() {
                metadata[map][key] = json!(value);
            }
        }
    }

    /// The Secret that makes `revision` part of the release's history.
    pub fn record(&self, mut revision: Value, has_succeeded: bool) -> Result<Vec<Manifest>> {
        let (status, version) = (if has_succeeded { "deployed" } else { "failed" }, revision["version"].int());
        (revision["info"]["status"], revision["info"]["description"]) = (json!(status), json!("Made by kubedrill"));
        let mut packer = GzEncoder::new(vec![], Compression::best());
        let packed = packer.write_all(revision.to_string().as_bytes()).and_then(|()| packer.finish());
        let packed = packed.map_err(|error| Error::cluster(format!("cannot compress the release: {error}")))?;
        manifest::from_value(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": {
                "name": format!("sh.helm.release.v1.{}.v{version}", self.name),
                "namespace": self.namespace,
                "labels": { "owner": "helm", "name": self.name, "status": status, "version": version.to_string() },
            },
            "data": { "release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed)) },
        }))
    }
}
