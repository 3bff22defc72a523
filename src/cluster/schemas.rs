//! The server's own schemas. Each is large and costs the server work, so it is fetched only when it is needed.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Api, Request};
use crate::{
    base::{Error, Result},
    k8s::{Kind, schema::Schema},
};

pub struct Schemas {
    api: Api,
    by_api_version: Mutex<HashMap<String, Arc<Value>>>,
}

impl Schemas {
    pub fn new(api: Api) -> Self {
        Self { api, by_api_version: Mutex::default() }
    }

    /// Forgets what was learnt, after CRDs have come or changed.
    pub fn forget(&self) {
        self.by_api_version.lock().clear();
    }

    pub fn of(&self, kind: &Kind) -> Result<Schema> {
        let known = self.by_api_version.lock().get(&kind.api_version()).cloned();
        if let Some(schema) = known.and_then(|definitions| Schema::find(definitions, kind)) {
            return Ok(schema);
        }
        let unpublished = || Error::refused(format!("the server gives no schema for {}", kind.plural));
        let mut document = match self.api.call(&Request::path(format!("/openapi/v3{}", kind.api_path()))) {
            Err(error) if matches!(error.code(), Some(403 | 404 | 503)) => return Err(unpublished()),
            reply => reply?.body,
        };
        let definitions = Arc::new(document.pointer_mut("/components/schemas").map(Value::take).unwrap_or_default());
        self.by_api_version.lock().insert(kind.api_version(), definitions.clone());
        Schema::find(definitions, kind).ok_or_else(unpublished)
    }
}
