//! Seeded pods and workloads. Each container has a shell program for kind, and the `simulate()` rule that describes it.
//!
//! A case that gets a fault is in a steady state when the fault comes. Otherwise a second's delay could change what
//! the fault hits, and with that everything after it.

use fastrand::Rng;
use serde_json::{Value, json};

const NODE_FAULTS: [&str; 4] = ["power_off", "stop_kubelet", "partition", "shut_down"];
/// In seconds from the start of a batch.
const FAULT_AT: u32 = 65;
const HEAL_AT: u32 = 90;
const END: u32 = 170;
/// Longer than a batch.
const FOREVER: u32 = 900;

pub struct Case {
    pub name: String,
    pub objects: Vec<Value>,
    pub is_on_faulty_node: bool,
    pub longest_probe_period: u32,
    /// If the simulator was not told all, words of the assumption that it must report.
    pub untold: Option<&'static str>,
}

/// The cases that share one run, and what is done to them.
pub struct Batch {
    pub cases: Vec<Case>,
    pub plan: Value,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    name: String,
    is_steady: bool,
    rules: &'a mut Vec<Value>,
    longest_probe_period: u32,
}

impl Generator<'_> {
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    /// `program` runs in the background, so that the shell can answer SIGTERM.
    fn container(&mut self, role: &str, program: &str, code_on_term: i64, mut rule: Value) -> Value {
        let (name, stop_after) = (format!("{}-{role}", self.name), self.one_of(&[0, 0, 0, 12, FOREVER]));
        (rule["container"], rule["stop_after"]) = (json!(name), json!(format!("{stop_after}s")));
        self.rules.push(rule);
        let script = format!("trap 'sleep {stop_after}; exit {code_on_term}' TERM; {program}");
        let mut container = json!({ "name": name, "image": "busybox:1.36", "command": ["sh", "-c", script] });
        if self.one_in(4) {
            let seconds = self.one_of(&[10, 40]);
            let hooks = [
                json!({ "sleep": { "seconds": seconds.min(20) } }),
                json!({ "exec": { "command": ["sleep", seconds.to_string()] } }),
                json!({ "exec": { "command": ["sh", "-c", format!("sleep {seconds}")] } }),
            ];
            container["lifecycle"]["preStop"] = hooks[self.rng.usize(..hooks.len())].clone();
        }
        container
    }

    fn work(&mut self, role: &str, seconds: u32, code: i64) -> Value {
        let state = if code == 0 { "complete" } else { "fail" };
        let rule = json!({ "state": state, "after": format!("{seconds}s"), "exit_code": code });
        self.container(role, &format!("sleep {seconds} & wait; exit {code}"), 143, rule)
    }

    fn probe(&mut self, failures: u32) -> Value {
        let period = self.one_of(&[3, 5]);
        self.longest_probe_period = self.longest_probe_period.max(period);
        json!({ "periodSeconds": period, "failureThreshold": failures })
    }

    fn server(&mut self, role: &str, port: u32) -> Value {
        let up_after = if self.is_steady { self.one_of(&[0, 0, 8]) } else { self.one_of(&[0, 14, FOREVER]) };
        let code = self.one_of(&[0, 0, 143, 2]);
        let program = format!("sleep {up_after} & wait; echo ok > /tmp/index.html; httpd -f -p {port} -h /tmp & wait");
        let rule = json!({ "state": "ready", "after": format!("{up_after}s"), "exit_code": code });
        let mut container = self.container(role, &program, code, rule);
        let probes = [
            ("readinessProbe", up_after > 0 || self.one_in(2), 2),
            ("livenessProbe", self.one_in(2), if up_after == FOREVER { 4 } else { 7 }),
            ("startupProbe", self.one_in(3), 7),
        ];
        for (field, _, failures) in probes.into_iter().filter(|(_, is_wanted, _)| *is_wanted) {
            container[field] = self.probe(failures);
            container[field][if self.one_in(4) { "tcpSocket" } else { "httpGet" }] = json!({ "port": port });
        }
        if up_after == 0 && !self.is_steady && self.one_in(3) {
            container["lifecycle"]["postStart"] = json!({ "exec": { "command": ["sleep", "15"] } });
        }
        container
    }

    fn init(&mut self, seconds: u32, code: i64) -> Value {
        let mut container = self.work("init", seconds, code);
        container.as_object_mut().unwrap().remove("lifecycle");
        container
    }

    /// `until_outage` is how long work must take to end while the node's fault lasts.
    fn pod_spec(&mut self, kind: &str, until_outage: Option<u32>) -> Value {
        let policy = match kind {
            "Pod" => self.one_of(&["Always", "OnFailure", "Never"]),
            "Job" => self.one_of(&["OnFailure", "Never"]),
            _ => "Always",
        };
        let (mut inits, mut has_init) = (vec![], false);
        if self.one_in(4) {
            let mut sidecar = self.server("sidecar", 8082);
            sidecar["restartPolicy"] = json!("Always");
            inits.push(sidecar);
        }
        if self.one_in(3) {
            let (seconds, code) = match self.is_steady {
                true => (self.one_of(&[3, 12, 12, FOREVER]), 0),
                false => (self.one_of(&[3, 15]), self.one_of(&[0, 0, 3])),
            };
            inits.push(self.init(seconds, code));
            has_init = true;
        }
        let code = self.one_of(&[0, 0, 1, 42]);
        let seconds = match until_outage {
            Some(seconds) if inits.is_empty() && self.one_in(2) => seconds,
            _ if self.is_steady => FOREVER,
            _ => self.one_of(&[4, 15, 30]),
        };
        let works = kind == "Job" || self.one_in(if policy == "Always" { 4 } else { 2 });
        let mut mains = vec![if works { self.work("main", seconds, code) } else { self.server("main", 8080) }];
        if kind != "Job" && !has_init && self.one_in(5) {
            mains.push(self.server("second", 8081));
        }
        json!({
            "restartPolicy": policy, "initContainers": inits, "containers": mains,
            "terminationGracePeriodSeconds": self.one_of(&[20, 30]), "automountServiceAccountToken": false,
        })
    }
}

