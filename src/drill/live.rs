//! Starting the scenario's cluster, and what is known about it once it runs.

use std::{
    collections::{BTreeSet, HashSet},
    sync::atomic::AtomicBool,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::{
    Drill, assumptions::Assumptions, doubts::Doubts, feed::Feed, marks::Baseline, names::NodeNames, observe::Observed,
    pace::Pace, verification::Inventory,
};
use crate::{
    backend::Backend,
    base::{Error, Result, Stopwatch},
    change::{Change, Journal},
    cluster::{Api, Discovery, Schemas, View},
    event::Event,
    k8s::{
        Kind, Object,
        kind::{self, CORE_KINDS, NAMESPACE, SERVICE_ACCOUNT},
        version::Version,
    },
    sim::failure::Fault,
    spec::ClusterSpec,
};

pub(super) struct Live {
    pub api: Api,
    pub discovery: Discovery,
    pub schemas: Schemas,
    pub spec: ClusterSpec,
    pub version: Version,
    pub namespace: String,
    /// The clock's reading when the cluster was ready.
    pub origin: Duration,
    pub feed: Feed,
    view: Mutex<View>,
    pub journal: Mutex<Journal>,
    /// The namespaces that the scenario created or wrote to.
    pub scope: Mutex<BTreeSet<String>>,
    /// The UIDs of what the backend itself runs.
    system: Mutex<HashSet<String>>,
    pub written_kinds: Mutex<HashSet<Kind>>,
    pub names: Mutex<NodeNames>,
    pub observed: Mutex<Observed>,
    pub pace: Mutex<Pace>,
    pub inventory: Mutex<Inventory>,
    pub doubts: Mutex<Doubts>,
    pub assumptions: Mutex<Assumptions>,
    /// One for the start, then one for each checkpoint.
    pub baselines: Mutex<Vec<Baseline>>,
    /// Whether something beyond the scenario's namespace was changed for good.
    pub is_dirty: AtomicBool,
    pub backend: Box<dyn Backend>,
}

impl Live {
    pub fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock()
    }

    /// Whether a namespaced object is the scenario's business.
    pub fn covers(&self, view: &View, object: &Object) -> bool {
        let system = self.system.lock();
        let is_system = |object: &Object| system.contains(object.uid());
        self.scope.lock().contains(object.namespace())
            && !is_system(object)
            && !view.workload_of(object).is_some_and(|(_, workload)| is_system(&workload))
    }

    /// The namespaces outside its scope whose pods the scenario has leave to disturb.
    pub fn allowed_namespaces(&self) -> impl Iterator<Item = &String> {
        self.backend
            .policy()
            .and_then(|policy| policy.guards.as_ref())
            .into_iter()
            .flat_map(|guards| &guards.namespaces)
    }

    /// Whether what happens to an object may be the scenario's doing.
    pub fn concerns(&self, view: &View, object: &Object) -> bool {
        self.covers(view, object) || self.allowed_namespaces().any(|name| name == object.namespace())
    }

    /// Whether a script's lists of `kind` take in this namespace.
    pub fn lists_in(&self, kind: &Kind, namespace: &str) -> bool {
        self.scope.lock().contains(namespace)
            || (*kind == kind::POD && self.allowed_namespaces().any(|name| name == namespace))
    }

    /// Whether a script's lists of `kind` hold this namespaced object.
    pub fn lists(&self, view: &View, kind: &Kind, object: &Object) -> bool {
        if *kind == kind::POD { self.concerns(view, object) } else { self.covers(view, object) }
    }

    fn note_system_objects(&self) {
        let is_system = |object: &Object| {
            let namespace = object.namespace();
            namespace.starts_with("kube-")
                || namespace == "local-path-storage"
                || (namespace, object.name()) == ("default", "kubernetes")
        };
        let view = self.view();
        let objects = CORE_KINDS.iter().flat_map(|kind| view.all(kind));
        *self.system.lock() = objects.filter(is_system).map(|object| object.uid().to_owned()).collect();
    }
}

fn namespace_for(scenario: &str) -> String {
    let lower = scenario.to_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem: String = [&["drill"], &words[..]].concat().join("-").chars().take(40).collect();
    let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(5).collect();
    format!("{}-{suffix}", stem.trim_end_matches('-'))
}

