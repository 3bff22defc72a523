//! Applying manifests that are given as text.

use indoc::indoc;

use crate::{
    action::{Definition, On, arguments::parsed, definition::Returned, form},
    cluster::manifest::{self, Manifest},
    event::Reach,
};

pub static ACTION: Definition = Definition {
    name: "apply_yaml",
    on: On::Cluster,
    reach: Reach::Objects,
    forms: &[form!(|call, text: Yaml| super::apply::apply(call.drill, text.0).map(Returned::Handles))],
    faults: &[],
    gives: "[Handle]",
    text: "Like `apply`, for manifests given as text.",
    example: indoc! {"
        let applied = apply_yaml(`
        apiVersion: v1
        kind: ServiceAccount
        metadata:
          name: robot
        `);
        assert(applied[0].exists);
    "},
};

struct Yaml(Vec<Manifest>);
parsed!(Yaml, |text| manifest::from_text("<apply_yaml>", text).map(Yaml));
