//! Marking a node schedulable.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    event::Reach,
};

pub static ACTION: Definition = Definition {
    name: "uncordon",
    on: On::NODE,
    reach: Reach::Objects,
    forms: &[form!(|call| super::cordon::set(call, false))],
    faults: &[],
    gives: "",
    text: "Marks the node schedulable.",
    example: indoc! {r#"
        let spare = node("general-4");
        spare.cordon();
        spare.uncordon();
        assert(!spare.cordoned);
    "#},
};
