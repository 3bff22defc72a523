//! Large clusters: zone outages on 1,000 nodes with 10,000 pods, and full nodes.

use std::collections::BTreeSet;

use crate::{
    Figure,
    measure::{Profile, items, kubectl, profile, run},
};

fn outage_on(nodes: usize) -> Profile {
    let mut command = run("benches/scripts/zone-outage.rhai");
    command.env("PATH", format!("{}:{}", kubectl().display(), std::env::var("PATH").unwrap_or_default()));
    let outage = profile(command.args(["--set", &format!("nodes={nodes}")]));
    let Profile { own_cpu, control_plane_cpu, own_peak, marked, .. } = outage;
    let (whole, cluster) = (&outage.report["wall_seconds"], cluster_seconds(&outage));
    println!("       {nodes} nodes: {whole} s in all; the outage, {cluster:.0} s in {marked:.1} s");
    println!(
        "       CPU: ours {own_cpu:.1} s, the control plane's {control_plane_cpu:.1} s; our peak {own_peak:.0} MB"
    );
    outage
}

fn cluster_seconds(outage: &Profile) -> f64 {
    outage.report["steps"][0]["cluster_seconds"].as_f64().expect("the outage is a step")
}

/// The timeline has every change to a node's readiness or taints.
fn healthy_nodes_touched(outage: &Profile) -> usize {
    let named_in = |kind: &str, field: &str| -> BTreeSet<&str> {
        let events = items(&outage.report["timeline"]).iter().filter(|event| event["type"] == kind);
        events.filter_map(|event| event[field].as_str()).collect()
    };
    let (changed, lost) = (named_in("node", "name"), named_in("fault", "node"));
    assert!(!lost.is_empty() && changed.is_superset(&lost), "the timeline shows the lost nodes");
    changed.len() - lost.len()
}

pub fn zone_outage() -> Vec<Figure> {
    let (small, large) = (outage_on(100), outage_on(1000));
    let times = cluster_seconds(&large) / large.marked;
    let touched = healthy_nodes_touched(&small) + healthy_nodes_touched(&large);
    let share = 100.0 * large.own_cpu / large.control_plane_cpu;
    let (cpu_growth, memory_growth) = (large.own_cpu / small.own_cpu, large.own_peak / small.own_peak);
    vec![
        Figure::new(
            "zone outage on 1,000 nodes, against real time",
            format!("{times:.1} times"),
            "5 times",
            times >= 5.0,
        ),
        Figure::new("healthy nodes tainted", touched, "none", touched == 0),
        Figure::new("our CPU, against the control plane's", format!("{share:.0}%"), "under 20%", share < 20.0),
        Figure::new("our memory", format!("{:.0} MB", large.own_peak), "400 MB", large.own_peak <= 400.0),
        Figure::new("our CPU, from 100 nodes to 1,000", format!("{cpu_growth:.1}-fold"), "12-fold", cpu_growth <= 12.0),
        Figure::new(
            "our memory, from 100 nodes to 1,000",
            format!("{memory_growth:.1}-fold"),
            "12-fold",
            memory_growth <= 12.0,
        ),
    ]
}

const ONE_DEPLOYMENT: &str = "benches/scripts/one-deployment.rhai";

pub fn one_deployment() -> Vec<Figure> {
    let outage = profile(&mut run(ONE_DEPLOYMENT));
    let [cluster, wall] =
        ["cluster_seconds", "wall_seconds"].map(|key| outage.report[key].as_f64().expect("it is a time"));
    let Profile { own_cpu, control_plane_cpu, own_peak, .. } = outage;
    println!(
        "       CPU: ours {own_cpu:.1} s, the control plane's {control_plane_cpu:.1} s; our peak {own_peak:.0} MB"
    );
    let result = format!("{:.1} times ({cluster:.0} s in {wall:.0} s)", cluster / wall);
    vec![Figure::new(
        "10,000 pods of one Deployment, against its cluster time",
        result,
        "3 times",
        cluster / wall >= 3.0,
    )]
}

/// On the same nodes, and less what those cost when they are empty.
pub fn density() -> Vec<Figure> {
    const NODES: f64 = 20.0;
    let cpu = |pods: f64| {
        let settings = [format!("nodes={NODES}"), format!("pods_per_node={pods}"), "outage=false".into()];
        profile(run(ONE_DEPLOYMENT).args(settings.iter().flat_map(|setting| ["--set", setting]))).own_cpu
    };
    let empty = cpu(0.0);
    let [sparse, full] = [10.0, 110.0].map(|pods| 1000.0 * (cpu(pods) - empty) / (NODES * pods));
    let result = format!("{:.1} times ({full:.1} ms against {sparse:.1} ms)", full / sparse);
    vec![Figure::new("our CPU for a pod, at 110 to a node against 10", result, "1.5 times", full / sparse <= 1.5)]
}
