//! The fields that may enter a capture. What is not named here is dropped, so a field that a later
//! Kubernetes adds cannot leak. Only parts that hold no free text are copied whole.

use serde_json::{Value, json};

use crate::{
    base::CollectMap,
    k8s::{Json, Object, hook},
};

/// The annotations that are kept. Any other may hold a copy of the object, or a password.
const ANNOTATIONS: &str = "controller.kubernetes.io/pod-deletion-cost deployment.kubernetes.io/desired-replicas \
    deployment.kubernetes.io/max-replicas deployment.kubernetes.io/revision deprecated.daemonset.template.generation \
    kubernetes.io/config.mirror pv.kubernetes.io/provisioned-by storageclass.kubernetes.io/is-default-class";
const POD_SPEC: &str = "affinity hostIPC hostNetwork hostPID hostUsers hostname nodeName nodeSelector os \
    priorityClassName restartPolicy runtimeClassName schedulerName schedulingGates serviceAccountName subdomain \
    terminationGracePeriodSeconds tolerations topologySpreadConstraints";
/// What Pod Security admission looks at.
const SECURITY: &str = "allowPrivilegeEscalation appArmorProfile capabilities privileged procMount runAsNonRoot \
    runAsUser seccompProfile";
const WORKLOAD_SPEC: &str = "minReadySeconds ordinals paused persistentVolumeClaimRetentionPolicy \
    podManagementPolicy progressDeadlineSeconds replicas revisionHistoryLimit selector serviceName strategy \
    updateStrategy";
const JOB_SPEC: &str = "backoffLimit completions parallelism podReplacementPolicy selector suspend";
const PVC_SPEC: &str = "accessModes resources selector storageClassName volumeMode volumeName";
const PV_SPEC: &str = "accessModes capacity nodeAffinity persistentVolumeReclaimPolicy storageClassName volumeMode";
const NODE_CONDITIONS: [&str; 5] = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

/// A part of an object, and the copy of it that is being made.
struct Copying<'a> {
    from: &'a Value,
    to: Value,
}

/// Starts with the fields that `names` lists, separated by spaces.
fn keep<'a>(from: &'a Value, names: &str) -> Copying<'a> {
    let present = names.split_whitespace().filter_map(|name| Some((name.to_owned(), from.get(name)?.clone())));
    Copying { from, to: Value::Object(present.collect_map()) }
}

impl Copying<'_> {
    /// Adds the field `name` as `reduce` leaves it; of a list, each item.
    fn part(mut self, name: &str, reduce: impl Fn(&Value) -> Value) -> Self {
        let reduced = match &self.from[name] {
            Value::Null => Value::Null,
            Value::Array(items) => items.iter().map(reduce).filter(|item| !item.is_null()).collect(),
            single => reduce(single),
        };
        if !reduced.is_null() {
            self.to[name] = reduced;
        }
        self
    }

    /// Adds the field `name` with only these fields of its own.
    fn only(self, name: &str, names: &str) -> Self {
        self.part(name, |part| keep(part, names).to)
    }
}

pub fn fields(object: &Object) -> Value {
    let head = |names| keep(object, &format!("apiVersion kind {names}")).part("metadata", metadata);
    let copy = match object["kind"].text() {
        "Pod" => head("").part("spec", pod_spec),
        "Node" => head("").part("spec", node_spec).part("status", node_status),
        "Job" => head("").part("spec", job_spec),
        "CronJob" => head("").part("spec", cron_job_spec),
        "StatefulSet" => head("").part("spec", workload_spec).only("status", "updateRevision"),
        "Deployment" | "ReplicaSet" | "DaemonSet" | "ReplicationController" => head("").part("spec", workload_spec),
        "PodDisruptionBudget" => {
            head("").only("spec", "maxUnavailable minAvailable selector unhealthyPodEvictionPolicy")
        }
        "Service" => head("").part("spec", service_spec),
        "PersistentVolumeClaim" => head("").only("spec", PVC_SPEC),
        "PersistentVolume" => head("").part("spec", |spec| keep(spec, PV_SPEC).only("claimRef", "name namespace").to),
        "StorageClass" => head("allowVolumeExpansion allowedTopologies provisioner reclaimPolicy volumeBindingMode"),
        "PriorityClass" => head("globalDefault preemptionPolicy value"),
        "RuntimeClass" => head("handler overhead scheduling"),
        _ => head(""),
    };
    copy.to
}

