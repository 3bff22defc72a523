//! The calls that change the cluster, and those that take it back.

use std::{path::Path, time::Duration};

use rhai::Dynamic;
use serde_json::json;
use wildmatch::WildMatch;

use super::{ANY, NODE, POD, ROLLS_OUT, WORKLOAD};
use crate::{
    change::Edit,
    cluster::{PatchType, manifest},
    drill::{DrainOptions, Handle, HelmOptions, Mark},
    model::{
        Error, Result,
        behaviour::{Behaviour, ContainerFate},
        event::Event,
        fault::{Fault, Pressure},
        kind,
        metadata::{MetadataEdit, Section},
        selector::Selector,
        taint::{Taint, TaintPattern},
    },
    script::{
        binder::{Applies, Binder},
        host::Call,
        options::Options,
        values,
    },
};

const READY_TIMEOUT: Duration = Duration::from_secs(300);
const SCALES: Applies = |own| [&kind::DEPLOYMENT, &kind::STATEFUL_SET, &kind::REPLICA_SET].contains(&own);
const BECOMES_READY: Applies = |own| WORKLOAD(own) || POD(own) || NODE(own);

pub fn bind(binder: &mut Binder) {
    cluster(binder);
    every_handle(binder);
    nodes(binder);
    workloads(binder);
    function!(binder, "checkpoint", |call| call.drill().checkpoint());
    function!(binder, "rollback", |call| call.drill().rollback(None));
    function!(binder, "rollback", |call, mark: Mark| call.drill().rollback(Some(mark)));
    function!(binder, "changes_since", |call, mark: Mark| Ok(json!(call.drill().changes_since(mark)?)));
    function!(binder, "save", |call, name: &str, value: Dynamic| {
        let value = crate::model::object::without_secrets(values::to_json(&value)?);
        call.drill().emit(Event::Saved { name: name.into(), value });
        Ok(())
    });
}

fn no_options() -> Dynamic {
    Dynamic::from_map(rhai::Map::new())
}

