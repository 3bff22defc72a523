//! Rendering a chart with the user's own Helm.

use std::path::Path;

use indoc::indoc;
use serde_json::Value;

use crate::{
    action::{
        Definition, On,
        arguments::{self, argument, checked_text},
        definition::Returned,
        form,
        options::Options,
    },
    base::{Error, Result},
    drill::Drill,
    event::Reach,
};

pub static ACTION: Definition = Definition {
    name: "helm",
    on: On::Cluster,
    reach: Reach::Objects,
    forms: &[form!(|call, chart: Chart, options: Option<HelmOptions>| helm(
        call.drill,
        &chart.0,
        &options.unwrap_or_default()
    ))],
    faults: &[],
    gives: "[Handle]",
    text: indoc! {"
        Renders a chart with your `helm`, then applies it.

        | option | meaning |
        |---|---|
        | `values` | a file, an array of files, or a map |
        | `set` | a map by dotted path |
        | `release` | the release's name |
    "},
    example: indoc! {r#"
        let applied = helm("chart", #{ release: "shop", values: "chart/large.yaml", set: #{ "text.greeting": "hi" } });
        assert_eq(applied[0].name, "shop");
    "#},
};

checked_text!(Chart, |chart, folder| check_chart(folder, &chart.0));

/// Helm would take a mistyped folder for a repository's name. Names like `repo/chart` are left for Helm to check.
fn check_chart(folder: Option<&Path>, name: &str) -> Result<()> {
    arguments::must_exist(folder.filter(|_| name.starts_with(['.', '/']) || !name.contains('/')), name)
}

#[derive(Debug, Default)]
struct HelmOptions {
    release: Option<String>,
    /// Files, relative to the script.
    value_files: Vec<String>,
    values: Option<Value>,
    /// By dotted path.
    set: Vec<(String, Value)>,
}

argument!(HelmOptions, Options, read_options, |options, folder| options.check_files(folder));

impl HelmOptions {
    fn check_files(&self, folder: Option<&Path>) -> Result<()> {
        self.value_files.iter().try_for_each(|file| arguments::must_exist(folder, file))
    }
}

fn read_options(value: &Value) -> Result<HelmOptions> {
    let options = Options::new(value, &["values", "set", "release"])?;
    let mut helm = HelmOptions {
        release: options.get("release", arguments::string)?,
        set: options.get("set", |set| arguments::entries(set, |value| Ok(value.clone())))?.unwrap_or_default(),
        ..HelmOptions::default()
    };
    match &value["values"] {
        _ if value.get("values").is_none() => {}
        Value::String(file) => helm.value_files.push(file.clone()),
        files @ Value::Array(_) => helm.value_files = arguments::list(files, arguments::string)?,
        values => helm.values = Some(arguments::map(values)?.clone().into()),
    }
    Ok(helm)
}

fn helm(drill: &Drill, chart: &str, options: &HelmOptions) -> Result<Returned> {
    let folder = Some(&*drill.settings().folder);
    check_chart(folder, chart).and_then(|()| options.check_files(folder))?;
    let session = drill.session()?;
    let mut command: Vec<String> = ["helm", "template", "--include-crds", "--skip-tests"].map(Into::into).into();
    command.extend([format!("--namespace={}", session.namespace), format!("--kube-version={}", session.version)]);
    command.extend(options.value_files.iter().map(|file| format!("--values={file}")));
    let unwritable = |error| Error::cluster(format!("cannot write the chart's values: {error}"));
    let inline = tempfile::NamedTempFile::new().map_err(unwritable)?;
    if let Some(values) = &options.values {
        std::fs::write(&inline, values.to_string()).map_err(unwritable)?;
        command.push(format!("--values={}", inline.path().display()));
    }
    // As JSON, commas and backslashes in a value stay text.
    command.extend(options.set.iter().map(|(path, value)| format!("--set-json={path}={value}")));
    command.extend(["--".to_owned()].into_iter().chain(options.release.clone()).chain([chart.to_owned()]));
    super::apply::apply_rendered(drill, &format!("<helm template {chart}>"), &command)
}