fn metadata(metadata: &Value) -> Value {
    let annotations = |all: &Value| Some(keep(all, ANNOTATIONS).to).filter(|kept| *kept != json!({})).into();
    keep(metadata, "generateName labels name namespace").part("annotations", annotations).to
}

fn node_spec(spec: &Value) -> Value {
    keep(spec, "unschedulable").only("taints", "effect key value").to
}

fn node_status(status: &Value) -> Value {
    let condition = |condition: &Value| {
        NODE_CONDITIONS.contains(&condition["type"].text()).then(|| keep(condition, "status type").to).into()
    };
    keep(status, "allocatable capacity").part("conditions", condition).to
}

fn service_spec(spec: &Value) -> Value {
    // Cluster IPs and node ports are dropped, since the twin allocates its own.
    keep(spec, "externalName internalTrafficPolicy publishNotReadyAddresses selector type")
        .part("clusterIP", |address| (address == "None").then_some("None").into())
        .only("ports", "name port protocol targetPort")
        .to
}

fn workload_spec(spec: &Value) -> Value {
    keep(spec, WORKLOAD_SPEC).part("template", template).part("volumeClaimTemplates", claim_template).to
}

fn job_spec(spec: &Value) -> Value {
    // A Job is copied without its indexes, to which this policy could refer.
    let policy = if spec["backoffLimitPerIndex"].is_null() { "podFailurePolicy" } else { "" };
    keep(spec, &format!("{JOB_SPEC} {policy}")).part("template", template).to
}

fn cron_job_spec(spec: &Value) -> Value {
    let job = |job: &Value| keep(job, "").part("metadata", metadata).part("spec", job_spec).to;
    keep(spec, "concurrencyPolicy schedule suspend timeZone").part("jobTemplate", job).to
}

fn template(template: &Value) -> Value {
    keep(template, "").part("metadata", metadata).part("spec", pod_spec).to
}

fn claim_template(template: &Value) -> Value {
    keep(template, "").part("metadata", metadata).only("spec", PVC_SPEC).to
}

fn pod_spec(spec: &Value) -> Value {
    keep(spec, POD_SPEC)
        .part("initContainers", container)
        .part("containers", container)
        .part("volumes", volume)
        .part("securityContext", security)
        .only("resources", "limits requests")
        .to
}

fn container(container: &Value) -> Value {
    let lifecycle = |hooks: &Value| {
        // Of a command, only the time that it sleeps.
        let seconds = hook::sleep(&hooks["preStop"]).time.as_secs();
        match hooks["preStop"].get("sleep") {
            Some(sleep) => json!({ "preStop": { "sleep": keep(sleep, "seconds").to } }),
            None if seconds > 0 => json!({ "preStop": { "exec": { "command": ["sleep", seconds.to_string()] } } }),
            None => Value::Null,
        }
    };
    keep(container, "image imagePullPolicy name restartPolicy")
        .only("env", "name")
        .only("ports", "containerPort hostIP hostPort name protocol")
        .only("resources", "limits requests")
        .part("securityContext", security)
        .part("livenessProbe", probe)
        .part("readinessProbe", probe)
        .part("startupProbe", probe)
        .part("lifecycle", lifecycle)
        .to
}

fn security(context: &Value) -> Value {
    keep(context, SECURITY).only("windowsOptions", "hostProcess").to
}

/// The timing, for the simulated kubelet; and the kind of action, so that the real manifest still applies on top.
fn probe(probe: &Value) -> Value {
    let timing = keep(probe, "failureThreshold initialDelaySeconds periodSeconds successThreshold timeoutSeconds");
    timing.only("exec", "").only("grpc", "port").only("httpGet", "port").only("tcpSocket", "port").to
}

/// Only these kinds of volume bear on scheduling, admission or a drain.
fn volume(volume: &Value) -> Value {
    let copy = keep(volume, "emptyDir name persistentVolumeClaim")
        .only("hostPath", "path")
        .part("ephemeral", |source| keep(source, "").part("volumeClaimTemplate", claim_template).to);
    if copy.to.entries().count() > 1 { copy.to } else { Value::Null }
}
