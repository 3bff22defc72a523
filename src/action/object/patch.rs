//! Patching an object.

use indoc::indoc;
use serde_json::{Value, json};

use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        form,
        options::Options,
    },
    base::{Error, Result},
    change::{ByHand, Patch, Wording, qualified},
    cluster::{PatchType, Request},
    event::{Reach, secrets::HIDDEN},
    k8s::kind::SECRET,
};

pub static ACTION: Definition = Definition {
    name: "patch",
    on: On::OBJECT,
    reach: Reach::Objects,
    forms: &[form!(|call, map: Value, options: Option<Style>| patch(call, map, options.and_then(|style| style.0)))],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        Patches the object. The option `type` is `"strategic"` (the default; `"merge"` for custom kinds), `"merge"`, or
        `"json"`, which takes an array of operations in place of the map.
    "#},
    example: indoc! {r#"
        web.patch(#{ spec: #{ minReadySeconds: 5 } });
        web.patch([#{ op: "replace", path: "/spec/minReadySeconds", value: 2 }], #{ type: "json" });
        assert_eq(web.get(".spec.minReadySeconds"), 2);
    "#},
};

struct Style(Option<PatchType>);
argument!(Style, Options, |options| Options::only(options, "type", read_style).map(Self));

fn read_style(word: &Value) -> Result<PatchType> {
    let (word, styles) = (arguments::string(word)?, [PatchType::Strategic, PatchType::Merge, PatchType::Json]);
    let names = styles.map(|style| style.to_string());
    let unknown =
        || Error::usage(format!("{word:?} is not a type of patch")).suggest(&word, names.iter().map(String::as_str));
    names.iter().position(|name| *name == word).map(|index| styles[index]).ok_or_else(unknown)
}

/// Strategic, or merge for custom kinds, which have no strategy.
fn default_style(call: &Call) -> Result<PatchType> {
    let (api, target) = (&call.drill.session()?.api, call.target());
    let trial = Request::patch(target, PatchType::Strategic, &json!({})).dry_run().repeatable();
    match target.kind.group.contains('.').then(|| api.call(&trial).err()).flatten() {
        Some(error) if error.is_transient() => Err(error.into()),
        Some(error) if error.code() == Some(415) => Ok(PatchType::Merge),
        _ => Ok(PatchType::Strategic),
    }
}

fn patch(call: &Call, patch: Value, style: Option<PatchType>) -> Result<()> {
    let has_right_shape = if style == Some(PatchType::Json) { patch.is_array() } else { patch.is_object() };
    if !has_right_shape {
        return Err(arguments::wrong_type(r#"a map, or an array of operations with #{ type: "json" }"#, &patch));
    }
    if patch.get("status").is_some() {
        return Err(Error::usage("patch() cannot change a status: the server would ignore it")
            .help(r#"use exec(["kubectl", "patch", "--subresource=status", …])"#));
    }
    let (target, style) = (call.target(), style.map_or_else(|| default_style(call), Ok)?);
    let shown = if target.kind == SECRET { HIDDEN.into() } else { patch.to_string() };
    let by_hand = ByHand::kubectl(&["patch", &qualified(target), "--type", &style.to_string(), "--patch", &shown]);
    call.edit(Patch::Fixed(style, patch), Wording::new("patch", target, by_hand))
}
