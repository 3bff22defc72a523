//! Making a used control plane as it was after its start, and verifying that it is.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    Connected,
    components::API_SERVER,
    etcd::{Contents, Etcd, Keys},
};
use crate::{
    base::{Error, Order, Result, Stop},
    clock::LONGEST_STEP,
    cluster::{Api, Request},
    k8s::{
        Json, Object,
        kind::{POD, PVC, SERVICE},
    },
};

const PROBE: &str = "kubedrill-probe";
/// The API server renews its own Lease, and deletes and makes it anew if it has expired.
const OWN_LEASE: &str = "/registry/leases/kube-system/apiserver-";
/// The API server reloads its admission policies and its OpenAPI index once a second.
const RELOAD: Duration = Duration::from_millis(1200);
/// It remembers tokens, quotas and limit ranges for up to 30 s. Only a virtual clock can afford to wait for that.
const EXPIRY: Duration = Duration::from_secs(31);

/// What a control plane held, and how it answered, before it had any node.
pub struct InitialState {
    contents: Contents,
    answers: BTreeMap<&'static str, Value>,
}

/// Answers that come from the API server's caches, by what they show.
fn answers(api: &Api) -> Result<BTreeMap<&'static str, Value>> {
    let admitted = |kind, spec: Value| -> Result<Value> {
        let object = json!({ "metadata": { "name": PROBE }, "spec": spec });
        let reply = api.call(&Request::create(kind, "default", &object).dry_run())?;
        let object = Object::new(reply.body);
        Ok(json!([object["spec"], object.labels(), object.annotations(), reply.warnings]))
    };
    // A token's volume would get a random name.
    let pod = json!({ "containers": [{ "name": "main", "image": "none" }], "automountServiceAccountToken": false });
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    Ok(BTreeMap::from([
        ("discovery", api.call(&Request::path("/apis").aggregated())?.body),
        ("OpenAPI index", api.call(&Request::path("/openapi/v3"))?.body),
        ("admission of a pod", admitted(&POD, pod)?),
        ("admission of a PersistentVolumeClaim", admitted(&PVC, claim)?),
    ]))
}

fn create_service(spec: &Value) -> Request {
    Request::create(&SERVICE, "default", &json!({ "metadata": { "name": PROBE }, "spec": spec }))
}

/// The allocators of Service addresses and node ports read etcd again only when they next allocate.
fn reload_allocators(api: &Api) -> Result<()> {
    let created = api.call(&create_service(&json!({ "type": "NodePort", "ports": [{ "port": 1 }] })))?;
    let service = Object::new(created.body);
    api.call(&Request::delete(&SERVICE.target(&service), service.uid(), None))?;
    Ok(())
}

/// Fails unless a new Service could have the address and the node ports that this one had.
fn verify_released(api: &Api, service: &Object) -> Result<()> {
    let spec = &service["spec"];
    let taken = spec["ports"].items().iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let port = |number: &Value| json!({ "name": format!("port-{number}"), "port": number, "nodePort": number });
    let mut ports: Vec<Value> = taken.filter(|number| number.is_number()).map(port).collect();
    // TCP and UDP can share one.
    ports.order_by_key(|port| port["port"].int());
    ports.dedup();
    let spec = match spec["clusterIP"].text() {
        "" | "None" => return Ok(()),
        address if ports.is_empty() => json!({ "clusterIP": address, "ports": [{ "port": 1 }] }),
        address => json!({ "clusterIP": address, "type": "NodePort", "ports": ports }),
    };
    api.call(&create_service(&spec).dry_run())?;
    Ok(())
}

fn first_difference<'a>(found: &'a Keys, wanted: &'a Keys) -> Option<&'a String> {
    let mut keys = found.keys().chain(wanted.keys()).filter(|key| !key.starts_with(OWN_LEASE));
    keys.find(|key| found.get(*key) != wanted.get(*key))
}

impl InitialState {
    pub fn record(connected: &Connected) -> Result<Self> {
        let (answers, contents) = (answers(&connected.api)?, Etcd::of(connected)?.read(&Contents::default())?);
        // Restoring to nothing would look like success.
        if contents.keys.is_empty() || contents.keys.values().any(String::is_empty) {
            return Err(Error::cluster("etcd's answer could not be read"));
        }
        Ok(Self { contents, answers })
    }

    /// The controllers must have been stopped. After an error the control plane may not be used again.
    pub fn restore(&self, connected: &Connected, stop: &Stop) -> Result<()> {
        let mut services = connected.api.list(&SERVICE, "")?;
        services.retain(|service| (service.namespace(), service.name()) != ("default", "kubernetes"));
        // The API server can react to the first attempt, as when it sees a Service return before its IPAddress.
        let attempt = || self.attempt(connected, &services, stop);
        attempt().or_else(|_| connected.plane.host.check().and_then(|()| attempt()))
    }

    /// `services` are those that the scenario left.
    fn attempt(&self, connected: &Connected, services: &[Object], stop: &Stop) -> Result<()> {
        let (api, etcd) = (&connected.api, Etcd::of(connected)?);
        etcd.restore(&self.contents)?;
        if api.clock.is_virtual() {
            connected.pass(EXPIRY, LONGEST_STEP, stop)?;
        }
        connected.pass(RELOAD, RELOAD, stop)?;
        connected.poll(API_SERVER, stop, || !api.clock.is_virtual() || api.clock.wait_until_quiet(RELOAD), || {})?;
        reload_allocators(api)?;

        let answers = answers(api)?;
        if let Some((subject, _)) = answers.iter().find(|(subject, answer)| self.answers[**subject] != **answer) {
            return Err(Error::cluster(format!("the API server's {subject} is not as it was")));
        }
        services.iter().try_for_each(|service| verify_released(api, service))?;
        match first_difference(&etcd.read(&self.contents)?.keys, &self.contents.keys) {
            Some(key) => Err(Error::cluster(format!("etcd's key {key} is not as it was"))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_key_that_is_new_missing_or_changed_is_a_difference_except_the_api_servers_lease() {
        let lease = format!("{OWN_LEASE}x");
        let keys = |pairs: &[(&str, &str)]| -> Keys {
            pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
        };
        let wanted = keys(&[("a", "1"), (&lease, "1")]);
        let difference = |found: &[(&str, &str)]| first_difference(&keys(found), &wanted).cloned();
        assert_eq!(difference(&[("a", "1"), (&lease, "2")]), None);
        assert_eq!(difference(&[("a", "2"), (&lease, "1")]).unwrap(), "a");
        assert_eq!(difference(&[("a", "1"), ("b", "1"), (&lease, "1")]).unwrap(), "b");
        assert_eq!(difference(&[(&lease, "1")]).unwrap(), "a");
        assert_eq!(difference(&[("a", "1")]), None);
    }
}
