//! Rebuilding a capture on a running control plane.
//!
//! Pods are made first, already bound to their nodes, and their controllers afterwards. So the controllers find
//! nothing to do, and no template needs to say where its pods go.

mod builder;
mod nodes;
mod pods;
mod verify;
mod workloads;

use std::collections::BTreeSet;

use serde_json::json;

use builder::Builder;

use crate::{
    base::Result,
    cluster::{Api, Request},
    k8s::{
        Json, Object,
        kind::{NAMESPACE, PDB, PRIORITY_CLASS, PV, PVC, RUNTIME_CLASS, SERVICE, SERVICE_ACCOUNT, STORAGE_CLASS},
        version::Version,
    },
    sim::{self, Fleet},
    spec::capture::Capture,
};

/// Fills a cluster whose nodes have just joined. Returns where the twin differs from the original.
pub fn build(api: &Api, fleet: &Fleet, capture: &Capture, check: &dyn Fn() -> Result<()>) -> Result<Vec<String>> {
    let builder = Builder::new(api, capture, check);
    // Pod Security labels and the default priority come later: they did not apply to pods older than themselves.
    builder.create(capture.all(&NAMESPACE), |_, namespace| drop(namespace["metadata"].remove_key("labels")))?;
    let is_own = |class: &&Object| !class.name().starts_with("system-");
    builder.create(capture.all(&PRIORITY_CLASS).filter(is_own), |_, class| drop(class.remove_key("globalDefault")))?;
    builder.create_all(&RUNTIME_CLASS)?;
    create_accounts(&builder)?;
    create_storage(&builder)?;

    let contested = pods::contested(capture);
    pods::place(&builder, &contested)?;
    nodes::make_unhealthy(&builder, fleet)?;
    pods::add_the_stuck(&builder, &contested)?;
    let default_priority = capture.all(&PRIORITY_CLASS).filter(|class| class["globalDefault"].is_true()).take(1);
    builder.patch(default_priority, |_| json!({ "globalDefault": true }))?;
    let labelled = capture.all(&NAMESPACE).filter(|namespace| namespace.labels().is_object());
    builder.patch(labelled, |namespace| json!({ "metadata": { "labels": namespace.labels() } }))?;

    workloads::take_over(&builder, &contested)?;
    builder.create_all(&PDB)?;
    builder.create(
        capture.all(&SERVICE).filter(|service| (service.namespace(), service.name()) != ("default", "kubernetes")),
        |_, _| {},
    )?;
    let differences = verify::verify(&builder)?;
    Ok(other_version(capture, fleet.version).into_iter().chain(capture.notes.clone()).chain(differences).collect())
}

fn other_version(capture: &Capture, running: Version) -> Option<String> {
    let Version { major, minor, .. } =
        Version::of_server(&capture.kubernetes).filter(|was| was.minor != running.minor)?;
    Some(format!(
        "the capture is of Kubernetes {major}.{minor}, but the twin runs {running}; --k8s chooses the version"
    ))
}

/// A pod is refused unless its ServiceAccount exists. Only the names are known, and only they matter.
fn create_accounts(builder: &Builder) -> Result<()> {
    let mut accounts: BTreeSet<_> =
        builder.capture.all(&NAMESPACE).map(|namespace| (namespace.name(), "default")).collect();
    for object in &builder.capture.objects {
        let specs = [&object["spec"], &object["spec"]["template"]["spec"]];
        accounts
            .extend(specs.iter().filter_map(|spec| Some((object.namespace(), spec["serviceAccountName"].as_str()?))));
    }
    builder.send(accounts.into_iter().map(|(namespace, name)| {
        let request = Request::create(&SERVICE_ACCOUNT, namespace, &json!({ "metadata": { "name": name } }));
        (SERVICE_ACCOUNT.named(namespace, name), request)
    }))
}

/// StorageClasses are created last, or a PVC without a class would be given the default one.
fn create_storage(builder: &Builder) -> Result<()> {
    builder.create(builder.capture.all(&PV), |_, volume| sim::set_source(volume))?;
    builder.create_all(&PVC)?;
    builder.create_all(&STORAGE_CLASS)?;
    builder.settle(|| verify::storage(builder))
}
