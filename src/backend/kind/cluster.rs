//! One kind cluster of ours, from its creation to its removal.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use serde_json::{Map, Value, json};

use super::{NAME, images, tools};
use crate::{
    backend::{docker::records::Record, existing::timings},
    base::{CollectMap, Error, Result, Stop, files, text::count},
    cluster::{Api, Connection, PatchType, Request},
    event::{Event, Notify},
    k8s::{
        Object,
        kind::{NODE, POD},
        taint::Taint,
    },
    spec::{ClusterSpec, NodeSpec},
};

const READY_TIMEOUT: Duration = Duration::from_secs(300);

pub struct Cluster {
    pub spec: ClusterSpec,
    pub record: Record,
    /// Its nodes when it was new.
    fresh_nodes: Vec<Value>,
}

/// What a scenario could leave changed on the nodes.
fn nodes_of(api: &Api) -> Result<Vec<Value>> {
    let describe = |node: &Object| {
        let taints: Vec<String> = Taint::all_on(node).iter().map(ToString::to_string).collect();
        json!([node.uid(), node.labels(), taints, node.is_cordoned(), node.is_ready()])
    };
    Ok(api.list(&NODE, "")?.iter().map(describe).collect())
}

impl Cluster {
    /// A name for a cluster that does not exist yet.
    pub fn plan(spec: &ClusterSpec) -> Result<Self> {
        Ok(Self { spec: spec.clone(), record: Record::create(NAME)?, fresh_nodes: vec![] })
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.record.folder().join("kubeconfig")
    }

    pub fn connect(&self) -> Result<Connection> {
        Connection::open(Some(&self.kubeconfig()), &format!("kind-{}", self.record.name))
    }

    pub fn create(&mut self, config: &Value, image: &str, loads: &[String], notify: Notify, stop: &Stop) -> Result<()> {
        let (name, nodes) = (&self.record.name, self.spec.nodes());
        notify(Event::Progress {
            activity: format!("creating the kind cluster {name} with {}", count(nodes.len(), "node")),
        });
        let config_file = self.record.folder().join("kind.json");
        files::write_whole(&config_file, &config.to_string())?;
        let (config_file, kubeconfig) = (config_file.to_string_lossy(), self.kubeconfig());
        let files = ["--config", &config_file, "--kubeconfig", &kubeconfig.to_string_lossy()];
        tools::kind(&[&["create", "cluster", "--name", name, "--image", image], &files[..]].concat(), stop, || {
            Error::cluster("kind could not create the cluster").help(
                "see https://kind.sigs.k8s.io/docs/user/known-issues/; too little memory and inotify limits are common",
            )
        })?;
        for image in loads {
            notify(Event::Progress { activity: format!("loading {image}") });
            images::load_image(image, name, &self.record.folder().join("image.tar"), stop)?;
        }
        notify(Event::Progress { activity: "waiting for the nodes".into() });
        let connection = self.connect()?;
        let api = &connection.api;
        await_ready(api, &nodes, stop)?;
        // kind ignores a patch that does not fit its version of kubeadm's configuration.
        timings::require(api, &self.spec)
            .map_err(|error| Error::cluster(format!("kind ignored a setting: {error}")))?;
        nodes.iter().try_for_each(|node| configure(api, node))?;
        self.fresh_nodes = nodes_of(api)?;
        Ok(())
    }

    /// Whether it can serve another scenario.
    pub fn is_as_new(&self, api: &Api) -> bool {
        nodes_of(api).is_ok_and(|nodes| nodes == self.fresh_nodes)
    }

    pub fn remove(self) -> Result<()> {
        tools::remove_cluster(&self.record.name).map(|()| self.record.erase())
    }
}

/// Until the nodes take pods and kind's own pods run, DNS among them.
fn await_ready(api: &Api, wanted: &[NodeSpec], stop: &Stop) -> Result<()> {
    let start = Instant::now();
    loop {
        let (nodes, pods) = (api.list(&NODE, "")?, api.list(&POD, "kube-system")?);
        let takes_pods = |node: &Object| node.is_ready() && !Taint::all_on(node).iter().any(Taint::marks_unready);
        let late = wanted.iter().filter(|spec| !nodes.iter().any(|node| node.name() == spec.name && takes_pods(node)));
        let late_pods = pods.iter().filter(|pod| !pod.is_serving()).map(|pod| format!("pod/{}", pod.name()));
        let late: Vec<String> = late.map(|spec| format!("node/{}", spec.name)).chain(late_pods).collect();
        if late.is_empty() {
            return Ok(());
        }
        if start.elapsed() > READY_TIMEOUT {
            let error = Error::cluster(format!("the kind cluster was not ready after {} s", READY_TIMEOUT.as_secs()));
            return Err(error
                .detail("not ready", late)
                .help("give Docker more memory and CPUs, or ask for fewer nodes"));
        }
        stop.check()?;
        std::thread::sleep(Duration::from_millis(500));
    }
}

/// Gives a node its pool's labels, taints and extended resources.
fn configure(api: &Api, node: &NodeSpec) -> Result<()> {
    let target = NODE.named("", &node.name);
    let taints: Vec<Value> = node.taints.iter().map(Taint::to_json).collect();
    let patch = json!({ "metadata": { "labels": node.labels }, "spec": { "taints": taints } });
    api.call(&Request::patch(&target, PatchType::Merge, &patch))?;
    let extended: Map<_, _> = node
        .capacity
        .iter()
        .filter(|(name, _)| name.contains('/'))
        .map(|(name, amount)| (name.clone(), json!(amount)))
        .collect_map();
    if !extended.is_empty() {
        let patch = json!({ "status": { "capacity": extended, "allocatable": extended } });
        api.call(&Request::patch_status(&target, PatchType::Merge, &patch))?;
    }
    Ok(())
}
