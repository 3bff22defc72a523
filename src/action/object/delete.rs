//! Deleting an object.

use indoc::indoc;

use crate::{
    action::{
        Call, Definition, On,
        arguments::argument,
        form,
        options::{Options, grace_period},
    },
    base::{Error, Result},
    change::{ByHand, Operation, Wording, qualified},
    event::Reach,
    k8s::{
        Target,
        kind::{NODE, POD},
    },
};

pub static ACTION: Definition = Definition {
    name: "delete",
    on: On::OBJECT,
    reach: Reach::Objects,
    forms: &[form!(|call, options: Option<Grace>| delete(call, options.and_then(|grace| grace.0)))],
    faults: &[],
    gives: "",
    text: indoc! {"
        Deletes the object, and does not wait for it to go. The option `grace_period` replaces a pod's own, and is at
        least a second. `#{ force: true }` gives it none, and does not wait for its kubelet.
    "},
    example: indoc! {r#"
        let first = web.pods()[0];
        first.delete(#{ grace_period: "5s" });
        eventually("1m", || !first.exists);
    "#},
};

/// In seconds.
struct Grace(Option<i64>);

argument!(Grace, Options, |value| {
    let options = Options::new(value, &["force", "grace_period"])?;
    match (options.flag("force", false)?, options.get("grace_period", grace_period)?.flatten()) {
        (true, Some(1..)) => Err(Error::usage("`force` means no grace period, so give only one of the two")),
        (true, _) => Ok(Self(Some(0))),
        // As for kubectl, only `force` removes a pod without waiting for its kubelet.
        (false, seconds) => Ok(Self(seconds.map(|seconds| seconds.max(1)))),
    }
});

pub fn delete(call: &Call, grace_seconds: Option<i64>) -> Result<()> {
    let target = call.target();
    let flags = [
        grace_seconds.map(|seconds| format!("--grace-period={seconds}")),
        (grace_seconds == Some(0)).then(|| "--force".into()),
    ];
    let by_hand = ByHand::kubectl(&["delete", &qualified(target), "--wait=false"]).with(flags);
    let wording = Wording::new("delete", target, by_hand).lasting(lasting(target));
    call.perform(Operation::Delete { subject: call.handle().subject(), grace_seconds, manifest: None }, wording)
        .map(drop)
}

pub fn lasting(target: &Target) -> String {
    match &target.kind {
        kind if *kind == POD => format!("{target} is gone. A controller may replace it."),
        kind if *kind == NODE => {
            format!("{target} is gone once it has been deleted. A node that was added in its place stays.")
        }
        _ => format!("{target} is gone, with whatever it owned."),
    }
}
