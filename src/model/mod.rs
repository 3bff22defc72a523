//! Plain data and pure rules. Nothing here does I/O.

pub mod behaviour;
pub mod capture;
pub mod duration;
pub mod error;
pub mod event;
pub mod explain;
pub mod fault;
pub mod fields;
pub mod finding;
pub mod guards;
pub mod jsonpath;
pub mod kind;
pub mod managers;
pub mod matching;
pub mod metadata;
pub mod object;
pub mod pod;
pub mod procedure;
pub mod quantity;
pub mod revert;
pub mod rollout;
pub mod roster;
pub mod schema;
pub mod secrets;
pub mod selector;
pub mod spec;
pub mod stateful_set;
pub mod taint;
pub mod text;
pub mod timers;
pub mod tokens;
pub mod version;

pub use error::{Error, ErrorKind, Location, Result};
pub use kind::{Kind, Target};
pub use object::{Json, Object};
