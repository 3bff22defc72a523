//! Setting the image of a workload's container.

use indoc::indoc;
use serde_json::{Value, json};

use crate::{
    action::{Call, Definition, On, form},
    base::{Error, Result},
    change::{ByHand, Patch, Wording, qualified},
    cluster::PatchType,
    drill::Handle,
    event::Reach,
    k8s::{Json, Kind, Object},
};

pub static ACTION: Definition = Definition {
    name: "set_image",
    on: On::Each(Kind::is_workload),
    reach: Reach::Objects,
    forms: &[
        form!(|call, image: String| set_image(call, only_container(call.handle())?, image)),
        form!(|call, container: String, image: String| set_image(call, container, image)),
    ],
    faults: &[],
    gives: "",
    text: "Sets a container's image. The container may be left out if there is only one.",
    example: indoc! {r#"
        web.set_image("web", "busybox:1.37");
        web.wait_ready();
    "#},
};

fn only_container(workload: &Handle) -> Result<String> {
    let object = workload.object()?;
    let containers = object["spec"]["template"]["spec"]["containers"].items();
    match containers.iter().map(|container| container["name"].text()).collect::<Vec<_>>()[..] {
        [only] => Ok(only.into()),
        ref names => Err(Error::usage(format!("{workload} has several containers: {}", names.join(", ")))
            .help("name one: set_image(container, image)")),
    }
}

fn set_image(call: &Call, container: String, image: String) -> Result<()> {
    let by_hand = ByHand::kubectl(&["set", "image", &qualified(call.target()), &format!("{container}={image}")]);
    let wording = Wording::new("set the image", format_args!("of {} to {image}", call.target()), by_hand);
    call.edit(
        Patch::Planned(Box::new(move |workload, _| Ok((PatchType::Strategic, patch(workload, &container, &image)?)))),
        wording,
    )
}

fn patch(workload: &Object, container: &str, image: &str) -> Result<Value> {
    let spec = &workload["spec"]["template"]["spec"];
    let mut patch = json!({});
    for list in ["containers", "initContainers"] {
        let chosen = spec[list].items().iter().filter(|listed| container == "*" || listed["name"] == container);
        let chosen: Vec<Value> = chosen.map(|listed| json!({ "name": listed["name"], "image": image })).collect();
        if !chosen.is_empty() {
            // Without the order, a strategic patch may move the patched container.
            let order: Vec<Value> = spec[list].items().iter().map(|listed| json!({ "name": listed["name"] })).collect();
            patch[format!("$setElementOrder/{list}")] = json!(order);
            patch[list] = json!(chosen);
        }
    }
    if patch == json!({}) {
        let names = spec["containers"].items().iter().map(|listed| listed["name"].text());
        return Err(Error::refused(format!("unable to find container named {container:?}")).suggest(container, names));
    }
    Ok(json!({ "spec": { "template": { "spec": patch } } }))
}
