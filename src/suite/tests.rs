use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;
use crate::{backend::Backend, base::Result, event::Notify, k8s::version::Version, spec::ClusterSpec};

/// A launcher that starts no cluster. Each launch blocks until its maximum number of launches are running.
struct Limited {
    limit: std::sync::Barrier,
    launches: AtomicUsize,
}

impl Launcher for Limited {
    fn name(&self) -> &'static str {
        "limited"
    }

    fn version(&self) -> Version {
        Version::default()
    }

    fn has_real_pods(&self) -> bool {
        false
    }

    fn launch(&self, _: &ClusterSpec, _: Notify, _: &Stop) -> Result<Box<dyn Backend>> {
        self.limit.wait();
        self.launches.fetch_add(1, SeqCst);
        Err(Error::skipped("no cluster"))
    }

    fn most_at_once(&self) -> Option<usize> {
        Some(2)
    }
}

#[test]
fn a_launchers_limit_outranks_the_jobs() {
    let launcher = Arc::new(Limited { limit: std::sync::Barrier::new(2), launches: 0.into() });
    let most = Arc::new(AtomicUsize::new(0));
    let seen = most.clone();
    let on_tally = Box::new(move |tally: Tally| _ = seen.fetch_max(tally.started - tally.finished, SeqCst));
    let suite = Suite { jobs: 8, repeat: 8, on_tally, ..Suite::new(vec![launcher.clone()]) };
    let scenarios = [Scenario {
        inputs: Default::default(),
        path: "a.rhai".into(),
        header_error: None,
        header: Default::default(),
        text: Ok("workers();".into()),
    }];
    assert_eq!(suite.run(&scenarios).len(), 8);
    assert_eq!((launcher.launches.load(SeqCst), most.load(SeqCst)), (8, 2));
}
