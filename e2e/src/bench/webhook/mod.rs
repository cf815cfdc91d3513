//! The webhook with restricted and the example policies, which all match: its own cost, and what it adds to a pod's creation.

pub(super) mod check;
pub(super) mod in_apiserver;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::future::try_join_all;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use podpath_client::api::crypto_provider;
use podpath_objects::object::Kind;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{Row, Usage, median};
use crate::admission::{
    EXAMPLE_POLICIES, MUTATING, VALIDATING, WEBHOOK_PORT, connect, review_of, typical_pod,
};
use crate::cluster::{Cluster, Spec, Stage};
use crate::wait::eventually;

const CONNECTIONS: usize = 200;
const REVIEWS_A_CONNECTION: usize = 50;
const PODS: usize = 300;
const OURS: &str = "ours";
/// Our registration, pointed at a server that allows everything.
const SAME_CALLS: &str = "same-calls";
/// The same, but that server answers the mutating call with a copy of our patch.
const SAME_PATCH: &str = "same-patch";
/// One validating webhook on that server.
const ONE_CALL: &str = "one-call";
const NO_CALL: &str = "no-call";
const NAMESPACES: [&str; 5] = [OURS, SAME_CALLS, SAME_PATCH, ONE_CALL, NO_CALL];

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for (set, mutating) in [("20 validating policies", false), ("those and 4 that patch", true)] {
        let row = |measure: &str, at_most| Row::new(&format!("Webhook: {set}"), measure, at_most);
        let path = if mutating { "/mutate" } else { "/validate" };
        let mut cpu = row(&format!("CPU a request to {path}, ms"), Some(0.5));
        let mut memory = row("peak MiB", Some(30.0));
        let mut creation = [
            row("a pod, ms", Some(1.15)).against("the same calls, allowed unread"),
            row("a pod, ms", None).against("our patch, canned"),
            row("a pod, ms", None).against("one call, allowed unread"),
        ];
        for _ in 0..runs {
            let cluster = Cluster::start(Spec::default()).await?;
            start_webhook(&cluster, mutating).await?;
            let usage = || Usage::of(cluster.sandbox().pid(Stage::Webhook.program())?);
            // As the apiserver sends it: with its defaults, its token volume and its managed fields.
            let pod = cluster.create(Kind::POD, NO_CALL, &typical_pod()?).await?;
            let connections = open_connections(&cluster).await?;
            let before = usage()?;
            let patch = load(connections, path, review_of(&pod, OURS).to_string().into()).await?;
            cpu.ours.push(
                (usage()?.cpu - before.cpu).as_secs_f64() * 1e3 / (CONNECTIONS * REVIEWS_A_CONNECTION) as f64,
            );

            let _baselines = start_baselines(&cluster, patch).await?;
            let [ours, baselines @ .., no_call] = creation_times(&cluster).await?;
            memory.ours.push(usage()?.peak_resident_mib);
            for (row, baseline) in creation.iter_mut().zip(baselines) {
                row.ours.push(ours);
                row.baseline.push(baseline);
                row.floor.push(no_call);
            }
        }
        let [same_calls, same_patch, one_call] = creation;
        rows.extend([cpu, memory, same_calls, if mutating { same_patch } else { one_call }]);
    }
    Ok(rows)
}

fn unnamed_pod() -> Result<Value> {
    let mut pod = typical_pod()?;
    pod["metadata"]["name"] = Value::Null;
    pod["metadata"]["generateName"] = json!("web-");
    Ok(pod)
}

/// The files of the 20 validating examples.
fn validating_examples() -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for file in std::fs::read_dir(EXAMPLE_POLICIES)? {
        texts.push(std::fs::read_to_string(file?.path())?);
    }
    texts.retain(|text| !text.contains("MutatingAdmissionPolicy"));
    texts.sort();
    Ok(texts)
}

async fn start_webhook(cluster: &Cluster, mutating: bool) -> Result<()> {
    let folder = cluster.file("policies");
    std::fs::create_dir(&folder)?;
    for file in std::fs::read_dir(EXAMPLE_POLICIES)? {
        let file = file?;
        if mutating || !std::fs::read_to_string(file.path())?.contains("MutatingAdmissionPolicy") {
            std::fs::copy(file.path(), folder.join(file.file_name()))?;
        }
    }
    for namespace in NAMESPACES {
        cluster.create_namespace(namespace, json!({"podpath.dev/enforce": "restricted"})).await?;
    }
    let flags = [
        format!("--policies={}", folder.display()),
        format!("--exclude-namespaces={}", NAMESPACES[1..].join(",")),
    ];
    cluster.start_stage_with(Stage::Webhook, &flags.each_ref().map(String::as_str)).await
}

