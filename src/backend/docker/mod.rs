//! What the kind and container backends share: knowing which containers are ours, and removing them.

pub mod records;
pub mod removal;