fn wrap(kind: &str, name: &str, spec: Value, backoff_limit: u32) -> Value {
    let metadata = json!({ "name": name, "labels": { "case": name } });
    let template = json!({ "metadata": { "labels": { "case": name } }, "spec": spec });
    let (api_version, spec) = match kind {
        "Pod" => ("v1", template["spec"].clone()),
        "Job" => ("batch/v1", json!({ "backoffLimit": backoff_limit, "template": template })),
        _ => ("apps/v1", json!({ "selector": { "matchLabels": { "case": name } }, "template": template })),
    };
    json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec })
}

/// The container that is running once a steady pod has settled.
fn steady_container(spec: &Value) -> &Value {
    let stays = |init: &&Value| init["command"][2].as_str().unwrap().contains(&format!("sleep {FOREVER} & wait; exit"));
    spec["initContainers"].as_array().unwrap().iter().find(stays).unwrap_or(&spec["containers"][0])
}

/// The batch of this number, whose cases are created a second apart.
pub fn batch(seed: u64, number: usize, size: usize) -> Batch {
    let mut rng = Rng::with_seed(seed * 1000 + number as u64);
    let step = |at: u32, verb: &str, name: &str| json!({ "at": at, "verb": verb, "name": name });
    let fault = NODE_FAULTS[number % NODE_FAULTS.len()];
    let is_shutdown = fault == "shut_down";
    // On kind a shutdown takes a while to begin, and then its grace period.
    let mut steps = vec![step(FAULT_AT, fault, ""), step(HEAL_AT + if is_shutdown { 20 } else { 0 }, "heal", "")];
    let (mut cases, mut rules) = (vec![], vec![]);
    for index in 0..size {
        let (name, created, is_on_faulty_node) = (format!("c{number}-{index}"), index as u32, index < size / 3);
        let verbs: &[&str] = match is_on_faulty_node {
            // A shutdown ends the pods itself, and the other faults leave a time in which nobody is looking.
            true if is_shutdown => &[""],
            true => &["", "", "evict"],
            false => {
                &["", "", "", "", "", "kill", "kill", "hang", "evict", "evict", "delete", "deadline", "lose_config"]
            }
        };
        let verb = verbs[rng.usize(..verbs.len())];
        let is_steady = is_on_faulty_node || !verb.is_empty();
        let mut made =
            Generator { rng: &mut rng, name: name.clone(), is_steady, rules: &mut rules, longest_probe_period: 0 };
        let kind = match verb {
            "deadline" => made.one_of(&["Pod", "Job"]),
            _ => made.one_of(&["Pod", "Pod", "Job", "Deployment", "StatefulSet"]),
        };
        let mut spec =
            made.pod_spec(kind, (is_on_faulty_node && !is_shutdown).then(|| (FAULT_AT + HEAL_AT) / 2 - created));
        spec["nodeSelector"] = json!({ "kubernetes.io/hostname": if is_on_faulty_node { "FAULTY" } else { "CALM" } });
        let mut action = step(if is_on_faulty_node { FAULT_AT + 5 } else { created + 45 }, verb, &name);
        action["container"] = steady_container(&spec)["name"].clone();
        let (mut objects, mut untold) = (vec![], None);
        match verb {
            "" if !is_on_faulty_node && made.one_in(12) => {
                spec["containers"][0]["envFrom"] = json!([{ "configMapRef": { "name": format!("{name}-absent") } }]);
                untold = Some("it does not exist");
            }
            "" => {}
            "deadline" => spec["activeDeadlineSeconds"] = json!(45),
            "lose_config" => {
                objects.push(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name } }));
                if made.one_in(2) {
                    spec["containers"][0]["envFrom"] = json!([{ "configMapRef": { "name": name } }]);
                } else {
                    spec["volumes"] = json!([{ "name": "config", "configMap": { "name": name } }]);
                    spec["containers"][0]["volumeMounts"] = json!([{ "name": "config", "mountPath": "/config" }]);
                }
                steps.push(action.clone());
                (action["at"], action["verb"]) = (json!(created + 50), json!(made.one_of(&["kill", "evict"])));
                steps.push(action);
            }
            "evict" if made.one_in(8) => {
                let script = "for second in $(seq 15); do sleep 1; done";
                spec["containers"][0]["lifecycle"] =
                    json!({ "preStop": { "exec": { "command": ["sh", "-c", script] } } });
                untold = Some("preStop");
                steps.push(action);
            }
            "hang" if steady_container(&spec).to_string().contains("tcpSocket") => {
                untold = Some("tcpSocket");
                steps.push(action);
            }
            _ => steps.push(action),
        }
        objects.push(wrap(kind, &name, spec, made.one_of(&[0, 2])));
        steps.push(json!({ "at": created, "verb": "create", "name": name, "objects": objects }));
        let longest_probe_period = made.longest_probe_period;
        cases.push(Case { name, objects, is_on_faulty_node, longest_probe_period, untold });
    }
    steps.sort_by_key(|step| step["at"].as_u64());
    Batch { cases, plan: json!({ "seconds": END, "rules": rules, "steps": steps }) }
}
