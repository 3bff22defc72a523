//! Fresh keys and certificates for one control plane.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use serde_json::{Value, json};

use crate::model::{Error, Result};

pub const CONTEXT: &str = "kubedrill";

/// All in PEM. Certificates keep rcgen's validity of two millennia, which virtual time cannot outrun.
pub struct Credentials {
    pub authority: String,
    pub server: Identity,
    pub admin: Identity,
    pub token_key: String,
    pub token_public_key: String,
}

pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    pub fn generate() -> Result<Self> {
        generate().map_err(|error| Error::cluster(format!("cannot make certificates: {error}")))
    }

    pub fn kubeconfig(&self, server: &str) -> Value {
        let data = |pem: &str| json!(k8s_openapi::ByteString(pem.into()));
        let user = json!({ "client-certificate-data": data(&self.admin.certificate), "client-key-data": data(&self.admin.key) });
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": CONTEXT, "cluster": { "server": server, "certificate-authority-data": data(&self.authority) } }],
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
    let issue = |name: &str, group: &str, hosts: &[&str], purpose| {
        let mut params = CertificateParams::new(hosts.iter().map(|host| (*host).to_owned()).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.extended_key_usages = vec![purpose];
        let key = KeyPair::generate()?;
        Ok::<_, rcgen::Error>(Identity {
            certificate: params.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
        })
    };
    let token_key = KeyPair::generate()?;
    Ok(Credentials {
        server: issue("kube-apiserver", "kubedrill", &["127.0.0.1", "localhost"], ExtendedKeyUsagePurpose::ServerAuth)?,
        admin: issue("kubedrill", "system:masters", &[], ExtendedKeyUsagePurpose::ClientAuth)?,
        token_key: token_key.serialize_pem(),
        token_public_key: token_key.public_key_pem(),
        authority: authority.pem(),
    })
}