fn cluster(binder: &mut Binder) {
    function!(binder, "apply", |call, path: &str| call.drill().apply_path(Path::new(path)));
    function!(binder, "apply", |call, object: Dynamic| {
        values::map(&object).map_err(|_| values::wrong_type("a path or a map", &object))?;
        call.drill().apply(manifest::from_value(values::to_json(&object)?)?)
    });
    function!(binder, "apply_yaml", |call, text: &str| call.drill().apply(manifest::from_text("<apply_yaml>", text)?));
    function!(binder, "helm", |call, chart: &str| call.drill().helm(chart, &HelmOptions::default()));
    function!(binder, "helm", |call, chart: &str, options: Dynamic| call.drill().helm(chart, &helm_options(&options)?));
    function!(binder, "kustomize", |call, folder: &str| call.drill().kustomize(folder));
    function!(binder, "add_node", |call, pool: &str| call.drill().add_node(pool));
    function!(binder, "exec", |call, command: Dynamic| exec(call, &command, &no_options()));
    function!(binder, "exec", |call, command: Dynamic, options: Dynamic| exec(call, &command, &options));
    function!(binder, "simulate", |call, options: Dynamic| {
        let options = Options::new(&options, &["image", "state", "after", "real_too"])?;
        let behaviour = Behaviour {
            image: WildMatch::new(&options.require("image", values::string)?),
            fate: options.require("state", |state| ContainerFate::parse(&values::string(state)?))?,
            after: options.get("after", values::duration)?,
        };
        call.drill().simulate(behaviour, options.flag("real_too", false)?)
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

fn exec(call: &Call, command: &Dynamic, options: &Dynamic) -> Result<serde_json::Value> {
    let words = |command: &Dynamic| {
        values::list(command, values::word)
            .map_err(|error| error.help(r#"no shell is used: write ["program", "argument", …]"#))
    };
    let options = Options::new(options, &["undo", "check"])?;
    Ok(json!(call.drill().exec(words(command)?, options.get("undo", words)?, options.flag("check", true)?)?))
}

fn every_handle(binder: &mut Binder) {
    for section in [Section::Labels, Section::Annotations] {
        let edit = move |handle: &Handle, spec: &str, overwrite| {
            handle.edit(Edit::Metadata { edit: MetadataEdit::parse(section, spec)?, overwrite })
        };
        action!(binder, ANY, section.verb(), |handle, spec: &str| edit(handle, spec, false));
        action!(binder, ANY, section.verb(), |handle, spec: &str, options: Dynamic| edit(
            handle,
            spec,
            Options::only_flag(&options, "overwrite")?
        ));
    }
    action!(binder, ANY, "patch", |handle, map: Dynamic| patch(handle, &map, &no_options()));
    action!(binder, ANY, "patch", |handle, map: Dynamic, options: Dynamic| patch(handle, &map, &options));
    action!(binder, ANY, "delete", |handle| handle.delete(None));
    action!(binder, ANY, "delete", |handle, options: Dynamic| handle
        .delete(Options::only_flag(&options, "force")?.then_some(0)));
    reader!(binder, POD, "evict", |pod| Ok(json!(pod.evict(None)?)));
}

fn patch(handle: &Handle, patch: &Dynamic, options: &Dynamic) -> Result<()> {
    let style = Options::new(options, &["type"])?.get("type", |word| {
        let (word, styles) = (values::string(word)?, [PatchType::Strategic, PatchType::Merge, PatchType::Json]);
        let known = styles.into_iter().find(|style| style.word() == word);
        known.ok_or_else(|| {
            Error::usage(format!("{word:?} is not a type of patch")).suggest(&word, styles.map(PatchType::word))
        })
    })?;
    match (values::to_json(patch)?, style == Some(PatchType::Json)) {
        (json @ serde_json::Value::Array(_), true) | (json @ serde_json::Value::Object(_), false) => {
            handle.patch(json, style)
        }
        _ => Err(values::wrong_type(r#"a map, or an array of operations with #{ type: "json" }"#, patch)),
    }
}

fn taint(node: &Handle, spec: &str, overwrite: bool) -> Result<()> {
    if spec.ends_with('-') { untaint(node, spec) } else { node.taint(Taint::parse(spec)?, overwrite) }
}

fn untaint(node: &Handle, spec: &str) -> Result<()> {
    node.edit(Edit::Untaint(TaintPattern::parse_removal(spec)?))
}

fn nodes(binder: &mut Binder) {
    action!(binder, NODE, "taint", |node, spec: &str| taint(node, spec, false));
    action!(binder, NODE, "taint", |node, spec: &str, options: Dynamic| taint(
        node,
        spec,
        Options::only_flag(&options, "overwrite")?
    ));
    action!(binder, NODE, "untaint", |node, spec: &str| untaint(node, spec));
    action!(binder, NODE, "cordon", |node| node.edit(Edit::Cordon(true)));
    action!(binder, NODE, "uncordon", |node| node.edit(Edit::Cordon(false)));
    for (name, fault) in [
        ("partition", Fault::Partition),
        ("stop_kubelet", Fault::StopKubelet),
        ("power_off", Fault::PowerOff),
        ("report_not_ready", Fault::ReportNotReady),
    ] {
        action!(binder, NODE, name, |node| node.inject(fault));
    }
    action!(binder, NODE, "pressure", |node, resource: &str| node.inject(Fault::Pressure(Pressure::parse(resource)?)));
    action!(binder, NODE, "heal", |node| node.heal());
    binder.declare("drain", &[], Some(NODE));
    binder.declare("drain", &["options"], Some(NODE));
    native!(binder, "drain", |call, nodes: Dynamic| call
        .drill()
        .drain(&call.targets(nodes, NODE)?, &DrainOptions::default()));
    native!(binder, "drain", |call, nodes: Dynamic, options: Dynamic| call
        .drill()
        .drain(&call.targets(nodes, NODE)?, &drain_options(&options)?));
}

fn drain_options(value: &Dynamic) -> Result<DrainOptions> {
    let options = Options::new(
        value,
        &[
            "timeout",
            "ignore_daemonsets",
            "delete_emptydir_data",
            "force",
            "grace_period",
            "skip_wait_for_delete_timeout",
            "pod_selector",
            "disable_eviction",
        ],
    )?;
    // As for kubectl, -1 leaves each pod its own grace period.
    let grace = |value: &Dynamic| {
        (value.as_int() != Ok(-1)).then(|| Ok(values::duration(value)?.as_secs_f64().ceil() as i64)).transpose()
    };
    let default = DrainOptions::default();
    Ok(DrainOptions {
        timeout: options.get("timeout", values::duration)?.unwrap_or(default.timeout),
        ignore_daemonsets: options.flag("ignore_daemonsets", default.ignore_daemonsets)?,
        delete_emptydir_data: options.flag("delete_emptydir_data", false)?,
        force: options.flag("force", false)?,
        grace_seconds: options.get("grace_period", grace)?.flatten(),
        skip_wait_for_delete_timeout: options
            .get("skip_wait_for_delete_timeout", values::duration)?
            .unwrap_or_default(),
        pod_selector: options.get("pod_selector", |text| Selector::parse(&values::string(text)?))?.unwrap_or_default(),
        disable_eviction: options.flag("disable_eviction", false)?,
    })
}

fn workloads(binder: &mut Binder) {
    let number = |value: &Dynamic| values::count(value).map(|count| count as i64);
    action!(binder, SCALES, "scale", |workload, replicas: Dynamic| workload.edit(Edit::Scale(number(&replicas)?)));
    action!(binder, WORKLOAD, "set_image", |workload, image: &str| workload.set_image(None, image));
    action!(binder, WORKLOAD, "set_image", |workload, container: &str, image: &str| workload
        .set_image(Some(container), image));
    action!(binder, ROLLS_OUT, "restart", |workload| workload.edit(Edit::Restart));
    action!(binder, ROLLS_OUT, "rollout_undo", |workload| workload.rollout_undo(0));
    action!(binder, ROLLS_OUT, "rollout_undo", |workload, revision: Dynamic| workload.rollout_undo(number(&revision)?));
    action!(binder, BECOMES_READY, "wait_ready", |handle| handle.wait_ready(READY_TIMEOUT));
    action!(binder, BECOMES_READY, "wait_ready", |handle, timeout: Dynamic| handle
        .wait_ready(values::duration(&timeout)?));
}
