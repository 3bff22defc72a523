//! What machines would do: kubelets and a volume provisioner. Everything else is the real control plane.

mod admission;
mod container;
mod kubelet;
mod node;
mod pod;
mod pressure;
mod primitive;
mod probe;
mod status;
mod volumes;

use std::{collections::HashMap, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedSender;

use kubelet::{
    Kubelet, Message,
    heartbeat::{self, Heartbeat},
};

use crate::{
    base::{Error, Result},
    clock::{Busy, Clock},
    cluster::{
        Api, Request,
        watch::{self, Update},
    },
    k8s::{
        Object,
        kind::{NODE, POD},
        version::Version,
    },
    spec::{ClusterSpec, NodeSpec, behaviour::Behaviour, capture},
};

pub use primitive::{Injection, Primitive};
pub use volumes::{PROVISIONER, volume_source};

/// Requests in flight for all kubelets together, and as many again for their heartbeats.
const LANES: usize = 8;
/// How often the node controller looks at the heartbeats.
const MONITOR_PERIOD: Duration = Duration::from_secs(5);

/// A time as the API writes it, in whole seconds.
fn stamp(clock: &Clock, time: Duration) -> String {
    let second = clock.timestamp(time).as_second();
    Timestamp::from_second(second).unwrap_or_default().to_string()
}

#[derive(Default)]
struct Shared {
    mailboxes: HashMap<String, UnboundedSender<(Message, Busy)>>,
    behaviours: Arc<[Behaviour]>,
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
    shared: Arc<Mutex<Shared>>,
}

impl Fleet {
    pub fn start(api: &Api, spec: &ClusterSpec, version: Version) -> Result<Self> {
        let grace = spec.grace(version);
        // Heartbeats are most of what a large cluster does, and nothing reads them but to see that they go on.
        let heartbeat_period = heartbeat::PERIOD.max(if spec.is_large() { grace * 3 / 5 } else { Duration::ZERO });
        let (for_kubelets, for_heartbeats) = (api.narrowed(LANES), api.narrowed(LANES));
        let shared = Arc::default();
        let fleet = Self { api: api.clone(), for_kubelets, for_heartbeats, version, grace, heartbeat_period, shared };
        let (for_pods, for_nodes) = (fleet.clone(), fleet.clone());
        watch::start(api, &POD, move |update| for_pods.route(update, Object::node_name, Message::Pod))?;
        watch::start(api, &NODE, move |update| for_nodes.route(update, Object::name, Message::Node))?;
        volumes::start(&fleet)?;
        Ok(fleet)
    }

    fn route(&self, update: Update, node_of: fn(&Object) -> &str, message: fn(Object, bool) -> Message) {
        if let Some((object, exists)) = self.change_in(update) {
            self.tell(node_of(&object), message(object.clone(), exists));
        }
    }

    /// The changed object and whether it still exists. Any other update means that the watch broke, which is recorded.
    fn change_in(&self, update: Update) -> Option<(Object, bool)> {
        let cause = match update {
            Update::Changed(object) => return Some((object, true)),
            Update::Deleted(object) => return Some((object, false)),
            Update::Lost(cause) => cause,
            Update::Relisted(_) | Update::KindRemoved => "the watch could not be resumed".into(),
        };
        self.shared.lock().trouble.get_or_insert(format!("the simulated nodes lost track of the cluster: {cause}"));
        None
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
        self.boot(spec, None)
    }

    /// Boots a healthy machine that stands for a captured node.
    pub fn add_copy(&self, original: &Object) -> Result<()> {
        self.boot(&capture::node_spec(original), Some(original.clone()))
    }

    fn boot(&self, spec: &NodeSpec, original: Option<Object>) -> Result<()> {
        let (mailbox, inbox) = tokio::sync::mpsc::unbounded_channel();
        let (number, behaviours) = {
            let mut shared = self.shared.lock();
            shared.mailboxes.insert(spec.name.clone(), mailbox);
            shared.machines_made += 1;
            (shared.machines_made, shared.behaviours.clone())
        };
        let machine = node::Machine { spec: spec.clone(), original, number, version: self.version };
        let registration = Request::create(&NODE, "", &machine.registration(&self.api.clock));
        let node = self
            .api
            .call(&registration)
            .map_err(|error| Error::from(error).context(format_args!("cannot register {}", spec.name)))?;
        let kubelet = Kubelet::new(self.for_kubelets.clone(), machine, Object::new(node.body), behaviours);
        let (heartbeat, orders) = tokio::sync::mpsc::unbounded_channel();
        self.supervise(Heartbeat::new(self.for_heartbeats.clone(), self.heartbeat_period).run(orders));
        self.supervise(kubelet.run(inbox, heartbeat));
        Ok(())
    }

    fn supervise(&self, task: impl Future<Output = ()> + Send + 'static) {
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
    }

    pub fn set_fault(&self, node: &str, injection: Injection, present: bool) -> Result<()> {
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

    pub fn behaviours(&self) -> Vec<Behaviour> {
        self.shared.lock().behaviours.to_vec()
    }

    /// Later entries win.
    pub fn set_behaviours(&self, behaviours: Vec<Behaviour>) {
        let mut shared = self.shared.lock();
        shared.behaviours = behaviours.into();
        for mailbox in shared.mailboxes.values() {
            let _ = mailbox.send((Message::Behaviours(shared.behaviours.clone()), self.api.clock.busy()));
        }
    }
}
