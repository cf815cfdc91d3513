//! Spans to an OpenTelemetry collector, from a thread of their own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_http::hyper::HyperClient;
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use podpath_objects::names::GENERATED_NAME_ALPHABET;
use podpath_objects::span::{Span, Step};
use prometheus_client::metrics::counter::Counter;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::sync::mpsc;
use tonic::transport::{Certificate, ClientTlsConfig};

const BATCH: usize = 512;
const PAUSE: Duration = Duration::from_millis(200);
const SUFFIX_LENGTH: usize = 5;
const MAX_STEM: usize = 58;

pub(super) struct Collector {
    queue: mpsc::Sender<Span>,
    lost: Counter,
}

impl Collector {
    /// None unless an endpoint is set.
    pub(super) fn from_environment(capacity: usize, lost: impl FnOnce() -> Counter) -> Result<Option<Self>> {
        let Some(endpoint) = setting("ENDPOINT") else { return Ok(None) };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let exporter = {
            let _within = runtime.enter();
            exporter(endpoint.starts_with("https:"))
        };
        let exporter = match exporter {
            Ok(exporter) => exporter,
            Err(error) => {
                runtime.shutdown_background();
                return Err(error);
            }
        };
        let (queue, spans) = mpsc::channel(capacity);
        let lost = lost();
        let sending = send(exporter, spans, lost.clone());
        std::thread::Builder::new().spawn(move || runtime.block_on(sending))?;
        Ok(Some(Self { queue, lost }))
    }

    pub(super) fn post(&self, span: Span) {
        if self.queue.try_send(span).is_err() {
            self.lost.inc();
        }
    }
}

/// The variable for traces, or else the one for all signals.
fn setting(name: &str) -> Option<String> {
    let variable = |signal| std::env::var(format!("OTEL_EXPORTER_OTLP_{signal}{name}")).ok();
    ["TRACES_", ""].into_iter().filter_map(variable).find(|value| !value.is_empty())
}

fn exporter(is_secure: bool) -> Result<SpanExporter> {
    let read =
        |path: String| std::fs::read(&path).with_context(|| format!("cannot read the certificate {path}"));
    let authority = setting("CERTIFICATE").map(read).transpose()?;
    anyhow::ensure!(setting("CLIENT_KEY").is_none(), "client certificates are not supported");
    let protocol = match setting("PROTOCOL").as_deref() {
        None | Some("http/protobuf") => Protocol::HttpBinary,
        Some("http/json") => Protocol::HttpJson,
        Some("grpc") => {
            let builder = SpanExporter::builder().with_tonic();
            let tls = authority.map_or_else(
                || ClientTlsConfig::new().with_native_roots(),
                |pem| ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            );
            return Ok(if is_secure { builder.with_tls_config(tls) } else { builder }.build()?);
        }
        Some(other) => bail!("the protocol {other:?} is none of grpc, http/protobuf and http/json"),
    };
    let connector = hyper_rustls::HttpsConnectorBuilder::new();
    let connector = if is_secure && authority.is_none() {
        connector.with_provider_and_native_roots(podpath_client::api::crypto_provider())?
    } else {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(&authority.unwrap_or_default()).flatten(),
        );
        let tls = rustls::ClientConfig::builder_with_provider(podpath_client::api::crypto_provider().into());
        connector.with_tls_config(
            tls.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth(),
        )
    };
    let timeout =
        Duration::from_millis(setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(10_000));
    let client = HyperClient::new(connector.https_or_http().enable_http1().build(), timeout, None);
    Ok(SpanExporter::builder().with_http().with_protocol(protocol).with_http_client(client).build()?)
}

async fn send(mut exporter: SpanExporter, mut spans: mpsc::Receiver<Span>, lost: Counter) {
    let mut batch = Vec::new();
    let mut is_failing = false;
    while spans.recv_many(&mut batch, BATCH).await > 0 {
        let mut by_program = BTreeMap::<_, Vec<_>>::new();
        batch
            .drain(..)
            .for_each(|span| by_program.entry(span.step.program()).or_default().push(translate(span)));
        for (program, spans) in by_program {
            exporter.set_resource(&Resource::builder().with_service_name(program).build());
            let count = spans.len() as u64;
            let outcome = exporter.export(spans).await;
            if let Err(error) = &outcome {
                lost.inc_by(count);
                if !is_failing {
                    tracing::warn!(%error, "dropping spans until the collector takes them");
                }
            }
            is_failing = outcome.is_err();
        }
        if spans.len() < BATCH {
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn translate(span: Span) -> SpanData {
    let trace = trace_id(&span);
    let id = SpanId::from(fastrand::u64(1..));
    let Span { step, subject, start, end, attributes, error } = span;
    let kind = if step == Step::ReplicaSetCreate { "replicaset" } else { "pod" };
    let identity = [
        ("k8s.namespace.name".to_owned(), subject.namespace),
        (format!("k8s.{kind}.name"), subject.name),
        (format!("k8s.{kind}.uid"), subject.uid),
    ];
    let attributes = identity
        .into_iter()
        .chain(attributes.into_iter().map(|(key, value)| (format!("podpath.{key}"), value)));
    SpanData {
        span_context: SpanContext::new(trace, id, TraceFlags::SAMPLED, false, TraceState::NONE),
        parent_span_id: SpanId::INVALID,
        parent_span_is_remote: false,
        span_kind: SpanKind::Internal,
        name: serde_json::json!(step).as_str().unwrap_or_default().to_owned().into(),
        start_time: start.into(),
        end_time: end.into(),
        attributes: attributes
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| KeyValue::new(key, value))
            .collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: error.map_or(Status::Unset, Status::error),
        instrumentation_scope: InstrumentationScope::builder("podpath").build(),
    }
}

/// The same for a ReplicaSet and all its pods. Names are all that every stage knows of them.
fn trace_id(span: &Span) -> TraceId {
    let name = span.subject.name.as_str();
    let generated =
        name.split_at_checked(name.len().saturating_sub(SUFFIX_LENGTH)).filter(|(stem, suffix)| {
            (stem.ends_with('-') || stem.len() == MAX_STEM)
                && suffix.chars().all(|c| GENERATED_NAME_ALPHABET.contains(c))
        });
    let mut stem = match generated {
        _ if span.step == Step::ReplicaSetCreate => format!("{name}-"),
        Some((stem, _)) => stem.to_owned(),
        None => name.to_owned(),
    };
    stem.truncate(stem.floor_char_boundary(MAX_STEM));
    let digest =
        ring::digest::digest(&ring::digest::SHA256, format!("{}/{stem}", span.subject.namespace).as_bytes());
    TraceId::from_bytes(digest.as_ref().first_chunk().copied().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use podpath_objects::span::Subject;

    use super::*;

    #[test]
    fn a_replica_set_and_its_pods_share_a_trace() {
        let id = |step, name: &str| {
            trace_id(&Span::since(step, Subject::new("shop", name, ""), std::time::Instant::now()))
        };
        for set in ["web-5d4f8", &"long".repeat(20)] {
            let stem = format!("{set}-");
            let trace = id(Step::ReplicaSetCreate, set);
            assert_eq!(id(Step::Admission, &stem), trace);
            assert_eq!(id(Step::Sandbox, &format!("{stem:.58}x7k2p")), trace);
        }
        assert_ne!(id(Step::Sandbox, "web-5d4f8-x7k2p"), id(Step::Sandbox, "web-6c7d9-x7k2p"));
        assert_ne!(id(Step::Sandbox, "web-alpha"), id(Step::Sandbox, "web-gamma"));
    }
}
