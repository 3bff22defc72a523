//! The changes to what a handle stands for, and the calls that take changes back.

use std::time::Duration;

use rhai::Dynamic;
use serde_json::json;

use super::{ANY, NODE, POD, ROLLS_OUT, WORKLOAD};
use crate::{
    base::{Error, Result},
    change::Edit,
    cluster::PatchType,
    drill::{DrainOptions, Handle, Mark, Mention},
    event::Event,
    k8s::{
        kind,
        metadata::{MetadataEdit, Section},
        node::Pressure,
        selector::Selector,
        taint::{Taint, TaintPattern},
    },
    script::{
        arguments::Form,
        binder::Binder,
        catalogue::{Applies, Parameter, Style},
        host::Call,
        options::Options,
        values,
    },
    sim::failure::Fault,
};

const READY_TIMEOUT: Duration = Duration::from_secs(300);
const SCALES: Applies = |own| [&kind::DEPLOYMENT, &kind::STATEFUL_SET, &kind::REPLICA_SET].contains(&own);
const BECOMES_READY: Applies = |own| WORKLOAD(own) || POD(own) || NODE(own);

struct Label(MetadataEdit);
parsed!(Label, |spec| MetadataEdit::parse(Section::Labels, spec).map(Label));

struct Annotation(MetadataEdit);
parsed!(Annotation, |spec| MetadataEdit::parse(Section::Annotations, spec).map(Annotation));

struct Removal(TaintPattern);
parsed!(Removal, |spec| TaintPattern::parse_removal(spec).map(Removal));

enum TaintEdit {
    Add(Taint),
    Remove(TaintPattern),
}
parsed!(TaintEdit, |spec| if spec.ends_with('-') {
    TaintPattern::parse_removal(spec).map(TaintEdit::Remove)
} else {
    Taint::parse(spec).map(TaintEdit::Add)
});

struct Overwrite(bool);
argument!(Overwrite, Form::Options, |options| Options::only_flag(options, "overwrite").map(Self));

struct Force(bool);
argument!(Force, Form::Options, |options| Options::only_flag(options, "force").map(Self));

struct PatchOptions(Option<PatchType>);
argument!(PatchOptions, Form::Options, |options| Options::new(options, &["type"])?.get("type", patch_type).map(Self));

argument!(DrainOptions, Form::Options, drain_options);
parsed!(Pressure, Pressure::parse);

pub fn bind(binder: &mut Binder) {
    every_handle(binder);
    nodes(binder);
    workloads(binder);
    function!(binder, "checkpoint", |call| call.drill().checkpoint());
    function!(binder, "rollback", |call| call.drill().rollback(None));
    function!(binder, "rollback", |call, mark: Mark| call.drill().rollback(Some(mark)));
    function!(binder, "changes_since", |call, mark: Mark| Ok(json!(call.drill().changes_since(mark)?)));
    function!(binder, "save", |call, name: String, value: Dynamic| {
        let value = crate::event::secrets::without_secrets(values::to_json(&value)?);
        call.drill().emit(Event::Saved { name, value });
        Ok(())
    });
}

fn every_handle(binder: &mut Binder) {
    let edit = |handle: &Handle, edit, overwrite| handle.edit(Edit::Metadata { edit, overwrite });
    action!(binder, ANY, "label", |handle, spec: Label| edit(handle, spec.0, false));
    action!(binder, ANY, "label", |handle, spec: Label, options: Overwrite| edit(handle, spec.0, options.0));
    action!(binder, ANY, "annotate", |handle, spec: Annotation| edit(handle, spec.0, false));
    action!(binder, ANY, "annotate", |handle, spec: Annotation, options: Overwrite| edit(handle, spec.0, options.0));
    action!(binder, ANY, "patch", |handle, map: Dynamic| patch(handle, &map, None));
    action!(binder, ANY, "patch", |handle, map: Dynamic, options: PatchOptions| patch(handle, &map, options.0));
    action!(binder, ANY, "delete", |handle| handle.delete(None));
    action!(binder, ANY, "delete", |handle, options: Force| handle.delete(options.0.then_some(0)));
    reader!(binder, POD, "evict", |pod| Ok(json!(pod.evict(None)?)));
}

fn patch_type(word: &Dynamic) -> Result<PatchType> {
    let (word, styles) = (values::string(word)?, [PatchType::Strategic, PatchType::Merge, PatchType::Json]);
    let known = styles.into_iter().find(|style| style.to_string() == word);
    known.ok_or_else(|| {
        Error::usage(format!("{word:?} is not a type of patch")).suggest(&word, ["strategic", "merge", "json"])
    })
}

fn patch(handle: &Handle, patch: &Dynamic, style: Option<PatchType>) -> Result<()> {
    match (values::to_json(patch)?, style == Some(PatchType::Json)) {
        (json @ serde_json::Value::Array(_), true) | (json @ serde_json::Value::Object(_), false) => {
            handle.patch(json, style)
        }
        _ => Err(values::wrong_type(r#"a map, or an array of operations with #{ type: "json" }"#, patch)),
    }
}

fn taint(node: &Handle, edit: TaintEdit, overwrite: bool) -> Result<()> {
    match edit {
        TaintEdit::Add(taint) => node.taint(taint, overwrite),
        TaintEdit::Remove(pattern) => node.edit(Edit::Untaint(pattern)),
    }
}

fn nodes(binder: &mut Binder) {
    action!(binder, NODE, "taint", |node, spec: TaintEdit| taint(node, spec, false));
    action!(binder, NODE, "taint", |node, spec: TaintEdit, options: Overwrite| taint(node, spec, options.0));
    action!(binder, NODE, "untaint", |node, spec: Removal| node.edit(Edit::Untaint(spec.0)));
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
    action!(binder, NODE, "pressure", |node, resource: Pressure| node.inject(Fault::Pressure(resource)));
    action!(binder, NODE, "heal", |node| node.heal());
    binder.declare(Style::Action(NODE), "drain", &[], Box::new(drain));
    binder.declare(Style::Action(NODE), "drain", &[Parameter::of::<DrainOptions>("options")], Box::new(drain));
}

/// Unlike other actions it takes all of its nodes at once, to cordon them first.
fn drain(call: &Call, values: &[Dynamic]) -> Result<Dynamic> {
    let nodes = call.targets(values[0].clone(), NODE)?;
    let options = values.get(1).map(drain_options).transpose()?.unwrap_or_default();
    if options.pod_selector != Selector::default() {
        call.mention(Mention::Selector(kind::POD.clone(), options.pod_selector.clone()), false);
    }
    call.drill().drain(&nodes, &options).map(Dynamic::from)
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
    action!(binder, SCALES, "scale", |workload, replicas: usize| workload.edit(Edit::Scale(replicas as i64)));
    action!(binder, WORKLOAD, "set_image", |workload, image: String| workload.set_image(None, &image));
    action!(binder, WORKLOAD, "set_image", |workload, container: String, image: String| workload
        .set_image(Some(&container), &image));
    action!(binder, ROLLS_OUT, "restart", |workload| workload.edit(Edit::Restart));
    action!(binder, ROLLS_OUT, "rollout_undo", |workload| workload.rollout_undo(0));
    action!(binder, ROLLS_OUT, "rollout_undo", |workload, revision: usize| workload.rollout_undo(revision as i64));
    action!(binder, BECOMES_READY, "wait_ready", |handle| handle.wait_ready(READY_TIMEOUT));
    action!(binder, BECOMES_READY, "wait_ready", |handle, timeout: Duration| handle.wait_ready(timeout));
}
