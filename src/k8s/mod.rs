//! Kubernetes' own rules, as pure functions of JSON objects.

pub mod config;
pub mod explain;
pub mod fields;
#[cfg(test)]
pub mod fixtures;
pub mod hook;
pub mod jsonpath;
pub mod kind;
pub mod managers;
pub mod metadata;
pub mod node;
pub mod object;
pub mod pod;
pub mod quantity;
pub mod revert;
pub mod rollout;
pub mod schema;
pub mod selector;
pub mod stateful_set;
pub mod taint;
pub mod timers;
pub mod upgrade;
pub mod version;

pub use kind::{Kind, Target};
pub use object::{Json, Object, json_object};
