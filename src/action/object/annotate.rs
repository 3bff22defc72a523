//! Setting and removing annotations.

use indoc::indoc;

use super::label::edit;
use crate::{
    action::{Definition, On, arguments::parsed, form, options::Overwrite},
    event::Reach,
    k8s::metadata::{MetadataEdit, Section},
};

pub static ACTION: Definition = Definition {
    name: "annotate",
    on: On::OBJECT,
    reach: Reach::Objects,
    forms: &[form!(|call, spec: Annotation, options: Option<Overwrite>| edit(
        call,
        spec.0,
        options.unwrap_or_default()
    ))],
    faults: &[],
    gives: "",
    text: indoc! {r#"
        `"key=value"` sets an annotation and `"key-"` removes it. To change a value, give `#{ overwrite: true }`.
    "#},
    example: indoc! {r#"
        zone("a").annotate("example.com/ticket=OPS 142");
        assert_eq(node("general-1").annotations["example.com/ticket"], "OPS 142");
    "#},
};

struct Annotation(MetadataEdit);
parsed!(Annotation, |spec| MetadataEdit::parse(Section::Annotations, spec).map(Annotation));
