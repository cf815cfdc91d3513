//! Two replicas behind one address, through rotations and restarts.

use std::collections::HashSet;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU16, Ordering};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use futures::stream::{FuturesUnordered, StreamExt};
use podpath_client::api::Request;
use podpath_e2e::admission::{VALIDATING, WEBHOOK_PORT, connect};
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::host;
use podpath_e2e::wait::{PATIENCE, eventually};
use podpath_objects::object::Kind;
use serde_json::json;

use crate::webhook::{pod, try_create};

const REPLICAS: [u16; 2] = [8444, 8445];

async fn start_replica(cluster: &Cluster, port: u16) -> Result<()> {
    let flags = format!(
        "--listen=127.0.0.1:{port} --admin-address=127.0.0.1:{} --register=podpath --url=https://127.0.0.1:{WEBHOOK_PORT} \
         --namespace=podpath-system --tls-secret=podpath-webhook --tls-lifetime=12s --sync-period=400ms --shutdown-delay=1s",
        port + 1000
    );
    let mut command = vec![
        host::binary("podpath-webhook")?,
        "--kubeconfig".into(),
        cluster.kubeconfig_for("podpath-webhook")?,
    ];
    command.extend(flags.split(' ').map(Into::into));
    cluster.sandbox().start(cluster.control(), &format!("replica-{port}"), &command)
}

async fn until_ready(cluster: &Cluster, port: u16) -> Result<()> {
    eventually("the replica is ready", async || cluster.control().http_get(port + 1000, "/readyz").map(drop))
        .await
}

/// Stands in for a Service: passes each connection to the next replica, unless that one is `removed`.
async fn balance(cluster: &Cluster, removed: &AtomicU16) -> Result<()> {
    let listener =
        cluster.control().in_network(|| Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, WEBHOOK_PORT))?))?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let mut pipes = tokio::task::JoinSet::new();
    let mut ports = REPLICAS.into_iter().cycle().filter(|port| *port != removed.load(Ordering::Relaxed));
    loop {
        let mut client = listener.accept().await?.0;
        let port = ports.next().context("no replica")?;
        let replica =
            cluster.control().in_network(|| Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?))?;
        replica.set_nonblocking(true)?;
        let mut replica = tokio::net::TcpStream::from_std(replica)?;
        pipes.spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut replica).await });
    }
}

/// Every one of these is a call to the webhook, which fails closed.
async fn create_pods_for_ever(cluster: &Cluster) -> Result<()> {
    loop {
        let answer =
            try_create(cluster, Kind::POD, "podpath-webhook-probe", &pod(json!({"hostPID": true}))).await?;
        ensure!(answer.code == 403, "{answer:?}");
    }
}

/// What each replica serves. The apiserver keeps its connections, so only a new one shows whether the
/// registered bundle covers that.
async fn served(cluster: &Cluster) -> Result<Vec<Vec<u8>>> {
    let registration = cluster.get(&VALIDATING.path("", "podpath")).await?;
    let bundle = BASE64_STANDARD
        .decode(registration["webhooks"][0]["clientConfig"]["caBundle"].as_str().context("no bundle")?)?;
    let mut certificates = Vec::new();
    for port in REPLICAS {
        let stream = connect(cluster, port, &bundle).await?;
        certificates.push(stream.get_ref().1.peer_certificates().context("no certificate")?[0].to_vec());
    }
    Ok(certificates)
}

/// Fails at once if a handshake does.
async fn until_served(cluster: &Cluster, mut wanted: impl FnMut(Vec<Vec<u8>>) -> bool) -> Result<()> {
    eventually("the replicas serve what is wanted", async || match served(cluster).await.map(&mut wanted) {
        Ok(false) => anyhow::bail!("not yet"),
        outcome => Ok(outcome.map(drop)),
    })
    .await?
}

async fn rotate_and_restart(cluster: &Cluster, removed: &AtomicU16) -> Result<()> {
    let mut seen = HashSet::new();
    until_served(cluster, |certificates| {
        seen.extend(certificates);
        seen.len() == 3
    })
    .await?;

    for port in REPLICAS {
        // As in a cluster, the signal comes before the address is withdrawn.
        let label = format!("replica-{port}");
        cluster.sandbox().signal(&label, nix::sys::signal::Signal::SIGTERM)?;
        eventually("it is stopping", async || {
            cluster.control().http_get(port + 1000, "/readyz").err().context("ready")
        })
        .await?;
        removed.store(port, Ordering::Relaxed);
        ensure!(
            eventually("it has ended", async || cluster.sandbox().exit_status(&label)?.context("running"))
                .await?
                .success()
        );
        start_replica(cluster, port).await?;
        until_ready(cluster, port).await?;
        removed.store(0, Ordering::Relaxed);
    }

    // The user's own certificate takes over, and the Secret is not written again.
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let path = Kind::SECRET.path("podpath-system", "podpath-webhook");
    let secret = json!({"metadata": {"name": "podpath-webhook"}, "stringData": {"tls.crt": own.cert.pem(), "tls.key": own.signing_key.serialize_pem()}});
    let given: serde_json::Value = cluster.client().fetch(&Request::put(path.clone(), &secret)).await?;
    until_served(cluster, |certificates| certificates.iter().all(|served| *served == **own.cert.der()))
        .await?;
    assert_eq!(cluster.get(&path).await?, given);
    Ok(())
}

#[test]
fn no_request_fails_while_certificates_rotate_and_replicas_restart() {
    cluster::test(Spec::default(), async |cluster| {
        cluster.add_from_chart("Secret").await?;
        cluster.add_from_chart("WebhookConfiguration").await?;
        // Both start at once, and race to fill the Secret.
        for port in REPLICAS {
            start_replica(cluster, port).await?;
        }
        for port in REPLICAS {
            until_ready(cluster, port).await?;
        }
        let removed = AtomicU16::new(0);
        let scenario = async {
            cluster.until_webhook_is_called().await?;
            let mut clients: FuturesUnordered<_> = (0..2).map(|_| create_pods_for_ever(cluster)).collect();
            tokio::select! {
                failed = clients.next() => failed.context("no client")?,
                outcome = tokio::time::timeout(PATIENCE, rotate_and_restart(cluster, &removed)) => outcome?,
            }
        };
        tokio::select! {
            failed = balance(cluster, &removed) => failed,
            outcome = scenario => outcome,
        }
    });
}
