//! Taking taints off a node.

use indoc::indoc;
use serde_json::{Value, json};

use crate::{
    action::{Call, Definition, On, arguments::parsed, form},
    base::{Error, Result},
    change::{ByHand, Wording},
    event::Reach,
    k8s::{
        Json, Object,
        taint::{Taint, TaintPattern},
    },
};

pub static ACTION: Definition = Definition {
    name: "untaint",
    on: On::NODE,
    reach: Reach::Objects,
    forms: &[form!(|call, spec: Removal| remove(call, spec.0))],
    faults: &[],
    gives: "",
    text: r#"Removes `"key:Effect"`, or with just `"key"` the taints of every effect."#,
    example: indoc! {r#"
        node("gpu-1").untaint("gpu");
        assert_eq(node("gpu-1").taints, []);
    "#},
};

struct Removal(TaintPattern);
parsed!(Removal, |spec| TaintPattern::parse_removal(spec).map(Removal));

/// The node's taints that `is_removed` does not match, and the number that it does match.
pub(super) fn taints_without(node: &Object, is_removed: impl Fn(&Taint) -> bool) -> (Vec<Value>, usize) {
    let all = node["spec"]["taints"].items();
    let kept: Vec<Value> = all.iter().filter(|taint| !is_removed(&Taint::from_json(taint))).cloned().collect();
    let removed = all.len() - kept.len();
    (kept, removed)
}

pub(super) fn remove(call: &Call, pattern: TaintPattern) -> Result<()> {
    let by_hand = ByHand::kubectl(&["taint", "node", &call.target().name, &format!("{pattern}-")]);
    let wording = Wording::new("untaint", format_args!("{} {pattern}", call.target()), by_hand);
    call.merge(wording, move |node| match taints_without(node, |taint| pattern.matches(taint)) {
        (_, 0) => {
            let present = Taint::all_on(node).iter().map(ToString::to_string).collect();
            Err(Error::refused(format!("taint \"{pattern}\" not found")).detail("its taints", present))
        }
        (taints, _) => Ok(json!({ "spec": { "taints": taints } })),
    })
}
