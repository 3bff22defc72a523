//! Copying a cluster's shape, keeping it in a file, and rebuilding it on simulated nodes.

mod allowed;
mod file;
mod notes;
mod sanitize;
mod take;
pub mod twin;
