//! The cluster's certificates, tokens and kubeconfigs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::*;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, PublicKeyData};
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};

use super::chart::NAMESPACE;
use super::network::{CONTROL_ADDRESS, KUBERNETES_SERVICE};
use super::stage::{BESIDE_STOCK, Stage};
use crate::host::{hand_to_caller, write_private};
use crate::sandbox::state::{APISERVER_PORT, Layout};

pub(super) const ADMIN: &str = "admin";
pub(super) const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
pub(super) const SCHEDULER: &str = "system:kube-scheduler";
pub(super) const PROXY: &str = "system:kube-proxy";

pub(super) fn kubelet_user(node: &str) -> String {
    format!("system:node:{node}")
}

pub(super) struct Credentials {
    dir: PathBuf,
    authority: String,
    tokens: BTreeMap<String, String>,
}

/// rcgen's default is P-384, which clusters hardly use, and whose handshakes cost ten times as much.
fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

impl Credentials {
    /// Writes `pki/` and the admin's kubeconfig. Each component is a user of its own, so RBAC applies.
    pub(super) fn create(layout: &Layout) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "podpath local cluster");
        let authority = CertifiedIssuer::self_signed(authority, new_key()?)?;
        let mut credentials =
            Self { dir: layout.dir.clone(), authority: authority.pem(), tokens: BTreeMap::new() };
        write_private(&credentials.pki("ca.crt"), &credentials.authority)?;

        let names = ["127.0.0.1", CONTROL_ADDRESS, KUBERNETES_SERVICE, "localhost", "kubernetes.default.svc"];
        for server in ["apiserver", "webhook"] {
            let key = new_key()?;
            let certificate = CertificateParams::new(names.map(String::from))?.signed_by(&key, &authority)?;
            write_private(&credentials.pki(&format!("{server}.crt")), certificate.pem())?;
            write_private(&credentials.pki(&format!("{server}.key")), key.serialize_pem())?;
        }
        let signing = new_key()?;
        write_private(&credentials.pki("service-account.key"), signing.serialize_pem())?;
        let public = BASE64_STANDARD.encode(signing.subject_public_key_info());
        let public = format!("-----BEGIN PUBLIC KEY-----\n{public}\n-----END PUBLIC KEY-----\n");
        write_private(&credentials.pki("service-account.pub"), public)?;

        let ours = Stage::ALL.map(Stage::program).into_iter().chain([super::shadows::ACCOUNT]);
        let ours = ours.chain(BESIDE_STOCK.iter().map(|(_, account)| *account));
        let components = [CONTROLLER_MANAGER, SCHEDULER, PROXY].into_iter().chain(ours.clone());
        let users = components.map(|user| (user.to_owned(), "components"));
        let users = users.chain(layout.nodes.iter().map(|node| (kubelet_user(&node.name), "system:nodes")));
        let mut table = String::new();
        for (user, group) in users.chain([(ADMIN.to_owned(), "system:masters")]) {
            let secret = generate::<[u8; 24]>(&SystemRandom::new()).ok().context("no random numbers")?;
            let token = BASE64_URL_SAFE.encode(secret.expose());
            let is_stage = ours.clone().any(|account| account == user);
            let name =
                if is_stage { format!("system:serviceaccount:{NAMESPACE}:{user}") } else { user.clone() };
            table += &format!("{token},{name},{name},{group}\n");
            credentials.tokens.insert(user, token);
        }
        write_private(&credentials.pki("tokens.csv"), table)?;

        let from_host = credentials.kubeconfig_at(ADMIN, &format!("127.0.0.1:{}", layout.apiserver_port))?;
        write_private(&credentials.admin_kubeconfig(), from_host)?;
        hand_to_caller(&credentials.admin_kubeconfig())?;
        Ok(credentials)
    }

    pub(super) fn pki(&self, file: &str) -> PathBuf {
        self.dir.join("pki").join(file)
    }

    /// The one kubeconfig that works from the host.
    pub(super) fn admin_kubeconfig(&self) -> PathBuf {
        self.dir.join("kubeconfig")
    }

    fn authority_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.authority)
    }

    /// The text of a kubeconfig for use on any of the machines.
    pub(super) fn kubeconfig(&self, user: &str) -> Result<String> {
        self.kubeconfig_at(user, &format!("{CONTROL_ADDRESS}:{APISERVER_PORT}"))
    }

    fn kubeconfig_at(&self, user: &str, address: &str) -> Result<String> {
        let token = self.tokens.get(user).with_context(|| format!("the cluster has no user {user}"))?;
        let server = format!("https://{address}");
        Ok(kubeconfig(
            json!({"server": server, "certificate-authority-data": self.authority_base64()}),
            json!({"token": token}),
        ))
    }
}

pub(super) fn kubeconfig(cluster: Value, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "podpath", "cluster": cluster}],
        "users": [{"name": "podpath", "user": user}],
        "contexts": [{"name": "podpath", "context": {"cluster": "podpath", "user": "podpath"}}],
        "current-context": "podpath",
    });
    format!("{config:#}\n")
}
