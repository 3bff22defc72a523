//! Copying a cluster's shape, keeping it in a file, and rebuilding it on simulated nodes.

mod allowed;
mod distil;
mod file;
mod notes;
mod take;
pub(super) mod twin;
