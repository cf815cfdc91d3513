//! Admission webhooks that misbehave, each in one namespace.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use podpath_client::api::{Error, Request, crypto_provider};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::controllers::space::{Space, pod, workload};

/// Serves until it is dropped.
pub(crate) type Server = JoinSet<Result<()>>;

#[derive(Clone, Copy)]
enum Answer {
    EditTemplate,
    Deny { code: u16, reason: &'static str },
    AllowAfter(Duration),
}

/// Edits the pod template of every ReplicaSet that is written.
pub(crate) async fn edit_replica_sets(space: &Space<'_>) -> Result<Server> {
    let server = install(space, Kind::REPLICA_SET, &["CREATE", "UPDATE"], Answer::EditTemplate).await?;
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

/// Denies each create and delete of a pod, until [`remove`].
pub(crate) async fn deny_pods(space: &Space<'_>, code: u16, reason: &'static str) -> Result<Server> {
    let server = install(space, Kind::POD, &["CREATE", "DELETE"], Answer::Deny { code, reason }).await?;
    eventually("the webhook is called", async || {
        ensure!(try_pod(space).await.is_err_and(|error| error.code() == Some(code)));
        Ok(())
    })
    .await?;
    Ok(server)
}

pub(crate) async fn delay_pods(space: &Space<'_>, delay: Duration) -> Result<Server> {
    let server = install(space, Kind::POD, &["CREATE"], Answer::AllowAfter(delay)).await?;
    eventually("the webhook is called", async || {
        let start = std::time::Instant::now();
        try_pod(space).await?;
        ensure!(start.elapsed() >= delay);
        Ok(())
    })
    .await?;
    Ok(server)
}

pub(crate) async fn remove(space: &Space<'_>) -> Result<()> {
    space.kubectl(&format!("delete mutatingwebhookconfiguration {}", space.name)).await.map(drop)
}

async fn try_pod(space: &Space<'_>) -> Result<(), Error> {
    let mut pod = pod("a");
    pod["metadata"]["name"] = "trial".into();
    let request = Request::post(Kind::POD.collection(&space.name), &pod).query("dryRun", "All");
    space.cluster.client().send(&request).await.map(drop)
}

async fn install(space: &Space<'_>, kind: Kind, operations: &[&str], answer: Answer) -> Result<Server> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key)?;
    let listener = space.cluster.control().in_network(|| Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?))?;
    let webhook = json!({
        "name": "test.example.com",
        "clientConfig": {
            "url": format!("https://{}/", listener.local_addr()?),
            "caBundle": BASE64_STANDARD.encode(identity.cert.pem()),
        },
        "rules": [{"apiGroups": [kind.group()], "apiVersions": ["v1"], "resources": [kind.plural], "operations": operations}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let mut server = JoinSet::new();
    server.spawn(serve(listener, Arc::new(config).into(), answer));

    let kind = Kind::MUTATING_WEBHOOK_CONFIGURATION;
    space.cluster.create(kind, "", &json!({"metadata": {"name": space.name}, "webhooks": [webhook]})).await?;
    Ok(server)
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, answer: Answer) -> Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        connections.spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            let service = service_fn(move |request| review(request, answer));
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).await?)
        });
    }
}

async fn review(request: http::Request<Incoming>, answer: Answer) -> Result<http::Response<String>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let uid = &review["request"]["uid"];
    let response = match answer {
        Answer::EditTemplate => {
            let edit = json!({"op": "add", "path": "/spec/template/metadata/annotations", "value": {"edited-in": uid}});
            let patch = BASE64_STANDARD.encode(json!([edit]).to_string());
            json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch})
        }
        Answer::Deny { code, reason } => {
            json!({"uid": uid, "allowed": false, "status": {"code": code, "reason": reason, "message": "not now"}})
        }
        Answer::AllowAfter(delay) => {
            tokio::time::sleep(delay).await;
            json!({"uid": uid, "allowed": true})
        }
    };
    let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(http::Response::builder().header("content-type", "application/json").body(reply.to_string())?)
}
