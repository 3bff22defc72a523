//! Rendering a folder with the user's own Kustomize.

use crate::{
    action::{
        Definition, On,
        arguments::{self, checked_text},
        definition::Returned,
        form,
    },
    base::{Result, process},
    drill::Drill,
    event::Reach,
};

pub static ACTION: Definition = Definition {
    name: "kustomize",
    on: On::Cluster,
    reach: Reach::Objects,
    forms: &[form!(|call, folder: Folder| kustomize(call.drill, &folder.0))],
    faults: &[],
    gives: "[Handle]",
    text: "Renders a folder with your `kustomize`, or else `kubectl`, then applies it.",
    example: r#"assert(kustomize("overlay").all(|applied| applied.exists));"#,
};

checked_text!(Folder, |path, folder| arguments::must_exist(folder, &path.0));

fn kustomize(drill: &Drill, folder: &str) -> Result<Returned> {
    arguments::must_exist(Some(&drill.settings().folder), folder)?;
    let [program, verb] =
        if process::find_on_path("kustomize").is_some() { ["kustomize", "build"] } else { ["kubectl", "kustomize"] };
    super::apply::apply_rendered(
        drill,
        &format!("<kustomize {folder}>"),
        &[program, verb, "--", folder].map(String::from),
    )
}
