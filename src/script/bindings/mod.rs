//! The script API, by the sections of its reference.

mod builtins;
mod changing;
mod checking;
mod cluster;
mod looking;

use super::binder::{Applies, Binder};
use crate::model::{Kind, kind};

const ANY: Applies = |_| true;
const NODE: Applies = |own| *own == kind::NODE;
const POD: Applies = |own| *own == kind::POD;
const SERVICE: Applies = |own| *own == kind::SERVICE;
const BUDGET: Applies = |own| *own == kind::BUDGET;
const WORKLOAD: Applies = Kind::is_workload;
const ROLLS_OUT: Applies = Kind::rolls_out;

pub fn bind(binder: &mut Binder) {
    builtins::bind(binder);
    cluster::bind(binder);
    looking::bind(binder);
    changing::bind(binder);
    checking::bind(binder);
}
