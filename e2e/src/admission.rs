//! Talking to the webhook, and through it, for its tests and its benchmark.

use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use anyhow::{Result, ensure};
use http::header;
use kube::client::Body;
use podpath_client::api::crypto_provider;
use podpath_objects::object::Kind;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use crate::cluster::Cluster;

pub const WEBHOOK_PORT: u16 = 8443;
pub const EXAMPLE_POLICIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../admission-webhook/policies");
const API: &str = "admissionregistration.k8s.io/v1";
pub const VALIDATING: Kind =
    Kind::new(API, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
pub const MUTATING: Kind = Kind::new(API, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations");

pub(crate) type TlsStream = tokio_rustls::client::TlsStream<tokio::net::TcpStream>;

/// Two containers, with probes, variables and volumes. It meets restricted and every example policy.
pub fn typical_pod() -> Result<Value> {
    Ok(serde_json::from_str(include_str!("../manifests/webhook-typical-pod.json"))?)
}

/// The review that the apiserver sends for a new pod.
pub fn review_of(pod: &Value, namespace: &str) -> Value {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let resource = json!({"group": "", "version": "v1", "resource": "pods"});
    let request = json!({
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "operation": "CREATE", "namespace": namespace,
        "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
        "userInfo": {"username": "admin", "groups": ["system:authenticated"]}, "object": pod, "oldObject": null,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// Connects to a port of the control plane's loopback, trusting the PEM `authorities` alone.
pub async fn connect(cluster: &Cluster, port: u16, authorities: &[u8]) -> Result<TlsStream> {
    let mut roots = rustls::RootCertStore::empty();
    for authority in CertificateDer::pem_slice_iter(authorities) {
        roots.add(authority?)?;
    }
    let config = rustls::ClientConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let stream = cluster.control().in_network(|| Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?))?;
    stream.set_nonblocking(true)?;
    stream.set_nodelay(true)?;
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let stream = stream.try_into()?;
    Ok(connector.connect(Ipv4Addr::LOCALHOST.into(), stream).await?)
}

/// What the apiserver answered to a dry run.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub code: u16,
    /// A denial's own words, without those of the apiserver about who denied.
    pub denial: Option<String>,
    pub warnings: Vec<String>,
    /// Null if it was denied.
    pub object: Value,
}

pub async fn dry_run(cluster: &Cluster, method: http::Method, path: &str, object: &Value) -> Result<Answer> {
    let request = http::Request::builder().method(method).uri(format!("{path}?dryRun=All"));
    let request = request
        .header(header::CONTENT_TYPE, "application/json")
        .body(Body::from(serde_json::to_vec(object)?))?;
    let (head, body) = cluster.kube().send(request).await?.into_parts();
    let body: Value = serde_json::from_slice(&body.collect_bytes().await?)?;
    let unquoted = |header: &http::HeaderValue| {
        serde_json::from_slice(header.as_bytes().strip_prefix(b"299 - ").unwrap_or_default())
    };
    let mut warnings =
        head.headers.get_all(header::WARNING).iter().map(unquoted).collect::<Result<Vec<String>, _>>()?;
    warnings.sort();
    let denial = body["message"].as_str().filter(|_| !head.status.is_success()).map(|message| {
        let rest = message.split_once("denied the request: ").or(message.split_once(" is forbidden: "));
        rest.map_or(message, |(_, rest)| rest).to_owned()
    });
    Ok(Answer {
        code: head.status.as_u16(),
        object: if denial.is_none() { body } else { Value::Null },
        denial,
        warnings,
    })
}

impl Cluster {
    /// Waits until the apiserver calls both of the webhook's routes.
    pub async fn until_webhook_is_called(&self) -> Result<()> {
        const NAMESPACE: &str = "podpath-webhook-probe";
        let labels = json!({"podpath.dev/enforce": "baseline", "podpath.dev/scheduler": "rust-scheduler"});
        self.create_namespace(NAMESPACE, labels).await?;
        // A pod that the example policies allow.
        let try_pod = async |host_network: bool| {
            let mut pod = typical_pod()?;
            pod["spec"]["hostNetwork"] = host_network.into();
            dry_run(self, http::Method::POST, &Kind::POD.collection(NAMESPACE), &pod).await
        };
        self.until("the apiserver calls the webhook", async || {
            let plain = try_pod(false).await?;
            let on_host = try_pod(true).await?;
            ensure!(
                plain.object["spec"]["schedulerName"] == "rust-scheduler",
                "a pod was not routed: {:?}",
                plain.denial
            );
            ensure!(on_host.code == 403, "a pod was not denied");
            Ok(())
        })
        .await
    }
}
