//! A cluster that is only a list of objects, for tests of the guards.

use super::consequences::Reader;
use crate::{
    base::{Error, Result},
    k8s::{Kind, Object, Target, kind::SECRET, schema::Schema},
};

pub struct Cluster(pub Vec<Object>);

impl Reader for Cluster {
    fn list(&self, kind: &Kind, _: &str) -> Result<Option<Vec<Object>>> {
        Ok(Some(self.0.iter().filter(|object| object["kind"] == *kind.name).cloned().collect()))
    }

    fn pods_on(&self, node: &str) -> Result<Vec<Object>> {
        Ok(self.0.iter().filter(|object| object["kind"] == "Pod" && object.node_name() == node).cloned().collect())
    }

    fn schema(&self, kind: &Kind) -> Result<Schema> {
        Err(Error::cluster(format!("no schema for {kind}")))
    }

    fn get(&self, target: &Target) -> Result<Option<Object>> {
        Ok(self.0.iter().find(|object| object["kind"] == *target.kind.name && object.name() == target.name).cloned())
    }

    /// The account may do anything but delete a Secret.
    fn may(&self, verb: &str, target: &Target) -> Result<bool> {
        Ok((verb, &target.kind) != ("delete", &SECRET))
    }
}
