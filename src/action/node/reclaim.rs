//! A spot interruption.

use std::time::Duration;

use indoc::indoc;
use serde_json::Value;

use super::{
    cloud::{self, Cloud},
    cordon,
    drain::{DrainOptions, Evictions},
};
use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        form,
        options::Options,
    },
    base::{ErrorKind, Result, duration, text::count},
    change::fault::{Fault, FaultKind, FaultTarget},
    drill::Handle,
    event::Reach,
    k8s::kind::NODE,
    sim::Primitive,
    spec::Provider,
};

pub static ACTION: Definition = Definition {
    name: "reclaim",
    on: On::All(|kind| *kind == NODE),
    reach: Reach::Simulation,
    forms: &[form!(|call, options: Option<Interruption>| reclaim(call, options.unwrap_or_default()))],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        Interrupts [spot nodes](upgrades.md#spot-nodes), all at the same time. The provider gives notice and reacts as
        it really would, and then the machine is gone for good. The call returns then; the cloud deletes the Node later.

        The option `provider` is `"eks"`, `"gke"` or `"aks"`; by default the cluster's, or the one that the node's spot
        label names, or `"eks"`. `notice` replaces that provider's. Real nodes skip the scenario.
    "#},
    example: indoc! {r#"
        let spot = add_node("general");
        spot.reclaim(#{ provider: "gke", notice: "20s" });
        eventually("2m", || !spot.exists);
    "#},
};

static SHUTDOWN: FaultKind = cloud::for_good("shutdown", Primitive::ShutDown);

#[derive(Default)]
struct Interruption {
    provider: Option<Provider>,
    notice: Option<Duration>,
}

argument!(Interruption, Options, |value: &Value| {
    let options = Options::new(value, &["provider", "notice"])?;
    let provider = options.get("provider", |name| Provider::parse(&arguments::string(name)?))?;
    Ok(Self { provider, notice: options.get("notice", arguments::duration)? })
});

fn reclaim(call: &Call, Interruption { provider, notice }: Interruption) -> Result<()> {
    cloud::require_simulated(call, "a spot interruption")?;
    call.targets.iter().try_for_each(|node| cloud::pool_of(node).map(drop))?;
    let by_label = Provider::of_spot_node(call.object()?.labels());
    let provider = provider.or(call.drill.session()?.spec.provider).or(by_label).unwrap_or(Provider::Eks);
    let notice = notice.unwrap_or(Duration::from_secs(if provider == Provider::Eks { 120 } else { 30 }));
    let names: Vec<&str> = call.targets.iter().map(Handle::name).collect();
    let instruction = format!(
        "interrupt {} with your provider's fault injection, at a notice of {}: {}",
        count(names.len(), "spot node"),
        duration::format(notice),
        names.join(", ")
    );
    cloud::as_one_step(call, "reclaim", instruction, || interrupt(call, provider, notice))
}

fn interrupt(call: &Call, provider: Provider, notice: Duration) -> Result<()> {
    let (mut cloud, deadline) = (Cloud::new(call, cloud::boot_of(call, call.targets)?), call.drill.now() + notice);
    let remaining = || deadline.saturating_sub(call.drill.now());
    for node in call.targets {
        match provider {
            Provider::Eks => match cloud.launch(node) {
                // A pool that is out of stock gets no replacement, and loses the node all the same.
                Err(error) if error.kind != ErrorKind::Refused => return Err(error),
                _ => cordon::set(&call.on(node), true)?,
            },
            Provider::Aks => cordon::set(&call.on(node), true)?,
            // The second half of the notice is kept for the system's own pods.
            Provider::Gke => {
                let fault = call.fault(&SHUTDOWN, FaultTarget::Node(node.name().into()))?;
                call.inject(Fault { period: Some(notice / 2), ..fault })?;
            }
        }
    }
    if provider != Provider::Gke && !notice.is_zero() {
        let (mut evictions, _) = Evictions::list(call, &DrainOptions::of_provider(), |_| false)?;
        cloud.evict(&mut evictions, remaining())?;
    }
    cloud.pause(remaining())?;
    call.targets.iter().try_for_each(|node| cloud.terminate(node))?;
    cloud.await_machines()
}
