//! Adding a taint to a node.

use indoc::indoc;
use serde_json::json;

use super::untaint::{remove, taints_without};
use crate::{
    action::{Call, Definition, On, arguments::parsed, call::EVICTIONS, form, options::Overwrite},
    base::Result,
    change::{ByHand, Wording},
    event::Reach,
    k8s::taint::{NO_EXECUTE, Taint, TaintPattern},
};

pub static ACTION: Definition = Definition {
    name: "taint",
    on: On::NODE,
    reach: Reach::Objects,
    forms: &[form!(|call, spec: TaintEdit, options: Option<Overwrite>| match spec {
        TaintEdit::Add(taint) => add(call, taint, options.unwrap_or_default()),
        TaintEdit::Remove(pattern) => remove(call, pattern),
    })],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        Adds `"key=value:Effect"`, or with a trailing `-` removes it. To change a value, give `#{ overwrite: true }`.
    "#},
    example: indoc! {r#"
        let host = web.pods()[0].node;
        host.taint("maintenance=true:NoExecute");
        eventually("1m", || host.pods().is_empty());
    "#},
};

enum TaintEdit {
    Add(Taint),
    Remove(TaintPattern),
}

parsed!(TaintEdit, |spec| if spec.ends_with('-') {
    TaintPattern::parse_removal(spec).map(TaintEdit::Remove)
} else {
    Taint::parse(spec).map(TaintEdit::Add)
});

fn add(call: &Call, taint: Taint, overwrite: Overwrite) -> Result<()> {
    if let Some(cause) = taint.caused_by() {
        call.drill
            .warn(format!("the node controller owns {} and will take it off a healthy node; use {cause}", taint.key));
    }
    let by_hand = ByHand::kubectl(&["taint", "node", &call.target().name, &taint.to_string()]).with([overwrite.flag()]);
    let mut wording = Wording::new("taint", format_args!("{} {taint}", call.target()), by_hand);
    wording.lasting = (taint.effect == NO_EXECUTE).then(|| EVICTIONS.into());
    call.merge(wording, move |node| {
        let (mut taints, replaced) = taints_without(node, |other| other.identity() == taint.identity());
        if replaced > 0 && !overwrite.0 {
            return Err(Overwrite::needed(format!("the node already has a {} taint with the same effect", taint.key)));
        }
        taints.insert(0, taint.to_json());
        Ok(json!({ "spec": { "taints": taints } }))
    })
}
