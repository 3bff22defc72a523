//! The cluster starts.

assert_eq(workers().len(), 3);
