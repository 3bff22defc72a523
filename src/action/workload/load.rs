//! Giving a workload's simulated pods something to use, so that an HPA has metrics.

use std::time::Duration;

use indoc::indoc;
use serde_json::Value;

use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        form,
        options::Options,
    },
    base::{Error, Result},
    change::{ByHand, Operation, Wording},
    event::Reach,
    k8s::{
        Kind,
        quantity::{self, Resources},
    },
    spec::behaviour::{Load, Rule},
};

const REGISTRATION_TIMEOUT: Duration = Duration::from_secs(60);

pub static ACTION: Definition = Definition {
    name: "load",
    on: On::Each(Kind::is_workload),
    reach: Reach::Simulation,
    forms: &[form!(|call, usage: Usage| load(call, usage.0))],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        Sets the total usage of the workload's pods, as `cpu` and `memory` quantities such as `"1500m"` and `"2Gi"`. Its
        ready pods share that, and the [metrics API](simulated-nodes.md#load-and-the-hpa) reports it to any HPA. A
        resource that is left out keeps its last value. Real nodes skip the scenario.
    "#},
    example: indoc! {r#"
        web.load(#{ cpu: "900m" });
        assert_contains(exec(["kubectl", "top", "pods"]).stdout, "300m");
    "#},
};

struct Usage(Resources);

argument!(Usage, Options, |value| {
    let (options, mut usage) = (Options::new(value, &["cpu", "memory"])?, Resources::new());
    for resource in ["cpu", "memory"] {
        usage.extend(options.get(resource, amount)?.map(|amount| (resource.into(), amount)));
    }
    if usage.is_empty() { Err(Error::usage("a load needs `cpu`, `memory` or both")) } else { Ok(Self(usage)) }
});

fn amount(value: &Value) -> Result<i128> {
    let text = if value.is_number() { value.to_string() } else { arguments::string(value)? };
    let help = r#"write it as in a pod's requests, like 2, "500m" or "1Gi""#;
    quantity::parse(&text)
        .ok_or_else(|| Error::usage(format!("{text:?} is not a quantity, or is too large")).help(help))
}

fn load(call: &Call, usage: Resources) -> Result<()> {
    let drill = call.drill;
    drill.changes().check_allowed().and_then(|()| drill.requires("simulated"))?;
    call.object()?;
    let session = drill.session()?;
    let fleet = session.backend.fleet().ok_or_else(|| Error::skipped("it needs simulated nodes"))?;
    let api = fleet.serve_metrics()?;
    let is_served = &mut || Ok(session.api.get(&api)?.is_some_and(|api| api.has_condition("Available")));
    if !drill.waiter().until(REGISTRATION_TIMEOUT, is_served)? {
        return Err(
            Error::cluster(format!("{api} did not become available")).help("delete one that the scenario has made")
        );
    }
    let load = Load { workload: call.target().clone(), usage };
    let wording = Wording::new("simulate", format_args!("a load of {load}"), ByHand::Nothing);
    call.perform(Operation::Simulate(Rule::Load(load)), wording).map(drop)
}
