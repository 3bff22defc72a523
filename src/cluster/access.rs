//! Asking what we are allowed to do.

use serde_json::json;

use super::{Api, Request};
use crate::{
    base::Result,
    k8s::{Json, Target, kind::ACCESS_REVIEW},
};

impl Api {
    /// An empty name means any object, and an empty namespace all of them.
    pub fn may(&self, verb: &str, target: &Target, subresource: &str) -> Result<bool> {
        let review = json!({ "spec": { "resourceAttributes": {
            "verb": verb, "group": target.kind.group, "resource": target.kind.plural, "subresource": subresource,
            "namespace": target.namespace, "name": target.name,
        } } });
        Ok(self.call(&Request::create(&ACCESS_REVIEW, "", &review).repeatable())?.body["status"]["allowed"].is_true())
    }
}
