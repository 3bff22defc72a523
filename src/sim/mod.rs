//! What machines and add-ons would do: kubelets, the cloud, storage drivers, webhooks and the metrics API. Everything
//! else is the real control plane.

mod admission;
mod assumptions;
mod authority;
mod cloud;
mod config;
mod container;
mod fields;
mod kubelet;
mod node;
mod pod;
mod preemption;
mod pressure;
mod primitive;
mod probe;
mod process;
mod resize;
mod services;
mod status;
mod storage;

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, OnceLock, atomic::AtomicBool},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use kubelet::{
    Kubelet, Message,
    heartbeat::{self, Heartbeat},
};

use crate::{
    base::{Error, Result},
    clock::{Busy, Clock, Punctuality},
    cluster::{
        Api, ApiError, Request,
        watch::{self, Update},
    },
    k8s::{
        Kind, Object,
        kind::{CONFIG_MAP, NODE, POD, SECRET},
        timers::MONITOR_PERIOD,
        version::Version,
    },
    spec::{ClusterSpec, NodeSpec, behaviour::Rule, capture},
};

pub use cloud::{Resizing, Scaling};
pub use node::LEASE_NAMESPACE;
pub use primitive::{Injection, Primitive};
pub use services::{SOCKET, is_prepared};
pub use storage::set_source;

/// Requests in flight for all kubelets together, and as many again for their heartbeats.
const LANES: usize = 8;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A time as the API writes it, in whole seconds.
fn stamp(clock: &Clock, time: Duration) -> String {
    let second = clock.timestamp(time).as_second();
    Timestamp::from_second(second).unwrap_or_default().to_string()
}

/// What a caller would find on a machine, whatever its Node says.
#[derive(Clone, Default, PartialEq)]
struct Presence {
    /// Its kubelet does not answer.
    is_silent: bool,
    /// Nor do its pods.
    is_cut_off: bool,
    hung_pods: Vec<String>,
}

#[derive(Default)]
struct Shared {
    mailboxes: HashMap<String, UnboundedSender<(Message, Busy)>>,
    /// A machine that has never had a fault has no entry.
    presence: HashMap<String, Presence>,
    rules: Arc<[Rule]>,
    config: config::History,
    drivers: storage::Drivers,
    webhooks: services::Webhooks,
    assumptions: assumptions::Assumptions,
    machines_made: u32,
    /// Why the simulation can no longer be trusted.
    trouble: Option<String>,
    caveats: Vec<String>,
}

/// The simulated machines of one cluster.
#[derive(Clone)]
pub struct Fleet {
    api: Api,
    for_kubelets: Api,
    for_heartbeats: Api,
    pub version: Version,
    grace: Duration,
    heartbeat_period: Duration,
    spec: Arc<ClusterSpec>,
    shared: Arc<Mutex<Shared>>,
    cloud: Arc<Mutex<cloud::Inventory>>,
    authority: Arc<OnceLock<Option<Arc<authority::Authority>>>>,
    /// Whether a call of the API server's has arrived at our socket.
    is_called: Arc<AtomicBool>,
}

