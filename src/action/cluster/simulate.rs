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
    base::{Error, Result},
    change::{ByHand, Operation, Wording},
    drill::Mention,
    event::Reach,
    spec::behaviour::{Behaviour, ContainerFate, Program, Rule},
};

pub static ACTION: Definition = Definition {
    name: "simulate",
    on: On::Cluster,
    reach: Reach::Simulation,
    forms: &[form!(|call, options: Simulation| simulate(call, options))],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        Says how [simulated containers](simulated-nodes.md#containers) behave. It needs `image` or `container`, and at
        least one of `state`, `exit_code` and `stop_after`.

        | option | meaning |
        |---|---|
        | `image` | only containers of this image: a pattern with `*` and `?` |
        | `container` | only containers of this name |
        | `state` | `"ready"`, `"never-ready"`, `"crash-loop"`, `"image-pull-error"`, `"complete"`, `"fail"` or `"running"` |
        | `after` | how long it takes to get there |
        | `exit_code` | the code that it ends with: when its work is done, or for a server, after SIGTERM |
        | `stop_after` | how long it takes to stop on SIGTERM. Past the grace period it is killed, with 137 |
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
    let options =
        Options::new(value, &["image", "container", "state", "after", "exit_code", "stop_after", "real_too"])?;
    // Invalid options are reported before missing ones, so that `check` can try one option at a time.
    let program = Program {
        fate: options.get("state", |state| ContainerFate::parse(&arguments::string(state)?))?,
        after: options.get("after", arguments::duration)?,
        exit_code: options.get("exit_code", exit_code)?,
        stop_after: options.get("stop_after", arguments::duration)?,
    };
    let (container, real_too) = (options.get("container", arguments::string)?, options.flag("real_too", false)?);
    let image = match options.get("image", arguments::string)? {
        None if container.is_some() => "*".into(),
        _ => options.require("image", arguments::string)?,
    };
    if program.after.is_some() || program == Program::default() {
        options.require("state", |_| Ok(()))?;
    }
    match (program.fate, program.exit_code) {
        (Some(ContainerFate::Complete), Some(1..)) | (Some(ContainerFate::Fail), Some(0)) => {
            Err(Error::usage("`exit_code` contradicts `state`")
                .help(r#""complete" exits with 0, and "fail" with any other code"#))
        }
        _ => Ok(Self { behaviour: Behaviour { image: WildMatch::new(&image), container, program }, real_too }),
    }
});

fn exit_code(value: &Value) -> Result<i64> {
    let code = value.as_i64().filter(|code| (0..=255).contains(code));
    code.ok_or_else(|| Error::usage(format!("{value} is not an exit code, which is a whole number from 0 to 255")))
}

fn simulate(call: &Call, Simulation { behaviour, real_too }: Simulation) -> Result<()> {
    if !real_too {
        call.drill.requires("simulated")?;
    }
    let wording =
        Wording::new("simulate", format_args!("{} for {}", behaviour.program, behaviour.subject()), ByHand::Nothing);
    call.perform(Operation::Simulate(Rule::Behaviour(behaviour.clone())), wording)?;
    call.mention(Mention::Containers(behaviour));
    Ok(())
}
