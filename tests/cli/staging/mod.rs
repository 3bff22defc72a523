//! Rehearsals on a cluster that others use too. A held `local` cluster plays that part, in real time.

mod census;
mod consequences;
mod crashes;
mod credentials;
mod faults;
mod flaky;
mod guards;
mod journal;
mod proxy;
mod sequences;
mod traces;
mod untidy;

use std::{collections::BTreeMap, fs, process::Command};

use serde_json::{Value, json};

use crate::{
    background::Background,
    project::{Project, Run},
};

/// The value of a Secret in `tenants.yaml`, as written and as stored.
pub const SECRET: [&str; 2] = ["tenant-secret-4711", "dGVuYW50LXNlY3JldC00NzEx"];

/// A number from the environment, for a test that a recipe runs at length.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

pub struct Staging {
    /// Killing it ends the cluster.
    _host: Option<Background>,
    pub project: Project,
}

impl Staging {
    /// Its context is `staging`. worker-1 and worker-3 have the label `drill=yes`.
    pub fn start() -> Self {
        Self::start_in(Project::new(), &[])
    }

    /// `options` are for the run that holds the cluster.
    pub fn start_in(project: Project, options: &[&str]) -> Self {
        project.write("host/drill.rhai", "assert_eq(workers().len(), 3);");
        let mut host = Background::start(project.command(&[&["run", "host/drill.rhai", "--keep"], options].concat()));
        let kubeconfig = host.await_line("export KUBECONFIG=");
        Self { _host: Some(host), ..Self::furnish(project, &kubeconfig) }
    }

    /// With `crowd.yaml` too, whose owner has deployed three versions of it.
    pub fn crowded() -> Self {
        let staging = Self::start();
        (1..=3).for_each(|version| staging.deploy_crowd(version));
        staging
    }

    /// As its owner's pipeline would: by a server-side apply that a conflict fails.
    pub fn deploy_crowd(&self, version: u8) {
        self.project.write("crowd.yaml", include_str!("crowd.yaml").replace("VERSION", &version.to_string()));
        self.kubectl("apply --server-side --field-manager ci -f crowd.yaml");
        self.kubectl(
            "rollout status -n shop deployment/api statefulset/db statefulset/log daemonset/agent --timeout=2m",
        );
        self.kubectl("wait -n shop pod/notebook --for=condition=Ready");
        while self.kubectl("get pods -n shop").contains("Terminating") {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
    }

    /// Moves the tenants into a cluster that is running already.
    pub fn furnish(project: Project, kubeconfig: &str) -> Self {
        let mut config: Value = serde_yaml::from_str(&fs::read_to_string(kubeconfig).unwrap()).unwrap();
        config["contexts"][0]["name"] = json!("staging");
        config["contexts"][0]["context"]["namespace"] = json!("default");
        config["current-context"] = json!("staging");
        project.write("admin.json", config.to_string());
        project.write("tenants.yaml", include_str!("tenants.yaml"));
        let staging = Self { _host: None, project };
        staging.kubectl("label node worker-1 worker-3 drill=yes");
        staging.kubectl("apply -f tenants.yaml");
        staging.kubectl("wait --for=condition=Available deployments --all --all-namespaces --timeout=2m");
        staging
    }

    /// Any program, with the administrator's kubeconfig.
    pub fn program(&self, name: &str) -> Command {
        let mut command = self.project.program(name);
        command
            .env("KUBECONFIG", self.project.path("admin.json"))
            .env("KUBECACHEDIR", self.project.path("kubectl-cache"));
        command
    }

    #[track_caller]
    pub fn kubectl(&self, line: &str) -> String {
        Run::from(self.program("kubectl").args(shlex::split(line).unwrap()).output().unwrap()).exits(0).stdout
    }

    /// kubedrill, with these words and the context.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.project.command(&[]);
        command.args(shlex::split(line).unwrap()).args(["--context", "staging"]);
        command.env("KUBECONFIG", self.project.path("admin.json"));
        command
    }

    pub fn kubedrill(&self, line: &str) -> Run {
        SECRET.into_iter().fold(self.command(line).output().unwrap().into(), Run::never_says)
    }

    /// Runs `script` in the namespace `lent`, which saves the wait for a fresh one to go.
    pub fn run(&self, script: &str, options: &str) -> Run {
        self.project.write("drill.rhai", script);
        self.kubedrill(&format!("run drill.rhai --yes --namespace lent {options}"))
    }

    /// Writes a kubeconfig for a ServiceAccount, and returns its token.
    pub fn account(&self, file: &str, namespace: &str, name: &str) -> String {
        let token =
            self.kubectl(&format!("create token {name} --namespace {namespace} --duration 24h")).trim().to_owned();
        let mut config = self.project.json("admin.json");
        config["users"][0]["user"] = json!({ "token": token });
        self.project.write(file, config.to_string());
        token
    }

    /// Saves a test the 15 s for which a dead run's Lease lasts.
    pub fn expire_lease(&self) {
        let patch = r#"{"spec":{"renewTime":"2001-01-01T00:00:00.000000Z"}}"#;
        // There is none if the run died early or late enough.
        self.program("kubectl").args(["patch", "lease", "kubedrill", "--type=merge", "-p", patch]).output().unwrap();
    }

    /// Everything that a drill could leave changed, by object. Pods that a controller replaces are only counted.
    pub fn state(&self) -> BTreeMap<String, Value> {
        let kinds =
            "nodes,namespaces,deployments,daemonsets,services,configmaps,secrets,poddisruptionbudgets,leases,pods";
        let all: Value = serde_json::from_str(&self.kubectl(&format!("get {kinds} --all-namespaces -o json"))).unwrap();
        let mut state = BTreeMap::new();
        for object in all["items"].as_array().unwrap() {
            let (kind, about) = (object["kind"].as_str().unwrap(), &object["metadata"]);
            let (namespace, name) = (about["namespace"].as_str().unwrap_or_default(), about["name"].as_str().unwrap());
            // A tenant's surplus pod may still be on its way out.
            if namespace.starts_with("kube-") || (namespace == "shop" && !about["deletionTimestamp"].is_null()) {
                continue;
            }
            if let (Some(app), "Pod") = (about["labels"]["app"].as_str(), kind) {
                let count = state.entry(format!("pods of {namespace}/{app}")).or_insert(json!(0));
                *count = json!(count.as_u64().unwrap() + 1);
                continue;
            }
            let (mut spec, mut annotations) =
                (object["spec"].clone(), about["annotations"].as_object().cloned().unwrap_or_default());
            annotations.remove("deployment.kubernetes.io/revision");
            spec.get_mut("taints")
                .and_then(Value::as_array_mut)
                .into_iter()
                .for_each(|taints| taints.sort_by_key(Value::to_string));
            let facts =
                json!([about["uid"], about["labels"], annotations, spec, object["data"], about["deletionTimestamp"]]);
            state.insert(format!("{kind} {namespace}/{name}"), facts);
        }
        state
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &BTreeMap<String, Value>, when: &str) {
        let now = self.state();
        let differs = |name: &&String| now.get(*name) != expected.get(*name);
        let describe =
            |name: &String| format!("{name}:\n  was {}\n  is  {}", json!(expected.get(name)), json!(now.get(name)));
        let names: std::collections::BTreeSet<_> = now.keys().chain(expected.keys()).filter(differs).collect();
        assert!(names.is_empty(), "{when}\n{}", names.into_iter().map(describe).collect::<Vec<_>>().join("\n"));
    }
}
