//! Getting handles and reading from them.

use rhai::Dynamic;
use serde_json::{Value, json};

use super::{ANY, CONTROLLER, HPA, NODE, PDB, POD, ROLLS_OUT, SERVICE, WORKLOAD};
use crate::{
    action::arguments::checked_text,
    base::Result,
    drill::{Handle, Mention, http_get, logs},
    k8s::{
        Json, jsonpath, kind,
        metadata::{self, ZONE_LABEL},
        pod, rollout,
        selector::Selector,
        taint::{Taint, TaintPattern},
    },
    script::{
        binder::Binder,
        errors,
        fields::{self, lenient},
        host::Call,
        values::IntoScript,
    },
};

checked_text!(Selection, |selector, _| {
    let example = r#"write it as for `kubectl -l`, like "app=web,tier in (a, b)""#;
    Selector::parse(&selector.0).map(drop).map_err(|error| errors::or_help(error, example))
});
checked_text!(JsonPath, |path, _| jsonpath::query(&Value::Null, &path.0).map(drop));
checked_text!(LabelKey, |key, _| metadata::check_key(&key.0));

pub fn bind(binder: &mut Binder) {
    lookups(binder);
    every_handle(binder);
    nodes(binder);
    pods(binder);
    workloads(binder);
    binder.property(SERVICE, "ready_endpoints", Handle::ready_endpoints);
    binder.property(SERVICE, "serving_endpoints", Handle::serving_endpoints);
    binder.property(PDB, "disruptions_allowed", |budget| budget.budget_count("disruptionsAllowed"));
    binder.property(PDB, "current_healthy", |budget| budget.budget_count("currentHealthy"));
    binder.property(PDB, "desired_healthy", |budget| budget.budget_count("desiredHealthy"));
    binder.property(HPA, "desired_replicas", |autoscaler| autoscaler.autoscaler_count("desiredReplicas"));
    binder.property(CONTROLLER, "running", Handle::is_running);
    reader!(binder, |kind| POD(kind) || WORKLOAD(kind) || CONTROLLER(kind), "logs", |handle| logs(handle, None));
    reader!(binder, |kind| POD(kind) || WORKLOAD(kind), "logs", |handle, container: String| logs(
        handle,
        Some(&container)
    ));
    reader!(binder, SERVICE, "http_get", |service, path: String| Ok(json!(http_get(service, &path)?)));
}

fn lookups(binder: &mut Binder) {
    for (function, kind) in [
        ("node", &kind::NODE),
        ("pod", &kind::POD),
        ("deployment", &kind::DEPLOYMENT),
        ("statefulset", &kind::STATEFUL_SET),
        ("daemonset", &kind::DAEMON_SET),
        ("job", &kind::JOB),
        ("service", &kind::SERVICE),
        ("pdb", &kind::PDB),
        ("hpa", &kind::HPA),
        ("namespace", &kind::NAMESPACE),
    ] {
        function!(binder, function, |call, name: String| named(call, kind, &name));
    }
    for (function, kind) in [("nodes", &kind::NODE), ("pods", &kind::POD)] {
        function!(binder, function, |call| list(call, kind, ""));
        function!(binder, function, |call, selector: Selection| list(call, kind, &selector.0));
    }
    function!(binder, "namespace", |call| call.drill().lookup().own_namespace());
    function!(binder, "resource", |call, kind: String, name: String| named(
        call,
        &call.drill().lookup().kind(&kind)?,
        &name
    ));
    function!(binder, "resources", |call, kind: String| list(call, &call.drill().lookup().kind(&kind)?, ""));
    function!(binder, "resources", |call, kind: String, selector: Selection| list(
        call,
        &call.drill().lookup().kind(&kind)?,
        &selector.0
    ));
    function!(binder, "workers", |call| call.drill().lookup().workers());
    function!(binder, "placement", |call, label: LabelKey| Ok(json!(call.drill().lookup().placement_by(&label.0)?)));
    function!(binder, "pool", |call, name: String| call.drill().lookup().pool(&name));
    function!(binder, "zone", |call, name: String| call.drill().lookup().zone(&name));
}

