//! Finding out which kinds a cluster serves. Groups are asked one by one, so a dead aggregated API
//! hides only its own kinds.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::Value;

use super::{Api, Request};
use crate::{
    base::{Error, ErrorKind, Order, Result, error::Cause},
    k8s::{Json, Kind, metadata},
};

#[derive(Clone)]
struct Served {
    kind: Kind,
    /// The kind, its plural and its short names, in lower case.
    spellings: Vec<String>,
}

pub struct Discovery {
    api: Api,
    by_api_version: Mutex<HashMap<String, Vec<Served>>>,
    by_spelling: Mutex<HashMap<String, Kind>>,
}

impl Discovery {
    pub fn new(api: Api) -> Self {
        Self { api, by_api_version: Mutex::default(), by_spelling: Mutex::default() }
    }

    /// Forgets what was learnt, after CRDs have come or gone.
    pub fn forget(&self) {
        self.by_api_version.lock().clear();
        self.by_spelling.lock().clear();
    }

    /// The kind that a manifest names.
    pub fn exact(&self, api_version: &str, name: &str) -> Result<Kind> {
        let find = |served: &[Served]| served.iter().map(|entry| &entry.kind).find(|kind| kind.name == name).cloned();
        if let Some(kind) = self.by_api_version.lock().get(api_version).and_then(|served| find(served)) {
            return Ok(kind);
        }
        let served = self.ask(api_version)?;
        find(&served).ok_or_else(|| {
            let error = Error::new(ErrorKind::Rejected, format!("the cluster has no kind {name} in {api_version}"))
                .because(Cause::UnknownField);
            match self.named(name) {
                Ok(kind) => error.help(format!("it serves {} in {}", kind.name, kind.api_version())),
                Err(_) if name == "Kustomization" => error.help("use kustomize() for this folder"),
                Err(_) if served.is_empty() => error.help("check the apiVersion, or apply the kind's CRD first"),
                Err(_) => error.suggest(name, served.iter().map(|entry| &*entry.kind.name)),
            }
        })
    }

    /// The same kind in whichever version the cluster serves now; `None` only if it is certainly gone.
    pub fn current(&self, kind: &Kind) -> Result<Option<Kind>> {
        let mut versions = self.api_versions()?;
        versions.retain(|version| version.split_once('/').map_or("", |(group, _)| group) == kind.group);
        versions.order_by_key(|version| *version != kind.api_version());
        for api_version in versions {
            let served = self.ask(&api_version)?;
            if served.is_empty() {
                return Err(Error::cluster(format!("the cluster lists {api_version}, but it does not answer")));
            }
            if let Some(entry) = served.into_iter().find(|entry| entry.kind.name == kind.name) {
                return Ok(Some(entry.kind));
            }
        }
        Ok(None)
    }

    /// A kind as kubectl takes it: `Ingress`, `ingresses`, `ing` or `ingress.networking.k8s.io`.
    pub fn named(&self, typed: &str) -> Result<Kind> {
        let spelling = typed.to_lowercase();
        if let Some(kind) = self.by_spelling.lock().get(&spelling) {
            return Ok(kind.clone());
        }
        let (name, group) = spelling.split_once('.').map_or((&*spelling, None), |(name, group)| (name, Some(group)));
        let mut known = vec![];
        for api_version in self.api_versions()? {
            for entry in self.ask(&api_version)? {
                if entry.spellings.iter().any(|spelling| spelling == name)
                    && group.is_none_or(|group| entry.kind.group == group)
                {
                    self.by_spelling.lock().insert(spelling, entry.kind.clone());
                    return Ok(entry.kind);
                }
                known.push(entry.kind.name);
            }
        }
        Err(Error::usage(format!("the cluster has no kind {typed:?}")).suggest(typed, known.iter().map(|name| &**name)))
    }

    /// The group versions whose own server does not answer. While there is one, no namespace can be deleted.
    pub fn unavailable(&self) -> Result<Vec<String>> {
        let groups = self.api.call(&Request::path("/apis").aggregated())?.body;
        let stale_in = |group: &Value| {
            let stale = group["versions"].items().iter().filter(|version| version["freshness"] == "Stale");
            stale
                .map(|version| format!("{}.{}", version["version"].text(), group["metadata"]["name"].text()))
                .collect::<Vec<_>>()
        };
        Ok(groups["items"].items().iter().flat_map(stale_in).collect())
    }

    /// Core first, then each group with its preferred version first.
    fn api_versions(&self) -> Result<Vec<String>> {
        let groups = self.api.call(&Request::path("/apis"))?.body;
        let versions = groups["groups"].items().iter().flat_map(|group| group["versions"].items());
        Ok(std::iter::once("v1")
            .chain(versions.map(|version| version["groupVersion"].text()))
            .map(Into::into)
            .collect())
    }

    fn ask(&self, api_version: &str) -> Result<Vec<Served>> {
        let (root, group, version) = match api_version.split_once('/') {
            Some((group, version)) if group.split('.').all(metadata::is_dns_word) => ("apis", group, version),
            _ => ("api", "", api_version),
        };
        if !metadata::is_dns_word(version) {
            return Ok(vec![]);
        }
        let list = match self.api.call(&Request::path(format!("/{root}/{api_version}"))) {
            // 503 is the answer for an aggregated API whose own server is down.
            Err(error) if error.code() == Some(404) || (error.code() == Some(503) && group.contains('.')) => {
                return Ok(vec![]);
            }
            result => result?.body,
        };
        let read = |resource: &Value| {
            let names = [&resource["kind"], &resource["name"]].into_iter().chain(resource["shortNames"].items());
            let kind = Kind {
                group: group.to_owned().into(),
                version: version.to_owned().into(),
                name: resource["kind"].text().to_owned().into(),
                plural: resource["name"].text().to_owned().into(),
                namespaced: resource["namespaced"].is_true(),
            };
            Served { kind, spellings: names.map(|name| name.text().to_lowercase()).collect() }
        };
        let resources = list["resources"].items().iter().filter(|resource| !resource["name"].text().contains('/'));
        let served: Vec<Served> = resources.map(read).collect();
        self.by_api_version.lock().insert(api_version.into(), served.clone());
        Ok(served)
    }
}