impl Fleet {
    /// `folder` is where the API server looks for [`SOCKET`].
    pub fn start(api: &Api, spec: &ClusterSpec, version: Version, folder: &Path) -> Result<Self> {
        let grace = spec.grace(version);
        // Heartbeats are most of what a large cluster does, and nothing reads them but to see that they go on.
        let heartbeat_period = heartbeat::PERIOD.max(if spec.is_large() { grace * 3 / 5 } else { Duration::ZERO });
        let (for_kubelets, for_heartbeats) = (api.narrowed(LANES), api.narrowed(LANES));
        let (api, spec, (shared, cloud, authority, is_called)) = (api.clone(), spec.clone().into(), Default::default());
        let fleet = Self {
            api,
            for_kubelets,
            for_heartbeats,
            version,
            grace,
            heartbeat_period,
            spec,
            shared,
            cloud,
            authority,
            is_called,
        };
        fleet.follow(&POD, |fleet, pod, exists| _ = fleet.tell(pod.node_name(), Message::Pod(pod.clone(), exists)));
        fleet.follow(&NODE, |fleet, node, exists| _ = fleet.tell(node.name(), Message::Node(node.clone(), exists)));
        for kind in [&CONFIG_MAP, &SECRET] {
            fleet.follow(kind, move |fleet, object, exists| {
                let mut shared = fleet.shared.lock();
                if shared.config.observe(kind.target(&object), &object, exists) {
                    fleet.tell_all(&shared, || Message::Losses(shared.config.losses.clone()));
                }
            });
        }
        storage::start(&fleet);
        services::start(&fleet, folder)?;
        Ok(fleet)
    }

    /// Hands each object of `kind` to `handle`, and again at each change, with whether it still exists.
    fn follow(&self, kind: &Kind, handle: impl Fn(&Self, Object, bool) + Send + Sync + 'static) {
        let fleet = self.clone();
        watch::spawn(&self.api, kind, move |update| {
            let cause = match update {
                Update::Changed(object) => return handle(&fleet, object, true),
                Update::Deleted(object) => return handle(&fleet, object, false),
                Update::Lost(cause) => cause,
                Update::Relisted(_) | Update::KindRemoved => "the watch could not be resumed".into(),
            };
            fleet
                .shared
                .lock()
                .trouble
                .get_or_insert(format!("the simulated nodes lost track of the cluster: {cause}"));
        });
    }

    /// Does `work` in the background, again after any failure that may pass.
    fn retry<F: Future<Output = Result<(), ApiError>> + Send>(&self, work: impl Fn(Api) -> F + Send + 'static) {
        let api = self.api.clone();
        let attempts = async move {
            let may_pass = |error: ApiError| {
                (error.is_transient() || error.is_from_webhook()) && !error.to_string().ends_with("already exists")
            };
            while work(api.clone()).await.is_err_and(may_pass) {
                api.clock.sleep_until(api.clock.now() + RETRY_DELAY, Punctuality::Loose).await;
            }
        };
        self.api.runtime.spawn(attempts.boxed());
    }

    /// The same for one request.
    fn send(&self, request: Request) {
        self.retry(move |api| {
            let request = request.clone();
            async move { api.send(&request).await.map(drop) }
        });
    }

    fn has_kubelet(&self, node: &str) -> bool {
        let shared = self.shared.lock();
        shared.mailboxes.contains_key(node) && !shared.presence.get(node).is_some_and(|presence| presence.is_silent)
    }

    /// Whether a call to the pod with this UID would get an answer, if its container is up.
    fn answers(&self, node: &str, pod: &str) -> bool {
        let is_broken = |presence: &Presence| presence.is_cut_off || presence.hung_pods.iter().any(|hung| hung == pod);
        !self.shared.lock().presence.get(node).is_some_and(is_broken)
    }

    fn tell_all(&self, shared: &Shared, message: impl Fn() -> Message) {
        for mailbox in shared.mailboxes.values() {
            let _ = mailbox.send((message(), self.api.clock.busy()));
        }
    }

    fn tell(&self, node: &str, message: Message) -> bool {
        self.shared
            .lock()
            .mailboxes
            .get(node)
            .is_some_and(|mailbox| mailbox.send((message, self.api.clock.busy())).is_ok())
    }

    /// A longer step of the clock could make a healthy node's heartbeat seem overdue.
    pub fn longest_step(&self) -> Duration {
        self.grace.saturating_sub(heartbeat::longest_gap(self.heartbeat_period) + 2 * MONITOR_PERIOD)
    }

    pub fn check(&self) -> Result<()> {
        self.shared.lock().trouble.as_ref().map_or(Ok(()), |trouble| Err(Error::cluster(trouble)))
    }

