//! Requests to the API server, as plain values.

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use strum::Display;

use crate::{
    base::{Error, Result},
    k8s::{Kind, Target, managers},
};

/// Names come from users, and must stay one segment of the URL.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'`').add(b'\\');
const JSON: &str = "application/json";

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// It displays as kubectl's word for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum PatchType {
    Strategic,
    Merge,
    Json,
    Apply,
}

impl PatchType {
    fn content_type(self) -> &'static str {
        match self {
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Merge => "application/merge-patch+json",
            Self::Json => "application/json-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    method: Method,
    path: String,
    query: Vec<String>,
    content_type: &'static str,
    accept: &'static str,
    body: Vec<u8>,
    /// Whether sending it twice does no harm.
    repeatable: bool,
    /// The answer is a container's, and is not to be parsed.
    pub(super) verbatim: bool,
}

fn collection_path(kind: &Kind, namespace: &str) -> String {
    let scope = match namespace {
        "" => String::new(),
        namespace => format!("/namespaces/{}", escape(namespace)),
    };
    format!("{}{scope}/{}", kind.api_path(), kind.plural)
}

fn object_path(target: &Target) -> String {
    format!("{}/{}", collection_path(&target.kind, &target.namespace), escape(&target.name))
}

impl Request {
    pub fn path(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            query: vec![],
            content_type: JSON,
            accept: JSON,
            body: vec![],
            repeatable: true,
            verbatim: false,
        }
    }

    fn with_body(method: Method, path: String, body: &Value) -> Self {
        Self { method, body: body.to_string().into_bytes(), repeatable: false, ..Self::path(path) }
    }

    /// To a server other than the API server.
    pub fn post(path: &str, body: &Value) -> Self {
        Self::with_body(Method::POST, path.into(), body)
    }

    /// A write that refuses fields which the server does not know.
    fn write(method: Method, path: String, body: &Value) -> Self {
        Self::with_body(method, path, body).param("fieldManager", managers::OURS).param("fieldValidation", "Strict")
    }

    pub fn get(target: &Target) -> Self {
        Self::path(object_path(target))
    }

    /// A subresource that answers in plain text.
    pub fn text(target: &Target, subresource: &str) -> Self {
        Self { accept: "*/*", verbatim: true, ..Self::path(format!("{}/{subresource}", object_path(target))) }
    }

    /// A GET that the API server passes on to an endpoint of `service`. `url` is a path, perhaps with a query.
    pub fn through_service(service: &Target, port: i64, url: &str) -> Result<Self> {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        // The API server could resolve these itself, and answer for another of its paths.
        if percent_decode_str(path).decode_utf8_lossy().split('/').any(|segment| segment == "..") {
            return Err(Error::usage(format!("the path {path:?} may not contain `..`")));
        }
        let encode = |text| utf8_percent_encode(text, NOT_IN_URLS).to_string();
        let path = format!("{}:{port}/proxy/{}", object_path(service), encode(path.trim_start_matches('/')));
        Ok(Self { path, query: vec![encode(query)], ..Self::text(service, "").once() })
    }

    /// An empty namespace means all of them.
    pub fn list(kind: &Kind, namespace: &str) -> Self {
        Self::path(collection_path(kind, namespace))
    }

    pub fn create(kind: &Kind, namespace: &str, object: &Value) -> Self {
        Self::write(Method::POST, collection_path(kind, namespace), object)
    }

    pub fn replace(target: &Target, object: &Value) -> Self {
        Self::write(Method::PUT, object_path(target), object)
    }

    pub fn patch(target: &Target, style: PatchType, patch: &Value) -> Self {
        let request =
            Self { content_type: style.content_type(), ..Self::write(Method::PATCH, object_path(target), patch) };
        if style == PatchType::Apply { request.param("force", "true") } else { request }
    }

    /// The simulated kubelet's write. It is not strict, since older servers lack some fields.
    pub fn patch_status(target: &Target, style: PatchType, patch: &Value) -> Self {
        let request = Self::with_body(Method::PATCH, object_path(target) + "/status", patch);
        Self { content_type: style.content_type(), ..request }.param("fieldManager", "kubelet")
    }

    /// With a UID precondition, so that a new object with the same name is not deleted.
    pub fn delete(target: &Target, uid: &str, grace_seconds: Option<i64>) -> Self {
        Self::with_body(Method::DELETE, object_path(target), &delete_options(uid, grace_seconds))
    }

    /// The object stays until its dependents have gone, so that their end can be waited for.
    pub fn delete_with_dependents(target: &Target, uid: &str) -> Self {
        let options = json!({ "preconditions": { "uid": uid }, "propagationPolicy": "Foreground" });
        Self::with_body(Method::DELETE, object_path(target), &options)
    }

    pub fn evict(pod: &Target, uid: &str, grace_seconds: Option<i64>) -> Self {
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": pod.name, "namespace": pod.namespace },
            "deleteOptions": delete_options(uid, grace_seconds),
        });
        Self::with_body(Method::POST, object_path(pod) + "/eviction", &eviction)
    }

    pub fn param(mut self, name: &str, value: &str) -> Self {
        self.query.push(format!("{name}={}", escape(value)));
        self
    }

    pub fn dry_run(self) -> Self {
        self.param("dryRun", "All")
    }

    /// For a POST that only asks a question.
    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    /// Lets the server drop the fields that it does not know.
    pub fn lenient(mut self) -> Self {
        self.query.retain(|param| !param.starts_with("fieldValidation="));
        self
    }

    /// Writes under the name of the manager that has the fields already, so that they stay its own.
    pub fn managed_by(mut self, manager: &str) -> Self {
        self.query.retain(|param| !param.starts_with("fieldManager="));
        self.param("fieldManager", manager)
    }

    /// For `/apis`: every group with its versions, and whether each is fresh.
    pub fn aggregated(self) -> Self {
        let accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                      application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
        Self { accept, ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json", ..self }
    }

    /// For a poll, whose caller will ask again anyway.
    pub fn once(self) -> Self {
        Self { repeatable: false, ..self }
    }

    pub(super) fn may_be_repeated(&self) -> bool {
        self.repeatable
    }

    pub(super) fn to_http(&self) -> http::Result<http::Request<Vec<u8>>> {
        http::Request::builder()
            .method(self.method.clone())
            .uri(format!("{}?{}", self.path, self.query.join("&")))
            .header(http::header::CONTENT_TYPE, self.content_type)
            .header(http::header::ACCEPT, self.accept)
            .body(self.body.clone())
    }
}

fn delete_options(uid: &str, grace_seconds: Option<i64>) -> Value {
    json!({ "preconditions": { "uid": uid }, "gracePeriodSeconds": grace_seconds, "propagationPolicy": "Background" })
}