fn named(call: &Call, kind: &kind::Kind, name: &str) -> Result<Handle> {
    call.drill().lookup().handle(kind, name).inspect(|handle| call.mention(Mention::name_of(handle), false))
}

fn get(call: &Call, handle: &Handle, path: &str) -> Result<Dynamic> {
    let (value, ways) = (jsonpath::query(&*handle.object()?, path)?, jsonpath::fields(path)?);
    // A union can find one of its fields and miss another.
    if value.is_null() || value == json!([]) || (value.is_array() && ways.len() > 1) {
        ways.iter().try_for_each(|way| handle.check_field(way, || call.location()))?;
    }
    if let Some(name) = jsonpath::condition_type(path) {
        call.mention(Mention::Condition(handle.kind().clone(), name), !value.is_null());
    }
    Ok(fields::marked(value.into_script(), handle, ways.last().map_or(&[], |way| way)))
}

fn list(call: &Call, kind: &kind::Kind, selector: &str) -> Result<Dynamic> {
    let parsed = Selector::parse(selector)?;
    let handles = call.drill().lookup().list(kind, &parsed)?;
    if parsed != Selector::default() {
        call.mention(Mention::Selector(kind.clone(), parsed), !handles.is_empty());
    }
    let handles = Dynamic::from_array(handles.into_iter().map(Dynamic::from).collect());
    call.note_list(kind, selector, &handles);
    let what = format!("the list of {} {selector}", kind.plural).trim_end().to_owned();
    call.note_read(what.clone(), what, &handles);
    Ok(handles)
}

fn every_handle(binder: &mut Binder) {
    binder.property(|_| true, "name", |handle| Ok(handle.name().to_owned()));
    binder.property(ANY, "kind", |handle| Ok(handle.kind().name.to_string()));
    binder.property(ANY, "namespace", |handle| Ok(handle.kind().namespaced.then(|| handle.namespace().to_owned())));
    binder.property(ANY, "exists", Handle::exists);
    binder.property(ANY, "uid", |handle| Ok(handle.object()?.uid().to_owned()));
    binder.property(ANY, "labels", |handle| Ok(lenient(handle.object()?.labels())));
    binder.property(ANY, "annotations", |handle| Ok(lenient(handle.object()?.annotations())));
    binder.property(ANY, "object", |handle| Ok(fields::of_object(&*handle.object()?, handle, &[])));
    binder.property(|kind| NODE(kind) || POD(kind), "ready", Handle::is_ready);
    query!(binder, ANY, "get", |(call, handle), jsonpath: JsonPath| get(call, handle, &jsonpath.0));
    query!(binder, ANY, "condition", |(call, handle), name: String| {
        let status = handle.object()?.condition(&name)["status"].clone();
        call.mention(Mention::Condition(handle.kind().clone(), name), !status.is_null());
        Ok(status)
    });
    reader!(binder, ANY, "events", |handle| handle.events());
    reader!(binder, ANY, "selected_by", |handle| handle.selected_by());
    reader!(binder, |kind| NODE(kind) || SERVICE(kind) || WORKLOAD(kind) || kind.is_custom(), "pods", |handle| handle
        .pods());

    // Rhai tries the indexer for a property that has no getter, which lets us make a suggestion.
    native!(binder, "index$get$", |call, handle: Handle, member: String| {
        Err::<(), _>(call.host.catalogue.lock().no_member(Some(handle.kind()), &member))
    });
}

