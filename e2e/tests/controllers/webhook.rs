//! An admission webhook that edits the pod template of every ReplicaSet written in one namespace.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use podpath_e2e::wait::eventually;
use podpath_kit::api::{Request, crypto_provider};
use podpath_kit::object::Kind;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::space::{Space, workload};

/// Serves until the result is dropped.
pub(crate) async fn edit_replica_sets(space: &Space<'_>) -> Result<JoinSet<Result<()>>> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)?;
    let listener = space.cluster.control().in_network(|| Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?))?;
    let webhook = json!({
        "name": "edit.example.com",
        "clientConfig": {
            "url": format!("https://{}/", listener.local_addr()?),
            "caBundle": BASE64_STANDARD.encode(identity.cert.pem()),
        },
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["replicasets"], "operations": ["CREATE", "UPDATE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let mut server = JoinSet::new();
    server.spawn(serve(listener, Arc::new(config).into()));

    let kind = Kind::new(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    );
    space.cluster.create(kind, "", &json!({"metadata": {"name": space.name}, "webhooks": [webhook]})).await?;
    let trial =
        Request::post(Kind::REPLICA_SET.collection(&space.name), &workload("trial", "a", 0, json!({})));
    eventually("the webhook is called", async || {
        let set: Value = space.cluster.client().fetch(&trial.clone().query("dryRun", "All")).await?;
        ensure!(set["spec"]["template"]["metadata"]["annotations"].is_object());
        Ok(())
    })
    .await?;
    Ok(server)
}

async fn serve(listener: TcpListener, tls: TlsAcceptor) -> Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        connections.spawn(async {
            let stream = TokioIo::new(handshake.await?);
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service_fn(review)).await?)
        });
    }
}

async fn review(request: http::Request<Incoming>) -> Result<http::Response<String>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let uid = &review["request"]["uid"];
    let patch =
        json!([{"op": "add", "path": "/spec/template/metadata/annotations", "value": {"edited-in": uid}}]);
    let response = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())});
    let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(http::Response::builder().header("content-type", "application/json").body(reply.to_string())?)
}
