//! A cancellation flag, set when a signal arrives.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{Error, ErrorKind, Result};

#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    pub fn interrupt(&self) {
        self.0.store(true, SeqCst);
    }

    pub fn is_interrupted(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub fn check(&self) -> Result<()> {
        if self.is_interrupted() { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
    }
}