fn nodes(binder: &mut Binder) {
    binder.property(NODE, "taints", |node| {
        Ok(Taint::all_on(&node.object()?).iter().map(ToString::to_string).collect::<Vec<_>>())
    });
    binder.property(NODE, "cordoned", |node| Ok(node.object()?.is_cordoned()));
    binder.property(NODE, "zone", |node| Ok(node.object()?.labels()[ZONE_LABEL].clone()));
    binder.property(NODE, "pool", Handle::pool);
    query!(binder, NODE, "has_taint", |(call, node), spec: TaintPattern| {
        let has_it = Taint::all_on(&node.object()?).iter().any(|taint| spec.matches(taint));
        call.mention(Mention::Taint(spec), has_it);
        Ok(has_it)
    });
    reader!(binder, NODE, "requested", |node, resource: String| node.requested(&resource));
    reader!(binder, NODE, "all_pods", |node| node.all_pods());
    reader!(binder, NODE, "alias", |node, name: String| node.alias(&name).map(|()| node.clone()));
}

fn pods(binder: &mut Binder) {
    binder.property(POD, "node", Handle::node);
    binder.property(POD, "phase", |pod| Ok(pod.object()?.phase().to_owned()));
    binder.property(POD, "working", Handle::is_working);
    binder.property(POD, "restarts", |pod| Ok(pod::restarts(&pod.object()?)));
    binder.property(POD, "terminating", |pod| Ok(pod.object()?.is_terminating()));
    binder.property(POD, "unschedulable", |pod| Ok(pod.object()?.is_unschedulable()));
    binder.property(POD, "reason", |pod| Ok(pod::reason(&pod.object()?).map(str::to_owned)));
    binder.property(POD, "disruption", |pod| {
        let pod = pod.object()?;
        Ok(if pod.has_condition("DisruptionTarget") {
            pod.condition("DisruptionTarget")["reason"].clone()
        } else {
            Value::Null
        })
    });
    binder.property(POD, "tolerations", |pod| {
        // Every field is there, so that a script need not ask whether one is.
        let complete = |toleration: &Value| {
            let operator = toleration["operator"].as_str().unwrap_or("Equal");
            json!({ "key": toleration["key"], "operator": operator, "value": toleration["value"], "effect": toleration["effect"], "tolerationSeconds": toleration["tolerationSeconds"] })
        };
        Ok(pod.object()?["spec"]["tolerations"].items().iter().map(complete).collect::<Vec<_>>())
    });
    reader!(binder, POD, "tolerates", |pod, spec: Taint| Ok(spec.is_tolerated_by(&pod.object()?)));
    reader!(binder, POD, "explain", |pod| pod.explain());
}

fn workloads(binder: &mut Binder) {
    binder.property(
        |kind| WORKLOAD(kind) || HPA(kind),
        "replicas",
        |handle| {
            if HPA(handle.kind()) {
                handle.autoscaler_count("currentReplicas")
            } else {
                Ok(rollout::desired_replicas(&handle.object()?))
            }
        },
    );
    binder.property(WORKLOAD, "ready_replicas", |workload| Ok(workload.pod_counts()?.serving));
    binder.property(WORKLOAD, "working_replicas", Handle::working_pods);
    binder.property(WORKLOAD, "pending_replicas", |workload| Ok(workload.pod_counts()?.pending));
    binder.property(WORKLOAD, "terminating_replicas", |workload| Ok(workload.pod_counts()?.terminating));
    binder.property(WORKLOAD, "rollout_state", |workload| Ok(workload.rollout()?.word()));
    binder.property(ROLLS_OUT, "updated_replicas", |workload| Ok(rollout::updated_replicas(&workload.object()?)));
    binder.property(ROLLS_OUT, "revision", Handle::revision);
    reader!(binder, WORKLOAD, "nodes", |workload| workload.nodes());
    reader!(binder, WORKLOAD, "spread", |workload, label: LabelKey| Ok(json!(workload.spread(&label.0)?)));
    reader!(binder, WORKLOAD, "skew", |workload, label: LabelKey| workload.skew(&label.0));
}
