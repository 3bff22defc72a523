//! How far a change can reach. The guards judge by it, and a runbook's blast radius is written from it.

/// Every action states one. There is no default, and the guards match on all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The objects that it writes, and whatever Kubernetes does in answer.
    Objects,
    /// A node, and each pod that can be evicted from it.
    Drain,
    /// A machine fails. With `ends_pods`, no toleration saves its pods.
    Machine { ends_pods: bool },
    /// The processes of one container.
    Container,
    /// A component that the whole cluster depends on.
    ControlPlane,
    /// It only ends faults that the scenario caused.
    OwnFaults,
    /// A machine joins the cluster.
    NewNode,
    /// Only what simulated nodes do. Real nodes are not touched.
    Simulation,
    /// A program runs, and no guard can see what it does.
    Anything,
}
