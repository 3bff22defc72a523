//! Looking at a cluster before anything is changed, so that the user can be asked.

use std::collections::BTreeSet;

use crate::{
    base::{Error, Result},
    change::{
        access::Guards,
        store::{self, JOURNAL_NAMESPACE, lease},
    },
    cluster::{Api, Discovery, Site},
    k8s::{
        Target,
        kind::{
            CONFIG_MAP, CORE_KINDS, DEPLOYMENT, EVENT, LEASE, NAMESPACE, NODE, POD, PRIORITY_CLASS, REPLICA_SET,
            SERVICE_ACCOUNT,
        },
        selector::Selector,
        version::Version,
    },
};

/// What the user would let scenarios do.
#[derive(Default)]
pub struct Allowance {
    pub namespace: Option<String>,
    /// The `--allow-nodes` selector, as text and parsed.
    pub nodes: Option<(String, Selector)>,
    pub most_nodes: usize,
    pub namespaces: BTreeSet<String>,
    pub exec: bool,
    pub loss: bool,
}

pub struct Preflight {
    pub server: String,
    pub version: Version,
    pub namespace: Option<String>,
    pub guards: Guards,
    /// Permissions without which no scenario can run, such as `watch pods`.
    pub lacks_vital: Vec<String>,
    /// Permissions that only some scenarios need.
    pub lacks_optional: Vec<String>,
    /// The APIServices whose servers do not answer.
    pub unavailable_apis: Vec<String>,
}

/// A verb, what it is used on, and the subresource.
type Permission = (&'static str, Target, &'static str);

fn each(verbs: &[&'static str], target: &Target) -> Vec<Permission> {
    verbs.iter().map(|verb| (*verb, target.clone(), "")).collect()
}

fn missing(api: &Api, permissions: &[Permission]) -> Result<Vec<String>> {
    let mut lacking = vec![];
    for (verb, target, subresource) in permissions {
        if !api.may(verb, target, subresource)? {
            let with =
                |word: &str, value: &str| if value.is_empty() { String::new() } else { format!("{word}{value}") };
            let (subresource, name, place) =
                (with("/", subresource), with(" ", &target.name), with(" in ", &target.namespace));
            lacking.push(format!("{verb} {}{subresource}{name}{place}", target.kind.plural));
        }
    }
    Ok(lacking)
}

impl Preflight {
    /// For a dry run, `will_write` is false and no permission to write is asked about.
    pub fn take(site: &Site, allowance: Allowance, will_write: bool) -> Result<Self> {
        let connection = site.connect()?;
        let api = &connection.api;
        let Allowance { namespace, nodes, most_nodes, namespaces, exec, loss } = allowance;
        let version = api.git_version()?;
        let version = Version::of_server(&version)
            .ok_or_else(|| Error::cluster(format!("cannot read the server's version {version:?}")))?;
        let (lacks_vital, lacks_optional) = if will_write {
            let (vital, optional) = permissions(namespace.as_deref(), &namespaces, nodes.is_some());
            (missing(api, &vital)?, missing(api, &optional)?)
        } else {
            (vec![], vec![])
        };
        let mut guards = Guards { nodes: None, most_nodes, namespaces, exec, loss };
        if lacks_vital.is_empty() {
            guards.nodes = nodes.map(|(typed, selector)| allowed_nodes(api, &typed, &selector)).transpose()?;
            if let Some(name) = &namespace {
                require_namespace(api, name)?;
            }
        }
        let (server, unavailable_apis) = (connection.server.clone(), Discovery::new(api.clone()).unavailable()?);
        Ok(Self { server, version, namespace, guards, lacks_vital, lacks_optional, unavailable_apis })
    }

    /// Fails if a namespace that the run made could never be deleted again.
    pub fn check_namespaces_can_go(&self) -> Result<()> {
        if self.namespace.is_some() || self.unavailable_apis.is_empty() {
            return Ok(());
        }
        Err(Error::usage(
            "refused: while an APIService is unavailable, the scenario's namespace would never finish deleting",
        )
        .detail("unavailable", self.unavailable_apis.clone())
        .help("repair or delete it (see `kubectl get apiservices`), or use an existing namespace with --namespace"))
    }
}

/// Those that every scenario needs, and those that most do.
fn permissions(
    home: Option<&str>,
    others: &BTreeSet<String>,
    changes_nodes: bool,
) -> (Vec<Permission>, Vec<Permission>) {
    let mut vital: Vec<_> =
        CORE_KINDS.iter().flat_map(|kind| each(&["get", "list", "watch"], &kind.named("", ""))).collect();
    for (kind, object) in [(&LEASE, lease::target()), (&CONFIG_MAP, store::target())] {
        vital.extend(each(&["create"], &kind.named(JOURNAL_NAMESPACE, "")));
        vital.extend(each(&["get", "patch", "delete"], &object));
    }
    vital.extend(each(&["get"], &SERVICE_ACCOUNT.named(home.unwrap_or_default(), "default")));
    vital.extend(each(if home.is_none() { &["create", "delete"] } else { &[] }, &NAMESPACE.named("", "")));
    let mut optional = each(&["list"], &EVENT.named("", ""));
    optional.extend(each(&["list"], &PRIORITY_CLASS.named("", "")));
    optional.extend(each(if changes_nodes { &["patch"] } else { &[] }, &NODE.named("", "")));
    for namespace in std::iter::once(home.unwrap_or_default()).chain(others.iter().map(String::as_str)) {
        optional.push(("create", POD.named(namespace, ""), "eviction"));
        optional.extend(each(&["create", "patch", "delete"], &DEPLOYMENT.named(namespace, "")));
        optional.extend(each(&["patch", "delete"], &REPLICA_SET.named(namespace, "")));
    }
    (vital, optional)
}

fn allowed_nodes(api: &Api, typed: &str, selector: &Selector) -> Result<BTreeSet<String>> {
    let nodes = api.list(&NODE, "")?;
    let matching = nodes.iter().filter(|node| !node.is_control_plane() && selector.matches(node.labels()));
    let names: BTreeSet<String> = matching.map(|node| node.name().into()).collect();
    if names.is_empty() {
        return Err(Error::usage(format!("--allow-nodes {typed} matches no worker"))
            .help("it takes a label selector, such as pool=staging or kubernetes.io/hostname=NAME; the control plane is never allowed"));
    }
    Ok(names)
}

fn require_namespace(api: &Api, name: &str) -> Result<()> {
    let known = api.list(&NAMESPACE, "")?;
    if known.iter().any(|namespace| namespace.name() == name && !namespace.is_terminating()) {
        return Ok(());
    }
    Err(Error::usage(format!("--namespace {name}: there is no such namespace"))
        .help("create it, or leave the option out for a fresh one")
        .suggest(name, known.iter().map(|namespace| namespace.name())))
}
