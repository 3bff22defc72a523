//! Credentials that run out while a rehearsal goes on. Its rollback needs new ones.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use super::Staging;
use crate::{
    background::Background,
    project::{CONTROL_PLANE, Project, Run},
};

/// Goes on until the file `go` exists, and then needs the server again.
const SCRIPT: &str = r#"
    node("worker-1").cordon();
    print("waiting");
    exec(["sh", "-c", "until rm go; do sleep 0.1; done"]);
    node("worker-1").label("a=b");
    assert(node("worker-1").cordoned);"#;

fn rehearse(staging: &Staging, user: &Value, meanwhile: impl FnOnce()) -> Run {
    let mut config = staging.project.json("admin.json");
    config["users"][0]["user"] = user.clone();
    staging.project.write("user.json", config.to_string());
    staging.project.write("drill.rhai", SCRIPT);
    let line = "run drill.rhai --yes --namespace lent --kubeconfig user.json --allow-nodes drill=yes --allow-exec";
    let mut run = Background::start(staging.command(line));
    run.await_line("  waiting");
    meanwhile();
    staging.project.write("go", "");
    run.finish()
}

/// A user whose plugin prints the file `credential.json`.
fn plugin(staging: &Staging, status: &Value) -> Value {
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({ "apiVersion": version, "kind": "ExecCredential", "status": status });
    staging.project.write("credential.json", credential.to_string());
    let args = json!(["-c", r#"cd "$0"; cat credential.json"#, staging.project.path("")]);
    json!({ "exec": { "apiVersion": version, "command": "sh", "args": args, "interactiveMode": "Never" } })
}

/// An identity provider that takes each refresh token once. Gives its address, and the one that it would take now.
fn provider(id_token: String) -> (String, Arc<Mutex<u32>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (issuer, serial) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(Mutex::new(1)));
    let (own_issuer, own_serial) = (issuer.clone(), serial.clone());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut reader = BufReader::new(&client);
            let head: Vec<String> =
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let mut form = String::new();
            reader.take(length.unwrap_or(0)).read_to_string(&mut form).unwrap();
            let mut serial = own_serial.lock().unwrap();
            let (code, body) = if head[0].starts_with("GET") {
                (200, json!({ "token_endpoint": format!("{own_issuer}/token") }))
            } else if form.split('&').any(|pair| pair == format!("refresh_token=r{serial}")) {
                *serial += 1;
                (200, json!({ "id_token": id_token, "refresh_token": format!("r{serial}") }))
            } else {
                (400, json!({ "error": "invalid_grant" }))
            };
            let _ = write!(
                client,
                "HTTP/1.1 {code} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.to_string().len()
            );
        }
    });
    (issuer, serial)
}

#[test]
fn credentials_are_renewed_as_kubectl_renews_them() {
    let staging = Staging::start();
    staging.kubectl("create clusterrolebinding all --clusterrole cluster-admin --group system:serviceaccounts:lent");
    let start = staging.state();
    let account = |name: &str| {
        staging.kubectl(&format!("create serviceaccount {name} -n lent"));
        staging.account("unused.json", "lent", name)
    };
    // The server remembers a token for some seconds.
    let revoke = |name: &str, token: &str| {
        staging.kubectl(&format!("delete serviceaccount {name} -n lent"));
        let line = ["get", "nodes", "--token", token];
        while staging.program("kubectl").args(line).output().unwrap().status.success() {
            thread::sleep(Duration::from_millis(250));
        }
    };
    let [first, second, third] = ["first", "second", "third"].map(account);

    let renew = || {
        plugin(&staging, &json!({ "token": second }));
        revoke("first", &first);
    };
    rehearse(&staging, &plugin(&staging, &json!({ "token": first })), renew).exits(0).never_says(&second);

    staging.project.write("token", &second);
    let renew = || {
        staging.project.write("token", &third);
        revoke("second", &second);
    };
    rehearse(&staging, &json!({ "tokenFile": "token" }), renew).exits(0);

    let expired = format!("e30.{}.e30", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
    let (issuer, serial) = provider(third.clone());
    let settings = json!({ "idp-issuer-url": issuer, "client-id": "a", "id-token": expired, "refresh-token": "r1" });
    rehearse(&staging, &json!({ "auth-provider": { "name": "oidc", "config": settings } }), || ()).exits(0);
    let kept = staging.kubectl("config view --kubeconfig user.json --raw -o jsonpath={..refresh-token}");
    assert_eq!((kept.as_str(), *serial.lock().unwrap()), ("r2", 2));

    staging.assert_is(&start, "after runs with changing credentials");
}

#[test]
fn a_plugins_certificate_is_renewed_before_it_expires() {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (project, authority) =
        (Project::new(), CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap());
    project.write("clients.pem", authority.pem());
    let (server, clients) = (CONTROL_PLANE.join("kube-apiserver"), project.path("clients.pem"));
    project.replace_component("kube-apiserver", &format!(r#"exec {server:?} "$@" --client-ca-file={clients:?}"#));
    let staging = Staging::start_in(project, &["--bin-dir", "bin", "--real-time"]);
    let start = staging.state();
    let issue = |lifetime: Duration| {
        let (key, mut params, expiry) =
            (KeyPair::generate().unwrap(), CertificateParams::default(), Timestamp::now() + lifetime);
        params.distinguished_name.push(DnType::CommonName, "engineer");
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(expiry.as_second().unsigned_abs());
        let certificate = params.signed_by(&key, &authority).unwrap().pem();
        json!({ "clientCertificateData": certificate, "clientKeyData": key.serialize_pem(), "expirationTimestamp": expiry })
    };
    let short = Duration::from_secs(20);
    let outlast = || {
        plugin(&staging, &issue(Duration::from_secs(3600)));
        thread::sleep(short);
    };
    rehearse(&staging, &plugin(&staging, &issue(short)), outlast).exits(0);
    staging.assert_is(&start, "after the first certificate has expired");
}
