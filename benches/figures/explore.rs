//! How fast `kubedrill explore` searches.

use crate::{
    Figure,
    measure::{in_repository, kubedrill, read_json, seconds},
};

pub fn speed() -> Vec<Figure> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let (report, mut command) = (folder.path().join("report.json"), kubedrill());
    command.args(["explore", "--config", "/dev/null", "--seed", "1", "--json"]).arg(&report);
    let minutes = seconds(command.arg(in_repository("tests/explore/mid-rollout/fixed.yaml"))) / 60.0;
    let rate = read_json(&report)["episodes"].as_f64().expect("it has the number of episodes") / minutes;
    vec![Figure::new("episodes of an exploration", format!("{rate:.0} a minute"), "30 a minute", rate >= 30.0)]
}
