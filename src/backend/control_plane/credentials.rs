//! Fresh keys, a certificate and a token for one control plane.

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use ring::rand::SystemRandom;
use serde_json::{Value, json};

use crate::base::{Error, Result, text};

pub const CONTEXT: &str = "kubedrill";

/// Keys and certificates are in PEM. The latter keep rcgen's validity of two millennia, which virtual time
/// cannot outrun.
pub struct Credentials {
    pub authority: String,
    pub server_certificate: String,
    pub server_key: String,
    pub account_key: String,
    pub account_public_key: String,
    /// Not a client certificate, which the API server would verify anew on every request.
    pub admin_token: String,
}

impl Credentials {
    pub fn generate() -> Result<Self> {
        generate().map_err(|error| Error::cluster(format!("cannot make credentials: {error}")))
    }

    /// For the API server at this port on loopback.
    pub fn kubeconfig(&self, port: u16) -> Value {
        self.config(port, json!({ "token": self.admin_token }))
    }

    /// The same for etcd, whose JSON gateway kube's client can call too.
    pub fn etcd_config(&self, port: u16) -> Value {
        let [certificate, key] = [&self.server_certificate, &self.server_key].map(|pem| ByteString(pem.clone().into()));
        self.config(port, json!({ "client-certificate-data": certificate, "client-key-data": key }))
    }

    fn config(&self, port: u16, user: Value) -> Value {
        let (server, authority) = (format!("https://127.0.0.1:{port}"), ByteString(self.authority.clone().into()));
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": CONTEXT, "cluster": { "server": server, "certificate-authority-data": authority } }],
            "users": [{ "name": CONTEXT, "user": user }],
            "contexts": [{ "name": CONTEXT, "context": { "cluster": CONTEXT, "user": CONTEXT } }],
            "current-context": CONTEXT,
        })
    }
}

fn generate() -> Result<Credentials, rcgen::Error> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "kubedrill-ca");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
    let (server_key, account_key) = (KeyPair::generate()?, KeyPair::generate()?);
    let server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    let token = ring::rand::generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| rcgen::Error::RingUnspecified)?;
    Ok(Credentials {
        authority: authority.pem(),
        server_certificate: server.signed_by(&server_key, &authority)?.pem(),
        server_key: server_key.serialize_pem(),
        account_key: account_key.serialize_pem(),
        account_public_key: account_key.public_key_pem(),
        admin_token: text::hex(&token.expose()),
    })
}
