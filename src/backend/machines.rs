//! Faults on real machines, through commands with placeholders.

use crate::{
    base::{Error, Result},
    change::fault::{Fault, FaultCommands, FaultKind},
    cluster::{Api, Request},
    k8s::{Json, Object, kind::NODE, metadata::ZONE_LABEL},
};

pub trait Machines: Send + Sync {
    /// Skips, with the reason, if there are no commands for this fault.
    fn supports(&self, fault: &FaultKind) -> Result<()>;
    /// `node` is where the fault's target is. A managed control plane has none.
    fn commands(&self, fault: &Fault, node: Option<&Object>) -> Result<FaultCommands>;

    fn commands_for(&self, api: &Api, fault: &Fault) -> Result<FaultCommands> {
        let Some(name) = fault.target.host() else {
            return self.commands(fault, api.list(&NODE, "")?.iter().find(|node| node.is_control_plane()));
        };
        // Use list and not get, since a dry run's account may have only the `list` verb.
        let request = Request::list(&NODE, "").param("fieldSelector", &format!("metadata.name={name}"));
        let found = api.runtime.block_on(api.listing(&NODE, request))?.objects.pop();
        self.commands(fault, Some(&found.ok_or_else(|| Error::refused(format!("node/{name} does not exist")))?))
    }
}

/// What can stand in braces in an argument of a command.
pub const PLACEHOLDERS: [&str; 11] = [
    "node",
    "address",
    "zone",
    "provider_id",
    "instance",
    "namespace",
    "pod",
    "container",
    "container_id",
    "component",
    "seconds",
];

fn values_of(node: &Object) -> [(&'static str, String); 5] {
    let internal = node["status"]["addresses"].items().iter().find(|address| address["type"] == "InternalIP");
    let provider_id = node["spec"]["providerID"].text();
    [
        ("node", node.name()),
        ("address", internal.map_or("", |address| address["address"].text())),
        ("zone", node.labels()[ZONE_LABEL].text()),
        ("provider_id", provider_id),
        ("instance", provider_id.rsplit('/').next().unwrap_or_default()),
    ]
    .map(|(name, value)| (name, value.into()))
}

/// A node reports most of these values itself, and ssh would hand them to a shell. So only plain ones are filled in.
pub fn fill_in(word: &str, fault: &Fault, node: Option<&Object>) -> Result<String> {
    let values: Vec<_> = fault.values().into_iter().chain(node.into_iter().flat_map(values_of)).collect();
    values.iter().try_fold(word.to_owned(), |word, (name, value)| {
        let placeholder = format!("{{{name}}}");
        let is_plain = value.starts_with(char::is_alphanumeric)
            && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c));
        if is_plain || !word.contains(&placeholder) {
            return Ok(word.replace(&placeholder, value));
        }
        Err(Error::usage(format!("the {placeholder} of {} is {value:?}, which cannot go into a command", fault.target)))
    })
}
