//! Reaching a cluster through the kubeconfigs that people have, by way of `kubedrill capture`.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    process::{Child, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
    time::Duration,
};

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::project::{Project, Run};

/// More than fit on one page of a list.
const CLASSES: usize = 520;

/// A scenario whose cluster stays up until this is dropped.
struct Cluster<'a>(&'a Project, Child);

impl<'a> Cluster<'a> {
    fn start(project: &'a Project) -> Self {
        let class = |n| json!({ "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": { "name": format!("class-{n}") }, "value": n });
        project.write("classes.json", (0..CLASSES).map(|n| class(n).to_string()).collect::<String>());
        project.write(
            "drill.rhai",
            r#"cluster(#{ workers: 1 });
            exec(["kubectl", "create", "--validate=false", "-f", "classes.json"]);
            exec(["sh", "-ec", `cp "$KUBECONFIG" admin.json; touch up; while [ -e up ]; do sleep 0.1; done`]);
            assert(true);"#,
        );
        let mut cluster = Self(project, project.command(&["run", "drill.rhai"]).stdout(Stdio::null()).spawn().unwrap());
        while !project.path("up").exists() {
            assert!(cluster.1.try_wait().unwrap().is_none(), "the cluster did not start");
            thread::sleep(Duration::from_millis(50));
        }
        cluster
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.0.path("up"));
        let _ = self.1.wait();
    }
}

/// An HTTP proxy that leads every tunnel to `server`. Gives its address, and the head of each request.
fn proxy_to(server: String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (tell, told)) = (listener.local_addr().unwrap().to_string(), channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            tell.send(head.collect::<Vec<_>>().join("\n")).unwrap();
            let upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, client)]
            {
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
            }
        }
    });
    (address, told)
}

fn config(cluster: &Value, user: &Value) -> String {
    let config = json!({
        "clusters": [{ "name": "c", "cluster": cluster }],
        "users": [{ "name": "u", "user": user }],
        "contexts": [{ "name": "staging", "context": { "cluster": "c", "user": "u" } }],
        "current-context": "staging",
    });
    serde_yaml::to_string(&config).unwrap()
}

fn capture(project: &Project, options: &[&str], environment: &[(&str, &str)]) -> Run {
    let mut command = project.command(&[&["capture", "-o", "out.json"], options].concat());
    for name in ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "KUBECONFIG"] {
        command.env_remove(name).env_remove(name.to_lowercase());
    }
    command.env("HOME", project.path("home")).envs(environment.iter().copied()).output().unwrap().into()
}

/// Captures `staging` of a kubeconfig in the folder `conf`. No output may show a secret.
fn capture_with(project: &Project, kubeconfig: &str, environment: &[(&str, &str)]) -> Run {
    project.write("conf/config", kubeconfig);
    capture(project, &["--context", "staging", "--kubeconfig", "conf/config", "--yes"], environment).never_says("LEAK")
}

/// A user whose credential plugin runs `script`.
fn plugin(project: &Project, script: &str, token: &str) -> Value {
    project.write("conf/bin/plugin", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path("conf/bin/plugin"), fs::Permissions::from_mode(0o755)).unwrap();
    json!({ "exec": {
        "apiVersion": "client.authentication.k8s.io/v1", "command": "bin/plugin", "args": ["LEAK"],
        "env": [{ "name": "TOKEN", "value": token }], "interactiveMode": "IfAvailable", "provideClusterInfo": true,
    } })
}

/// Its token has always expired, so the plugin is asked again for every request.
const PRINT_TOKEN: &str = r#"printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s","expirationTimestamp":"2020-01-01T00:00:00Z"}}' "$TOKEN""#;

