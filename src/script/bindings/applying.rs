//! The changes that need no handle: manifests, charts, nodes, commands and simulated containers.

use std::path::Path;

use rhai::Dynamic;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use crate::{
    base::Result,
    cluster::manifest::{self, Manifest},
    drill::{HelmOptions, Mention},
    script::{
        arguments::{Form, must_exist, resolve},
        binder::Binder,
        host::Call,
        options::Options,
        types::Type,
        values,
    },
    spec::behaviour::{Behaviour, ContainerFate},
};

checked_text!(ManifestPath, |path, folder| resolve(folder, &path.0)
    .map_or(Ok(()), |path| manifest::load(&path).map(drop)));
checked_text!(Folder, |path, folder| must_exist(folder, &path.0));
// Any other name with a slash may be a chart in a repository.
checked_text!(Chart, |Chart(name), folder| must_exist(
    folder.filter(|_| name.starts_with(['.', '/']) || !name.contains('/')),
    &name
));

struct Yaml(Vec<Manifest>);
parsed!(Yaml, |text| manifest::from_text("<apply_yaml>", text).map(Yaml));

struct ManifestMap(Vec<Manifest>);
argument!(ManifestMap, Form::Read(Type::Map), |object| {
    values::map(object).map_err(|_| values::wrong_type("a path or a map", object))?;
    manifest::from_value(values::to_json(object)?).map(Self)
});

argument!(HelmOptions, Form::Options, helm_options, |options, folder| {
    options.value_files.iter().try_for_each(|file| must_exist(folder, file))
});

struct Command(Vec<String>);
argument!(Command, Form::Read(Type::Array), |command| words(command).map(Self));

#[derive(Default)]
struct ExecOptions {
    undo: Option<Vec<String>>,
    may_fail: bool,
}
argument!(ExecOptions, Form::Options, |value| {
    let options = Options::new(value, &["undo", "check"])?;
    Ok(Self { undo: options.get("undo", words)?, may_fail: !options.flag("check", true)? })
});

struct Simulation {
    behaviour: Behaviour,
    real_too: bool,
}
argument!(Simulation, Form::Options, |value| {
    let options = Options::new(value, &["image", "state", "after", "real_too"])?;
    let fate = |state: &Dynamic| ContainerFate::parse(&values::string(state)?);
    // What is there is judged before what is missing, so that `check` can try one option at a time.
    let (after, real_too) = (options.get("after", values::duration)?, options.flag("real_too", false)?);
    options.get("state", fate)?;
    let image = WildMatch::new(&options.require("image", values::string)?);
    Ok(Self { behaviour: Behaviour { image, fate: options.require("state", fate)?, after }, real_too })
});

pub fn bind(binder: &mut Binder) {
    function!(binder, "apply", |call, path: ManifestPath| call.drill().apply_path(Path::new(&path.0)));
    function!(binder, "apply", |call, object: ManifestMap| call.drill().apply(object.0));
    function!(binder, "apply_yaml", |call, text: Yaml| call.drill().apply(text.0));
    function!(binder, "helm", |call, chart: Chart| call.drill().helm(&chart.0, &HelmOptions::default()));
    function!(binder, "helm", |call, chart: Chart, options: HelmOptions| call.drill().helm(&chart.0, &options));
    function!(binder, "kustomize", |call, folder: Folder| call.drill().kustomize(&folder.0));
    function!(binder, "add_node", |call, pool: String| call.drill().add_node(&pool));
    function!(binder, "exec", |call, command: Command| exec(call, command, ExecOptions::default()));
    function!(binder, "exec", |call, command: Command, options: ExecOptions| exec(call, command, options));
    function!(binder, "simulate", |call, options: Simulation| {
        let image = Mention::Image(options.behaviour.image.clone());
        call.drill().simulate(options.behaviour, options.real_too).map(|()| call.mention(image, false))
    });
}

fn helm_options(value: &Dynamic) -> Result<HelmOptions> {
    let options = Options::new(value, &["values", "set", "release"])?;
    let mut helm = HelmOptions {
        release: options.get("release", values::string)?,
        set: options.get("set", |set| values::entries(set, values::to_json))?.unwrap_or_default(),
        ..HelmOptions::default()
    };
    match options.get("values", |given| Ok(given.clone()))? {
        Some(given) if given.is_string() => helm.value_files.push(given.to_string()),
        Some(given) if given.is_array() => helm.value_files = values::list(&given, values::string)?,
        Some(given) => helm.values = Some(values::to_json(&values::map(&given)?.into())?),
        None => {}
    }
    Ok(helm)
}

fn words(command: &Dynamic) -> Result<Vec<String>> {
    values::list(command, values::word)
        .map_err(|error| error.help(r#"no shell is used: write ["program", "argument", …]"#))
}

fn exec(call: &Call, command: Command, options: ExecOptions) -> Result<Value> {
    Ok(json!(call.drill().exec(command.0, options.undo, !options.may_fail)?))
}
