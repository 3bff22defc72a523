//! Setting and removing labels, by the rules that kubectl also has for annotations.

use indoc::indoc;
use serde_json::json;

use crate::{
    action::{Call, Definition, On, arguments::parsed, form, options::Overwrite},
    base::Result,
    change::{ByHand, Wording, qualified},
    event::Reach,
    k8s::metadata::{MetadataEdit, Section},
};

pub static ACTION: Definition = Definition {
    name: "label",
    on: On::OBJECT,
    reach: Reach::Objects,
    forms: &[form!(|call, spec: Label, options: Option<Overwrite>| edit(call, spec.0, options.unwrap_or_default()))],
    faults: &[],
    gives: "",
    text: r#"`"key=value"` sets a label and `"key-"` removes it. To change a value, give `#{ overwrite: true }`."#,
    example: indoc! {r#"
        web.label("team=shop");
        web.label("team=search", #{ overwrite: true });
        assert_eq(web.labels.team, "search");
    "#},
};

struct Label(MetadataEdit);
parsed!(Label, |spec| MetadataEdit::parse(Section::Labels, spec).map(Label));

pub(super) fn edit(call: &Call, edit: MetadataEdit, overwrite: Overwrite) -> Result<()> {
    let (target, verb, field) = (call.target(), edit.section.verb(), edit.section.field());
    let (object, patch) = (qualified(target), json!({ "metadata": { field: { &edit.key: edit.value } } }));
    // A command-line argument cannot contain a NUL, but a JSON patch can escape one.
    let by_hand = if edit.value.as_ref().is_some_and(|value| value.contains('\0')) {
        ByHand::kubectl(&["patch", &object, "--type", "merge", "--patch", &patch.to_string()])
    } else {
        ByHand::kubectl(&[verb, &object, &edit.to_string()]).with([overwrite.flag()])
    };
    let may_replace = overwrite.0 || (edit.section == Section::Annotations && edit.key == "kubernetes.io/change-cause");
    let wording = Wording::new(verb, format_args!("{target} {edit}"), by_hand);
    call.merge(wording, move |current| match (current["metadata"][field][&edit.key].as_str(), &edit.value) {
        (Some(old), Some(new)) if old != new && !may_replace => {
            Err(Overwrite::needed(format!("'{}' already has a value ({old})", edit.key)))
        }
        _ => Ok(patch.clone()),
    })
}