#[test]
fn every_form_of_kubeconfig_reaches_the_cluster() {
    let project = Project::new();
    let _cluster = Cluster::start(&project);
    let admin = project.json("admin.json");
    let (cluster, user) = (&admin["clusters"][0]["cluster"], &admin["users"][0]["user"]);
    let (server, token) = (cluster["server"].as_str().unwrap(), user["token"].as_str().unwrap());
    let address = server.strip_prefix("https://").unwrap();
    let with = |field: &str, value: &str| {
        let mut cluster = cluster.clone();
        cluster[field] = json!(value);
        cluster
    };
    let staging = ["--context", "staging", "--yes"];

    // The default file, as Windows saves it. Lists are followed through their pages.
    project.write("home/.kube/config", format!("\u{FEFF}{}", config(cluster, user).replace('\n', "\r\n")));
    capture(&project, &staging[..2], &[]).exits(0).says("captured 2 nodes").says(server).never_says(token);
    assert_eq!(project.read("out.json").matches(r#""name":"class-"#).count(), CLASSES);
    project.write("out.json", "mine");
    capture(&project, &staging[..2], &[]).exits(2).says("overwrite it with --yes");
    assert_eq!(project.read("out.json"), "mine");

    // Merged files, each with paths relative to itself. kubectl confirms that they are valid.
    let authority: ByteString = serde_json::from_value(cluster["certificate-authority-data"].clone()).unwrap();
    let identity = rcgen::generate_simple_self_signed(["user".to_owned()]).unwrap();
    project.write("a/ca.pem", authority.0);
    project.write("b/token", format!("{token}\n"));
    project.write("b/user.pem", identity.cert.pem());
    project.write("b/user.key", identity.signing_key.serialize_pem());
    project.write("empty", "");
    project.write(
        "a/config",
        format!("users:\nclusters:\n- name: c\n  cluster: {{ server: '{server}', certificate-authority: ca.pem }}"),
    );
    let from_files =
        json!({ "token": "", "tokenFile": "token", "client-certificate": "user.pem", "client-key": "user.key" });
    project.write("b/config", config(&json!({ "server": "https://127.0.0.1:0" }), &from_files));
    let merged = "missing::empty:a/config:b/config";
    capture(&project, &staging, &[("KUBECONFIG", merged)]).exits(0);
    let mut kubectl = std::process::Command::new("kubectl");
    let template = project.command(&[]);
    kubectl.envs(template.get_envs().filter_map(|(name, value)| Some((name, value?)))).current_dir(project.path(""));
    kubectl.env("HOME", project.path("home")).env("KUBECONFIG", merged).args(["--context", "staging", "get", "nodes"]);
    Run::from(kubectl.output().unwrap()).exits(0).says("worker-1");

    // Credential plugins, also one that fails only when the token is renewed.
    let informed = format!("case $KUBERNETES_EXEC_INFO in *{address}*) {PRINT_TOKEN};; esac");
    capture_with(&project, &config(cluster, &plugin(&project, &informed, token)), &[]).exits(0);
    let tiring = format!("{PRINT_TOKEN}; echo >> calls; [ $(wc -l < calls) -lt 8 ]");
    let run = capture_with(&project, &config(cluster, &plugin(&project, &tiring, token)), &[]);
    run.exits(3).says("cannot list").says("bin/plugin failed").never_says(token);

    // Proxies.
    let (proxy, requests) = proxy_to(address.into());
    let proxy_url = format!("http://me:LEAK@{proxy}");
    capture_with(&project, &config(cluster, user), &[("HTTPS_PROXY", &proxy_url), ("NO_PROXY", "1/x,[")]).exits(0);
    assert_eq!(requests.try_iter().count(), 0, "loopback is exempt from the environment's proxy");
    capture_with(&project, &config(&with("proxy-url", &proxy_url), user), &[("NO_PROXY", "*")]).exits(0);
    assert!(requests.try_iter().last().unwrap().contains("Basic bWU6TEVBSw=="));
    let mut remote = with("server", "https://staging.test:6443");
    remote["tls-server-name"] = json!("localhost");
    capture_with(&project, &config(&remote, user), &[("https_proxy", &proxy), ("NO_PROXY", ".other.test")]).exits(0);
    assert!(requests.try_iter().last().unwrap().starts_with("CONNECT staging.test:6443"));

    // Whom we trust, and who trusts us.
    capture_with(&project, &config(&json!({ "server": server, "insecure-skip-tls-verify": true }), user), &[]).exits(0);
    let stranger = json!({ "server": server, "certificate-authority": "../b/user.pem" });
    capture_with(&project, &config(&stranger, user), &[]).exits(3).says("certificate");
    capture_with(&project, &config(cluster, &json!({ "token": "LEAK" })), &[]).exits(3).says("does not accept");
    let run = capture_with(&project, &config(cluster, &json!({ "token": token, "as": "nobody" })), &[]);
    run.exits(2).says("may not list pods, replicasets");
}

#[test]
fn mistakes_are_named_without_showing_a_secret() {
    let project = Project::new();
    // Nothing can listen on port 0.
    let cluster = json!({ "server": "https://me:LEAK@127.0.0.1:0", "insecure-skip-tls-verify": true });
    let user = json!({ "token": "LEAK" });
    capture(&project, &["--context", "staging"], &[]).exits(2).says("there is no kubeconfig at");
    project.write("home/.kube/config", config(&cluster, &user));
    capture(&project, &[], &[]).exits(2).says("--context");
    capture(&project, &["--context", ""], &[]).exits(2).says("there is no context");
    capture(&project, &["--context", "stagin"], &[]).exits(2).says("did you mean `staging`?");
    capture(&project, &["--context", "staging", "--kubeconfig", "nowhere"], &[])
        .exits(2)
        .says("nowhere does not exist");
    let with_user = |user: Value| config(&cluster, &user);
    for (kubeconfig, code, complaint) in [
        (config(&cluster, &user), 3, "cannot reach https://127.0.0.1:0"),
        ("users:\n- user:\n    token: LEAK\n   LEAK: [".into(), 2, "conf/config:4: the kubeconfig is malformed"),
        ("LEAK".into(), 2, "conf/config is not a kubeconfig"),
        (config(&json!({}), &user), 2, "`server` is missing"),
        (
            config(&json!({ "server": "https://127.0.0.1:0", "proxy-url": "ftp://me:LEAK@127.0.0.1:0" }), &user),
            2,
            "proxy-url",
        ),
        (with_user(json!({ "as-groups": "LEAK" })), 2, "wrong type"),
        (with_user(json!({ "client-key-data": "LEAK!" })), 2, "client-key-data is not base64"),
        (with_user(json!({ "client-key": "LEAK" })), 2, "cannot read the file of its client-key"),
        (
            with_user(json!({ "client-key-data": "LEAK", "client-certificate-data": "LEAK" })),
            2,
            "client key cannot be used",
        ),
        (with_user(json!({ "exec": { "command": "./absent", "installHint": "brew it" } })), 3, "brew it"),
    ] {
        capture_with(&project, &kubeconfig, &[]).exits(code).says(complaint);
    }
    for (script, complaint) in [
        ("echo $TOKEN; echo $TOKEN >&2; exit 7", "failed (exit status: 7)"),
        (r#"echo "{ status: [$TOKEN""#, "did not print a valid ExecCredential"),
    ] {
        capture_with(&project, &with_user(plugin(&project, script, "LEAK")), &[]).exits(3).says(complaint);
    }
    assert!(!project.path("out.json").exists());
}
