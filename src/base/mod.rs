//! What every other folder needs: errors, text, files, processes and signals. It knows nothing of Kubernetes.

pub mod duration;
pub mod error;
pub mod files;
pub mod inputs;
pub mod matching;
mod order;
pub mod process;
mod shard;
mod stop;
pub mod suspend;
pub mod text;
pub mod tokens;
pub mod workspace;

pub use error::{Error, ErrorKind, Location, Result};
pub use order::{CollectMap, Order};
pub use shard::Shard;
pub use stop::Stop;
pub use suspend::Stopwatch;