impl Drill {
    /// Starts the cluster. Any other cluster call starts the default one, so this must come first.
    pub fn start(&self, spec: ClusterSpec) -> Result<()> {
        if self.0.live.get().is_some() {
            return Err(Error::usage("the cluster is already running")
                .help("call cluster() once, before any other cluster call"));
        }
        spec.validate()?;
        let settings = self.settings();
        let launching = Stopwatch::start();
        let backend = settings.launcher.launch(&spec, &|event| self.emit(event), &settings.stop)?;
        self.state().launch_time = launching.elapsed();
        let api = backend.api().clone();
        let server = api.git_version()?;
        let lent = backend.policy().and_then(|policy| policy.namespace.clone());
        let namespace = lent.clone().unwrap_or_else(|| namespace_for(&settings.name));
        let names = backend.policy().map_or_else(|| NodeNames::new(&spec), |policy| NodeNames::cast(&policy.mapping));
        let live = self.0.live.get_or_init(|| Live {
            discovery: Discovery::new(api.clone()),
            version: Version::of_server(&server).unwrap_or(settings.launcher.version()),
            scope: Mutex::new(spec.captured_namespaces().chain([namespace.clone()]).collect()),
            namespace,
            origin: api.clock.now(),
            feed: Feed::new(),
            view: Mutex::default(),
            journal: Mutex::default(),
            system: Mutex::default(),
            written_kinds: Mutex::default(),
            names: Mutex::new(names),
            is_dirty: false.into(),
            observed: Mutex::default(),
            pace: Mutex::default(),
            inventory: Mutex::default(),
            doubts: Mutex::default(),
            assumptions: Mutex::default(),
            schemas: Schemas::new(api.clone()),
            baselines: Mutex::default(),
            api,
            spec,
            backend,
        });
        CORE_KINDS.iter().try_for_each(|kind| live.watch(kind))?;
        live.note_system_objects();
        let others = live.allowed_namespaces().chain(&lent).map(String::as_str);
        others.chain([""]).try_for_each(|namespace| live.take_inventory(namespace))?;
        let created = if lent.is_none() { self.create_namespace(live) } else { Ok(()) };
        // Even after a failure, since the last rollback starts from here.
        live.mark();
        created?;
        self.await_namespace(&live.namespace)?;
        self.emit(Event::ClusterReady {
            kubernetes: live.version.to_string(),
            namespace: live.namespace.clone(),
            nodes: live.view().all(&kind::NODE).len(),
            virtual_clock: live.api.clock.is_virtual(),
        });
        self.observe_scope(live);
        live.backend.fleet().iter().flat_map(|fleet| fleet.caveats()).for_each(|caveat| self.warn(caveat));
        Ok(())
    }

    /// It is the journal's first entry, from before every mark, so only the last rollback can remove it.
    fn create_namespace(&self, live: &Live) -> Result<()> {
        let object = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": live.namespace } });
        let change = Change::Apply { target: NAMESPACE.named("", &live.namespace), object, file: None };
        let effect = self.act(live, |executor| executor.perform(&change));
        let effect = effect.map_err(|error| {
            error.context("cannot create the scenario's namespace").into_kind(crate::base::ErrorKind::Cluster)
        })?;
        let evaluating = std::mem::take(&mut self.state().evaluating);
        let shown = effect.trace.iter().try_for_each(|trace| self.read_back(live, trace));
        self.state().evaluating = evaluating;
        shown
    }

    /// Skips the scenario, before it has changed anything, if it will need a fault that cannot be had.
    pub fn foresee(&self, fault: Fault) -> Result<()> {
        self.settings().launcher.supports(fault)
    }

    /// A namespace refuses pods until its default account exists.
    pub(super) fn await_namespace(&self, namespace: &str) -> Result<()> {
        let (live, account) = (self.live()?, SERVICE_ACCOUNT.named(namespace, "default"));
        // The first cluster call may stand inside a condition.
        let evaluating = std::mem::take(&mut self.state().evaluating);
        let ready = self.wait_until(Duration::from_secs(60), &mut || Ok(live.api.get(&account)?.is_some()));
        self.state().evaluating = evaluating;
        ready?
            .then_some(())
            .ok_or_else(|| Error::cluster(format!("the namespace {namespace} got no default ServiceAccount")))
    }

    pub(super) fn live(&self) -> Result<&Live> {
        if self.0.live.get().is_none() {
            self.start(self.settings().launcher.default_spec())?;
        }
        self.0.live.get().ok_or_else(|| Error::cluster("the cluster did not start"))
    }

    pub fn server_version(&self) -> Result<Version> {
        Ok(self.live()?.version)
    }

    pub fn context(&self) -> Result<String> {
        Ok(self.live()?.backend.context())
    }

    /// Skips the scenario unless the backend meets `need`.
    pub fn requires(&self, need: &str) -> Result<()> {
        let launcher = &self.settings().launcher;
        let version = self.0.live.get().map_or(launcher.version(), |live| live.version);
        let (met, reason) = match (need, version.satisfies(need)) {
            ("real-pods", _) => (
                launcher.has_real_pods(),
                format!("it needs real pods, and the nodes of {} are simulated", launcher.name()),
            ),
            ("simulated", _) => (
                !launcher.has_real_pods(),
                format!("it needs simulated nodes, and those of {} are real", launcher.name()),
            ),
            (_, Some(met)) => (met, format!("it needs Kubernetes {need}, not {version}")),
            (_, None) => {
                return Err(Error::usage(format!("{need:?} is not a requirement"))
                    .help(r#"use "real-pods", "simulated", or a version bound like ">=1.31""#));
            }
        };
        if met { Ok(()) } else { Err(Error::skipped(reason)) }
    }

    /// `resource` is a kind, with a subresource after a slash if need be.
    pub fn can_i(&self, verb: &str, resource: &str) -> Result<bool> {
        const VERBS: [&str; 16] = [
            "get",
            "list",
            "watch",
            "create",
            "update",
            "patch",
            "delete",
            "deletecollection",
            "bind",
            "escalate",
            "impersonate",
            "approve",
            "sign",
            "use",
            "proxy",
            "*",
        ];
        if !VERBS.contains(&verb) {
            return Err(Error::usage(format!("{verb:?} is not an API verb")).suggest(verb, VERBS));
        }
        let live = self.live()?;
        let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let target = live.discovery.named(name)?.named(&live.namespace, "");
        self.note_poll();
        live.api.may(verb, &target, subresource)
    }
}