/// Returns the server that allows everything, which runs until it is dropped.
async fn start_baselines(cluster: &Cluster, patch: Value) -> Result<JoinSet<Result<()>>> {
    let listener = cluster.control().in_network(|| Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?))?;
    for (kind, namespace, count, path) in [
        (VALIDATING, ONE_CALL, 1, "allow"),
        (VALIDATING, SAME_CALLS, usize::MAX, "allow"),
        (VALIDATING, SAME_PATCH, usize::MAX, "allow"),
        (MUTATING, SAME_CALLS, usize::MAX, "allow"),
        (MUTATING, SAME_PATCH, usize::MAX, "patch"),
    ] {
        let mut webhooks: Vec<Value> =
            serde_json::from_value(cluster.get(&kind.path("", "podpath")).await?["webhooks"].take())?;
        webhooks.truncate(count);
        for webhook in &mut webhooks {
            webhook["clientConfig"]["url"] = json!(format!("https://{}/{path}", listener.local_addr()?));
            let requirements = webhook["namespaceSelector"]["matchExpressions"].as_array_mut();
            let exclusion =
                requirements.and_then(|all| all.last_mut()).context("no namespace is excluded")?;
            exclusion["operator"] = json!("In");
            exclusion["values"] = json!([namespace]);
        }
        cluster.create(kind, "", &json!({"metadata": {"name": namespace}, "webhooks": webhooks})).await?;
    }
    let chain = CertificateDer::pem_file_iter(cluster.file("pki/webhook.crt"))?.collect::<Result<_, _>>()?;
    let config = rustls::ServerConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(cluster.file("pki/webhook.key"))?)?;
    let mut server = JoinSet::new();
    server.spawn(allow_everything(listener, Arc::new(config).into(), patch.clone()));
    eventually("the last baseline is called", async || {
        let pod = cluster.create(Kind::POD, SAME_PATCH, &unnamed_pod()?).await?;
        ensure!(pod["spec"]["enableServiceLinks"] == patch.is_null());
        Ok(())
    })
    .await?;
    Ok(server)
}

async fn allow(request: http::Request<Incoming>, patch: &Value) -> Result<http::Response<String>> {
    let patches = request.uri().path() == "/patch";
    let body = request.into_body().collect().await?.to_bytes();
    let start = String::from_utf8_lossy(&body[..body.len().min(200)]);
    let uid = start.split("\"uid\":\"").nth(1).and_then(|rest| rest.split('"').next());
    let response = json!({"uid": uid, "allowed": true, "patch": patches.then_some(patch), "patchType": patches.then_some("JSONPatch")});
    let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(http::Response::builder().header("content-type", "application/json").body(reply.to_string())?)
}

async fn allow_everything(listener: TcpListener, tls: tokio_rustls::TlsAcceptor, patch: Value) -> Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let handshake = tls.accept(stream);
        let patch = patch.clone();
        connections.spawn(async move {
            let server = hyper::server::conn::http1::Builder::new();
            anyhow::Ok(
                server
                    .serve_connection(
                        TokioIo::new(handshake.await?),
                        service_fn(|request| allow(request, &patch)),
                    )
                    .await?,
            )
        });
    }
}

async fn open_connections(cluster: &Cluster) -> Result<Vec<SendRequest<Full<Bytes>>>> {
    let authority = std::fs::read(cluster.file("pki/ca.crt"))?;
    let mut senders = Vec::new();
    for _ in 0..CONNECTIONS {
        let stream = TokioIo::new(connect(cluster, WEBHOOK_PORT, &authority).await?);
        let (sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
        tokio::spawn(connection);
        senders.push(sender);
    }
    Ok(senders)
}

/// Keeps a request in flight on each connection. Returns the patch that they get, if any.
async fn load(mut senders: Vec<SendRequest<Full<Bytes>>>, path: &str, review: Bytes) -> Result<Value> {
    let conversations = senders.iter_mut().map(async |sender| {
        let mut patch = Value::Null;
        for _ in 0..REVIEWS_A_CONNECTION {
            sender.ready().await?;
            let reply =
                sender.send_request(http::Request::post(path).body(Full::new(review.clone()))?).await?;
            let reply: Value = serde_json::from_slice(&reply.into_body().collect().await?.to_bytes())?;
            let response = &reply["response"];
            ensure!(
                response["allowed"] == true && response["patch"].is_string() == (path == "/mutate"),
                "{reply}"
            );
            patch = response["patch"].clone();
        }
        Ok(patch)
    });
    try_join_all(conversations).await?.pop().context("no connection")
}

/// The median time to create a pod in each namespace, in milliseconds: one at a time, in shuffled turns.
async fn creation_times(cluster: &Cluster) -> Result<[f64; 5]> {
    let pod = unnamed_pod()?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut times = NAMESPACES.map(|_| Vec::new());
    let mut turns = Vec::from_iter(0..NAMESPACES.len()).repeat(PODS);
    random.shuffle(&mut turns);
    for turn in turns {
        let start = Instant::now();
        cluster.create(Kind::POD, NAMESPACES[turn], &pod).await?;
        times[turn].push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(times.map(|times| median(&times).unwrap_or(f64::NAN)))
}
