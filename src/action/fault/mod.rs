//! Faults of nodes, containers and the control plane.

super::actions! {
    partition,
    stop_kubelet,
    power_off,
    reboot,
    shut_down,
    report_not_ready,
    pressure,
    kill,
    hang,
    restart_component,
    heal,
}
