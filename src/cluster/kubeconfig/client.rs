//! Converting a kubeconfig's cluster and user to kube's settings, and rewording kube's errors so they leak no secrets.

use std::{fs, io::IsTerminal, path::Path, time::Duration};

use k8s_openapi::{ByteString, jiff::Timestamp};
use kube::{
    client::AuthError,
    config::{AuthInfo, Cluster, ExecInteractiveMode},
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{oidc, proxy};
use crate::{
    base::{Error, Result, files},
    k8s::Json,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_TOKEN_MIB: u64 = 1;
/// As often as client-go reads a token file.
const TOKEN_FILE_PERIOD: Duration = Duration::from_secs(60);

/// kube's own loader is not used: it applies the environment's proxy where kubectl would not.
pub fn configure(cluster: &Value, user: &Value) -> Result<kube::Config> {
    let mut config = kube::Config::new(server_url(cluster)?);
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster["proxy-url"].text(), |name| std::env::var(name).ok())?;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    // A PDB refuses an eviction with 429, which kube would otherwise retry silently.
    config.default_retry = false;
    // Like kubectl, send no credentials in the clear.
    if config.cluster_url.scheme_str() == Some("http") {
        config.root_cert = Some(vec![]);
        return Ok(config);
    }
    config.accept_invalid_certs = cluster["insecure-skip-tls-verify"].is_true();
    config.tls_server_name = cluster["tls-server-name"].as_str().map(Into::into);
    config.root_cert = authorities(cluster, "certificate-authority")?;
    config.auth_info = credentials(cluster, user)?;
    Ok(config)
}

/// The certificates of `field`, in DER.
pub fn authorities(entry: &Value, field: &str) -> Result<Option<Vec<Vec<u8>>>> {
    let Some(pem) = material(entry, field)? else { return Ok(None) };
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem).flatten().map(|der| der.to_vec()).collect();
    if certificates.is_empty() {
        return Err(Error::usage(format!("its {field} holds no PEM certificate")));
    }
    Ok(Some(certificates))
}

/// A client that says when its credentials must be read again. It must be made within a tokio runtime.
pub fn build(config: kube::Config, user: &Value) -> Result<kube::Client> {
    let client = kube::Client::try_from(config).map_err(|error| unusable(&error, user))?;
    let by_file = user["tokenFile"].is_string().then(|| Timestamp::now() + TOKEN_FILE_PERIOD);
    let valid_until = [*client.valid_until(), by_file, oidc::expiry(user["token"].text())].into_iter().flatten().min();
    Ok(client.with_valid_until(valid_until))
}

fn server_url(cluster: &Value) -> Result<http::Uri> {
    let server = cluster["server"].text();
    let scheme = if server.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{server}").parse::<http::Uri>().ok();
    url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
        .ok_or_else(|| Error::usage("its cluster's `server` is missing, or is not an http or https URL"))
}

/// A certificate or key, from `FIELD-data` or else from the file that `FIELD` names.
fn material(entry: &Value, field: &str) -> Result<Option<Vec<u8>>> {
    if let Some(data) = entry[format!("{field}-data")].as_str() {
        let decoded = ByteString::deserialize(json!(data.split_whitespace().collect::<String>()));
        return decoded.map(|bytes| Some(bytes.0)).map_err(|_| Error::usage(format!("its {field}-data is not base64")));
    }
    let Some(path) = entry[field].as_str() else { return Ok(None) };
    // The path is not shown: people paste the key itself here.
    fs::read(path).map(Some).map_err(|error| Error::usage(format!("cannot read the file of its {field}: {error}")))
}

fn credentials(cluster: &Value, user: &Value) -> Result<AuthInfo> {
    let mut user = user.clone();
    for field in ["client-certificate", "client-key"] {
        if let Some(pem) = material(&user, field)? {
            user[format!("{field}-data")] = json!(ByteString(pem));
        }
    }
    if let Some(path) = user["tokenFile"].as_str().map(Path::new) {
        let token = files::read_text(path, LARGEST_TOKEN_MIB)
            .map_err(|_| Error::usage("cannot read the file that its tokenFile names"))?;
        // kube would send the file's final newline too.
        user["token"] = json!(token.trim());
    }
    let mistyped = |noun| Error::usage(format!("a field of its {noun} has the wrong type"));
    let mut credentials = AuthInfo::deserialize(user).map_err(|_| mistyped("user"))?;
    if let Some(plugin) = &mut credentials.exec {
        if plugin.provide_cluster_info {
            let cluster = Cluster::deserialize(cluster).ok().and_then(|cluster| (&cluster).try_into().ok());
            plugin.cluster = Some(cluster.ok_or_else(|| mistyped("cluster"))?);
        }
        if !std::io::stdin().is_terminal() {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
    }
    Ok(credentials)
}

/// Why no client could be made for `user`.
fn unusable(error: &kube::Error, user: &Value) -> Error {
    let plugin = &user["exec"];
    match (error, credential_failure(error)) {
        (kube::Error::Auth(AuthError::AuthExecStart(cause)), _) => {
            let error =
                Error::cluster(format!("cannot run the credential plugin {}: {cause}", plugin["command"].text()));
            error.help(
                plugin["installHint"].as_str().unwrap_or("install it, or correct `command` in the kubeconfig").trim(),
            )
        }
        (_, Some(failure)) => {
            Error::cluster(failure).help("its output may hold secrets and is not shown; kubectl will show it")
        }
        (kube::Error::RustlsTls(kube::client::RustlsTlsError::NoValidNativeRootCA(_)), _) => {
            Error::usage("it names no certificate-authority, and this machine trusts none")
        }
        _ => Error::usage("its certificates or its client key cannot be used")
            .help("they must be in PEM, and a client certificate needs its unencrypted key"),
    }
}

/// Words a failure to get credentials. kube's own message quotes what a plugin printed, token and all.
pub fn credential_failure(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    let mut causes = std::iter::successors(Some(error), |error| error.source());
    Some(match causes.find_map(|cause| cause.downcast_ref::<AuthError>())? {
        AuthError::AuthExecStart(cause) => format!("cannot run the credential plugin: {cause}"),
        AuthError::AuthExecRun { cmd, out } => format!("the credential plugin {cmd} failed ({})", out.status),
        AuthError::AuthExecParse(_)
        | AuthError::ExecPluginFailed
        | AuthError::MalformedTokenExpirationDate(_)
        | AuthError::UnrefreshableTokenResponse => "the credential plugin did not print a valid ExecCredential".into(),
        AuthError::MissingCommand => "the credential plugin has no `command`".into(),
        AuthError::InvalidBearerToken(_) | AuthError::InvalidBasicAuth(_) => {
            "the token or password holds a character that HTTP forbids".into()
        }
        _ => "the auth-provider gave no token".into(),
    })
}
