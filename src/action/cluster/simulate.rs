//! Saying how simulated containers behave.

use indoc::indoc;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        form,
        options::Options,
    },
    base::Result,
    change::{ByHand, Operation, Wording},
    drill::Mention,
    event::Reach,
    spec::behaviour::{Behaviour, ContainerFate},
};

pub static ACTION: Definition = Definition {
    name: "simulate",
    on: On::Cluster,
    reach: Reach::Simulation,
    forms: &[form!(|call, options: Simulation| simulate(call, options))],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        Says how the [simulated containers](simulated-nodes.md#containers) of an image behave.

        | option | meaning |
        |---|---|
        | `image` | a pattern with `*` and `?`; required |
        | `state` | `"ready"`, `"never-ready"`, `"crash-loop"`, `"image-pull-error"`, `"complete"`, `"fail"` or `"running"`; required |
        | `after` | how long it takes to get there |
        | `real_too` | `true` if the real image behaves so too. Otherwise real nodes skip the scenario |
    "#},
    example: indoc! {r#"
        simulate(#{ image: "shop:*", state: "crash-loop" });
        web.set_image("shop:2");
        eventually("1m", || web.pods().some(|p| p.reason == "CrashLoopBackOff"));
    "#},
};

struct Simulation {
    behaviour: Behaviour,
    /// The real image behaves this way without simulation.
    real_too: bool,
}

argument!(Simulation, Options, |value| {
    let options = Options::new(value, &["image", "state", "after", "real_too"])?;
    let fate = |state: &Value| ContainerFate::parse(&arguments::string(state)?);
    // Invalid options are reported before missing ones, so that `check` can try one option at a time.
    let (after, real_too) = (options.get("after", arguments::duration)?, options.flag("real_too", false)?);
    options.get("state", fate)?;
    let image = WildMatch::new(&options.require("image", arguments::string)?);
    Ok(Self { behaviour: Behaviour { image, fate: options.require("state", fate)?, after }, real_too })
});

fn simulate(call: &Call, Simulation { behaviour, real_too }: Simulation) -> Result<()> {
    if !real_too {
        call.drill.requires("simulated")?;
    }
    let image = behaviour.image.clone();
    let wording = Wording::new("simulate", format_args!("{} for {image}", behaviour.fate), ByHand::Nothing);
    call.perform(Operation::Simulate(behaviour), wording).map(|_| call.mention(Mention::Image(image)))
}