    /// Boots a machine, whose Node is registered when this returns.
    pub fn add(&self, spec: &NodeSpec) -> Result<()> {
        self.api.runtime.block_on(self.boot(spec, None))
    }

    /// Boots a healthy machine that stands for a captured node.
    pub fn add_copy(&self, original: &Object) -> Result<()> {
        self.api.runtime.block_on(self.boot(&capture::node_spec(original), Some(original.clone())))
    }

    async fn boot(&self, spec: &NodeSpec, original: Option<Object>) -> Result<()> {
        let (mailbox, inbox) = tokio::sync::mpsc::unbounded_channel();
        let number = {
            let mut shared = self.shared.lock();
            shared.mailboxes.insert(spec.name.clone(), mailbox);
            shared.machines_made += 1;
            shared.presence.remove(&spec.name);
            shared.machines_made
        };
        self.cloud.lock().note_running(spec);
        let provider_id = self.spec.template(&spec.pool).map(|_| cloud::provider_id(&spec.name));
        let machine = node::Machine { spec: spec.clone(), original, number, version: self.version, provider_id };
        let registration = Request::create(&NODE, "", &machine.registration(&self.api.clock));
        let node = self
            .api
            .send(&registration)
            .await
            .map_err(|error| Error::from(error).context(format_args!("cannot register {}", spec.name)))?;
        let kubelet = Kubelet::new(self, machine, Object::new(node.body));
        storage::register_node(self, &spec.name);
        let (heartbeat, orders) = tokio::sync::mpsc::unbounded_channel();
        self.supervise(Heartbeat::new(self.for_heartbeats.clone(), self.heartbeat_period).run(orders).boxed());
        self.supervise(kubelet.run(inbox, heartbeat).boxed());
        Ok(())
    }

    fn supervise(&self, task: BoxFuture<'static, ()>) {
        let task = self.api.runtime.spawn(task);
        let shared = self.shared.clone();
        self.api.runtime.spawn(async move {
            // Report the panic, or it would look like an unreachable node.
            if let Err(crash) = task.await {
                shared.lock().trouble = Some(format!("a simulated kubelet crashed: {crash}"));
            }
        });
    }

    /// Switches a machine off for good. Its Node is the caller's to delete.
    pub fn remove(&self, node: &str) {
        self.shared.lock().mailboxes.remove(node);
        self.cloud.lock().set_state(node, cloud::State::Gone);
    }

    pub fn set_fault(&self, node: &str, injection: Injection, present: bool) -> Result<()> {
        match injection.primitive {
            Primitive::Terminate => {
                self.cloud.lock().set_state(node, cloud::State::Gone);
                cloud::delete_node_once_missed(self, node);
            }
            Primitive::Partition | Primitive::PowerOff => self.cloud.lock().note_outage(node, present),
            _ => {}
        }
        if self.tell(node, Message::Fault(injection, present)) || !present {
            return Ok(());
        }
        Err(Error::refused(format!("{node} has no machine behind it")).help("make nodes with cluster() or add_node()"))
    }

    /// Gives a machine a permanent fault. Permanent pressure sets the node condition, but evicts no pods.
    pub fn make_chronic(&self, node: &str, fault: Primitive) {
        self.tell(node, Message::Chronic(fault));
    }

    /// Where a twin differs from the cluster that it stands for.
    pub fn caveats(&self) -> Vec<String> {
        self.shared.lock().caveats.clone()
    }

    pub fn set_caveats(&self, caveats: Vec<String>) {
        self.shared.lock().caveats = caveats;
    }

    pub fn rules(&self) -> Vec<Rule> {
        self.shared.lock().rules.to_vec()
    }

    pub fn set_rules(&self, rules: Vec<Rule>) {
        let mut shared = self.shared.lock();
        shared.rules = rules.into();
        self.tell_all(&shared, || Message::Rules(shared.rules.clone()));
    }
}
