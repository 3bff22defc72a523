//! What machines would do: kubelets and a volume provisioner. Everything else is the real control plane.

mod admission;
mod container;
mod kubelet;
mod node;
mod pod;
mod pressure;
mod status;
mod volumes;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use kubelet::{Kubelet, Message};
use tokio::sync::mpsc::UnboundedSender;
pub use volumes::volume_source;

use crate::{
    clock::{Busy, Clock, lock},
    cluster::{
        Api, Request,
        watch::{self, Update},
    },
    model::{
        Error, Object, Result,
        behaviour::Behaviour,
        capture,
        fault::Fault,
        kind::{NODE, POD},
        spec::NodeSpec,
        version::Version,
    },
};

/// A time as the API writes it, in whole seconds.
fn stamp(clock: &Clock, time: Duration) -> String {
    let second = clock.timestamp(time).as_second();
    Timestamp::from_second(second).unwrap_or_default().to_string()
}

#[derive(Default)]
struct Switchboard {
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
    pub version: Version,
    board: Arc<Mutex<Switchboard>>,
}

impl Fleet {
    pub fn start(api: &Api, version: Version) -> Result<Self> {
        let fleet = Self { api: api.clone(), version, board: Arc::default() };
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

    /// The object and whether it still exists. Anything else means that we no longer know the cluster.
    fn change_in(&self, update: Update) -> Option<(Object, bool)> {
        let cause = match update {
            Update::Changed(object) => return Some((object, true)),
            Update::Deleted(object) => return Some((object, false)),
            Update::Lost(cause) => cause,
            Update::Relisted(_) | Update::KindRemoved => "the watch could not be resumed".into(),
        };
        lock(&self.board).trouble.get_or_insert(format!("the simulated nodes lost track of the cluster: {cause}"));
        None
    }

    fn tell(&self, node: &str, message: Message) -> bool {
        lock(&self.board)
            .mailboxes
            .get(node)
            .is_some_and(|mailbox| mailbox.send((message, self.api.clock.busy())).is_ok())
    }

    pub fn check(&self) -> Result<()> {
        lock(&self.board).trouble.as_ref().map_or(Ok(()), |trouble| Err(Error::cluster(trouble)))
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
            let mut board = lock(&self.board);
            board.mailboxes.insert(spec.name.clone(), mailbox);
            board.machines_made += 1;
            (board.machines_made, board.behaviours.clone())
        };
        let machine = node::Machine { spec: spec.clone(), original, number, version: self.version };
        let registration = Request::create(&NODE, "", &machine.registration(&self.api.clock));
        let node = self
            .api
            .call(&registration)
            .map_err(|error| Error::from(error).context(format_args!("cannot register {}", spec.name)))?;
        let kubelet = self
            .api
            .runtime
            .spawn(Kubelet::new(self.api.clone(), machine, Object::new(node.body), behaviours).run(inbox));
        let board = self.board.clone();
        self.api.runtime.spawn(async move {
            // A crashed kubelet would pass for a silent node.
            if let Err(crash) = kubelet.await {
                lock(&board).trouble = Some(format!("a simulated kubelet crashed: {crash}"));
            }
        });
        Ok(())
    }

    /// Switches a machine off for good. Its Node is the caller's to delete.
    pub fn remove(&self, node: &str) {
        lock(&self.board).mailboxes.remove(node);
    }

    pub fn set_fault(&self, node: &str, fault: Fault, present: bool) -> Result<()> {
        if self.tell(node, Message::Fault(fault, present)) || !present {
            return Ok(());
        }
        Err(Error::refused(format!("{node} has no machine behind it")).help("make nodes with cluster() or add_node()"))
    }

    /// Gives a machine a fault that no cure ends. A pressure is then reported, but evicts nothing.
    pub fn make_chronic(&self, node: &str, fault: Fault) {
        self.tell(node, Message::Chronic(fault));
    }

    /// Where a twin differs from the cluster that it stands for.
    pub fn caveats(&self) -> Vec<String> {
        lock(&self.board).caveats.clone()
    }

    pub fn set_caveats(&self, caveats: Vec<String>) {
        lock(&self.board).caveats = caveats;
    }

    pub fn behaviours(&self) -> Vec<Behaviour> {
        lock(&self.board).behaviours.to_vec()
    }

    /// Later entries win.
    pub fn set_behaviours(&self, behaviours: Vec<Behaviour>) {
        let mut board = lock(&self.board);
        board.behaviours = behaviours.into();
        for mailbox in board.mailboxes.values() {
            let _ = mailbox.send((Message::Behaviours(board.behaviours.clone()), self.api.clock.busy()));
        }
    }
}
