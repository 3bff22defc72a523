//! `cluster()`, and what informs a script about its run.

use rhai::{Array, Dynamic};
use serde_json::json;

use crate::{
    model::{
        Error, Result,
        capture::Capture,
        spec::{ClusterSpec, Pool},
        taint::Taint,
    },
    script::{binder::Binder, host::Call, options::Options, values},
};

fn read_spec(call: &Call, value: &Dynamic) -> Result<ClusterSpec> {
    let options = Options::new(value, &["workers", "pools", "control_plane", "timings", "capture"])?;
    let mut spec = ClusterSpec { control_plane: options.flag("control_plane", true)?, ..ClusterSpec::default() };
    let workers = options.get("workers", values::count)?.map(Pool::of);
    if let Some(pools) = options.get("pools", |pools| values::entries(pools, read_pool))? {
        spec.pools = pools.into_iter().collect();
        if workers.is_some() && spec.pools.contains_key("worker") {
            return Err(Error::usage("`workers` and the pool `worker` are the same pool: give one of them"));
        }
    }
    spec.pools.extend(workers.map(|pool| ("worker".into(), pool)));
    if let Some(file) = options.get("capture", values::string)? {
        Options::new(value, &["capture", "timings"]).map_err(|_| {
            Error::usage("a capture brings its own nodes").help("leave out `workers`, `pools` and `control_plane`")
        })?;
        let capture = Capture::read(&call.drill().resolve(file.as_ref()))?;
        call.drill().requires("simulated").map_err(|skip| skip.context("it starts from a capture"))?;
        spec = ClusterSpec::twin_of(capture.into());
    }
    if let Some(timings) =
        options.get("timings", |timings| Options::new(timings, &["node_grace", "default_toleration"]))?
    {
        spec.node_grace = timings.get("node_grace", values::duration)?;
        spec.default_toleration = timings.get("default_toleration", values::duration)?;
    }
    Ok(spec)
}

fn read_pool(value: &Dynamic) -> Result<Pool> {
    let options =
        Options::new(value, &["count", "zones", "labels", "taints", "cpu", "memory", "max_pods", "resources"])?;
    let mut pool = Pool::of(options.get("count", values::count)?.unwrap_or(1));
    pool.zones = options.get("zones", |zones| values::list(zones, values::string))?.unwrap_or_default();
    pool.labels.extend(options.get("labels", |labels| values::entries(labels, values::string))?.unwrap_or_default());
    pool.taints = options
        .get("taints", |taints| values::list(taints, |spec| Taint::parse(&values::string(spec)?)))?
        .unwrap_or_default();
    pool.capacity
        .extend(options.get("resources", |resources| values::entries(resources, values::word))?.unwrap_or_default());
    for (option, resource) in [("cpu", "cpu"), ("memory", "memory"), ("max_pods", "pods")] {
        pool.capacity.extend(options.get(option, values::word)?.map(|amount| (resource.into(), amount)));
    }
    Ok(pool)
}

/// A parameter has the type of its fallback.
fn param(call: &Call, name: &str, fallback: Option<Dynamic>) -> Result<Dynamic> {
    let Some(text) = call.host.parameters.get(name) else {
        return fallback.ok_or_else(|| {
            Error::usage(format!("the parameter {name:?} is not set"))
                .help(format!("run with --set {name}=VALUE, or give param() a fallback"))
        });
    };
    let (typed, wanted) = match fallback {
        Some(fallback) if fallback.is_int() => (text.parse().map(Dynamic::from_int).ok(), "a whole number"),
        Some(fallback) if fallback.is_float() => (text.parse().map(Dynamic::from_float).ok(), "a number"),
        Some(fallback) if fallback.is_bool() => (text.parse().map(Dynamic::from_bool).ok(), "true or false"),
        _ => return Ok(text.into()),
    };
    typed.ok_or_else(|| Error::usage(format!("--set {name}={text}: expected {wanted}, like the fallback")))
}

pub fn bind(binder: &mut Binder) {
    function!(binder, "cluster", |call, spec: Dynamic| call.drill().start(read_spec(call, &spec)?));
    function!(binder, "requires", |call, need: &str| call.drill().requires(need));
    function!(binder, "server_version", |call| {
        let version = call.drill().server_version()?;
        Ok(json!({ "major": version.major, "minor": version.minor, "text": version.to_string() }))
    });
    function!(binder, "backend", |call| Ok(call.drill().settings().launcher.name()));
    function!(binder, "context", |call| call.drill().context());
    function!(binder, "can_i", |call, verb: &str, kind: &str| call.drill().can_i(verb, kind));
    function!(binder, "param", |call, name: &str| param(call, name, None));
    function!(binder, "param", |call, name: &str, fallback: Dynamic| param(call, name, Some(fallback)));
    function!(binder, "pick", |call, array: Array| Ok(call.drill().pick(array, 1)?.pop()));
    function!(binder, "pick", |call, array: Array, count: Dynamic| call.drill().pick(array, values::count(&count)?));
}
