//! Spans to an OpenTelemetry collector, which here is a listener that keeps what it is sent.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use podpath_e2e::cluster::{self, Cluster, Stage, metric};
use podpath_e2e::cri_lab::Proto;
use podpath_e2e::host;
use podpath_e2e::scheduling::{self, node};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;
use tokio::sync::Mutex;

/// Each request's `team` header, and its message.
type Received = Arc<Mutex<Vec<(String, Proto)>>>;

fn listen(cluster: &Cluster) -> Result<(std::net::TcpListener, String)> {
    let listener = cluster.control().in_network(|| Ok(std::net::TcpListener::bind("127.0.0.1:0")?))?;
    listener.set_nonblocking(true)?;
    let endpoint = format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://{}", listener.local_addr()?);
    Ok((listener, endpoint))
}

async fn collect(listener: tokio::net::TcpListener, received: Received) -> Result<()> {
    loop {
        let received = received.clone();
        let stream = TokioIo::new(listener.accept().await?.0);
        let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
            let received = received.clone();
            async move {
                let (head, body) = request.into_parts();
                let is_grpc = head.headers["content-type"] == "application/grpc";
                let body = body.collect().await?.to_bytes().slice(if is_grpc { 5 } else { 0 }..);
                received.lock().await.push((head.headers["team"].to_str()?.into(), Proto(body.into())));
                let trailers = http::HeaderMap::from_iter([("grpc-status".parse()?, 0.into())]);
                let body = Full::new(Bytes::from(vec![0; if is_grpc { 5 } else { 0 }]));
                anyhow::Ok(http::Response::new(body.with_trailers(async { Some(Ok(trailers)) })))
            }
        });
        tokio::spawn(
            hyper_util::server::conn::auto::Builder::new(TokioExecutor::new())
                .serve_connection(stream, service)
                .into_owned(),
        );
    }
}

fn start(cluster: &Cluster, stage: Stage, variables: &[&str], flags: &[&str]) -> Result<()> {
    let program = stage.program();
    let port = stage.admin_port();
    let binary = host::binary(program)?.display().to_string();
    let kubeconfig = cluster.kubeconfig_for(program)?.display().to_string();
    let admin = format!("--admin-address=127.0.0.1:{port}");
    let command =
        [&["env"], variables, &[&binary, "--kubeconfig", &kubeconfig, &admin, "--leader-elect=false"], flags]
            .concat();
    cluster.sandbox().start(cluster.control(), program, &command)
}

#[test]
fn a_rollout_is_one_trace_and_a_silent_collector_holds_nothing_up() {
    cluster::test(scheduling::spec(), async |cluster| {
        let (listener, endpoint) = listen(cluster)?;
        let received = Received::default();
        tokio::spawn(collect(listener.try_into()?, received.clone()));
        let header = "OTEL_EXPORTER_OTLP_HEADERS=team=shop";
        start(cluster, Stage::Controllers, &[&endpoint, header], &["--stock-check=false"])?;
        start(cluster, Stage::Scheduler, &[&endpoint, header, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"], &[])?;
        cluster.create(Kind::NODE, "", &node("a", json!({}))).await?;
        cluster.kubectl_line("create deployment web --image=a --replicas=0").await?;
        cluster.kubectl_line(r#"patch deployment web -p {"spec":{"replicas":2,"template":{"spec":{"schedulerName":"rust-scheduler"}}}}"#).await?;
        eventually("the collector has the rollout", async || {
            let received = received.lock().await;
            ensure!(received.iter().all(|(team, _)| team == "shop"));
            let spans: Vec<_> = received.iter().flat_map(|(_, request)| request.all(&[1, 2, 2])).collect();
            let trace = spans.iter().find(|span| span.text(&[5]) == "bind").map(|span| span.all(&[1]));
            let mut names: Vec<_> = spans
                .iter()
                .filter(|span| Some(span.all(&[1])) == trace)
                .map(|span| span.text(&[5]))
                .collect();
            names.sort();
            ensure!(
                names.join(" ") == "bind bind pod-create pod-create queue queue replica-set-create",
                "{names:?}"
            );
            Ok(())
        })
        .await?;

        // It takes connections and never answers, and the scheduler would wait an hour for it.
        let (silent, endpoint) = listen(cluster)?;
        start(cluster, Stage::Scheduler, &[&endpoint, "OTEL_EXPORTER_OTLP_TIMEOUT=3600000"], &[])?;
        for replicas in [3, 30] {
            cluster.kubectl_line(&format!("scale deployment web --replicas={replicas}")).await?;
            eventually("all are bound", async || {
                ensure!(
                    cluster
                        .kubectl_line("get pods --field-selector=spec.nodeName=a -o name")
                        .await?
                        .lines()
                        .count()
                        == replicas
                );
                Ok(())
            })
            .await?;
        }
        drop(silent);
        eventually("what the collector never took is counted", async || {
            let metrics = cluster.control().http_get(Stage::Scheduler.admin_port(), "/metrics")?;
            ensure!(metric(&metrics, "podpath_spans_lost_total", &["otlp"]) == 56.0, "{metrics}");
            Ok(())
        })
        .await
    });
}
