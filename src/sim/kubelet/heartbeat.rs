//! A kubelet's Lease. It has a task of its own, so that no amount of work on pods can make a healthy node seem lost.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;

use super::RETRY_DELAY;
use crate::{
    clock::{Busy, Punctuality},
    cluster::{Api, Reply, Request},
    k8s::{Object, kind::LEASE},
    sim::node::{self, LEASE_NAMESPACE},
};

/// That of a real kubelet.
pub const PERIOD: Duration = Duration::from_secs(10);
const JITTER: f64 = 0.04;

/// The longest time between two beats.
pub fn longest_gap(period: Duration) -> Duration {
    period.mul_f64(1.0 + JITTER)
}

/// The Node whose Lease to renew from now on, or `None` to stop.
pub type Order = (Option<Object>, Busy);

pub struct Heartbeat {
    api: Api,
    period: Duration,
    last_beat: Duration,
    next_beat: Duration,
    /// Null when it must be looked up.
    lease_version: Value,
}

impl Heartbeat {
    pub fn new(api: Api, period: Duration) -> Self {
        Self { api, period, last_beat: Duration::ZERO, next_beat: Duration::ZERO, lease_version: Value::Null }
    }

    pub async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        let (clock, mut node) = (self.api.clock.clone(), None);
        loop {
            tokio::select! {
                order = orders.recv() => {
                    let Some((next, _busy)) = order else { return };
                    // Before stopping, renew a stale Lease: the grace period runs from the last renewal, which for a
                    // real kubelet is never older than this.
                    let is_stale = clock.now() > self.last_beat + longest_gap(PERIOD);
                    if let Some(node) = next.as_ref().or(node.as_ref().filter(|_| is_stale)) {
                        self.beat(node).await;
                    }
                    node = next;
                }
                () = clock.sleep_until(self.next_beat, Punctuality::Loose), if node.is_some() => {
                    if let Some(node) = &node {
                        self.beat(node).await;
                    }
                }
            }
        }
    }

    /// Like a real kubelet it replaces the version that it wrote last, which costs the server less than a patch.
    async fn beat(&mut self, node: &Object) {
        let (now, target) = (self.api.clock.now(), LEASE.named(LEASE_NAMESPACE, node.name()));
        let version_in = |reply: Reply| reply.body["metadata"]["resourceVersion"].clone();
        let mut lease = node::lease(node, &self.api.clock);
        lease["metadata"]["resourceVersion"] = match self.lease_version.take() {
            Value::Null => self.api.send(&Request::get(&target)).await.map_or(Value::Null, version_in),
            known => known,
        };
        // Replacing a Lease that does not exist creates it.
        self.lease_version = self.api.send(&Request::replace(&target, &lease)).await.map_or(Value::Null, version_in);
        if self.lease_version.is_null() {
            self.next_beat = now + RETRY_DELAY;
        } else {
            (self.last_beat, self.next_beat) = (now, now + self.period.mul_f64(1.0 + JITTER * fastrand::f64()));
        }
    }
}
