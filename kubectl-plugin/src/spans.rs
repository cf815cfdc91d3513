//! Reads spans from the logs of podpath's pods. That takes the right to `list` pods and `get` `pods/log` in
//! podpath's namespace, and no port.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use podpath_client::api::{Error, Request};
use podpath_objects::names::SPANS_LABEL;
use podpath_objects::object::Kind;
use podpath_objects::span::Span;
use podpath_objects::uid::Uid;

use crate::cluster::Cluster;
use crate::objects::{Object, PodExt};

/// Covers our clock's difference from the apiserver's, and then the time that a read takes.
const FIRST_MARGIN: Duration = Duration::from_secs(300);
const MARGIN: Duration = Duration::from_secs(5);

/// Remembers what it has read, so that a second reading asks only for what is new.
#[derive(Default)]
pub(crate) struct SpanReader {
    lines: BTreeSet<Vec<u8>>,
    last_read: BTreeMap<Uid, Instant>,
}

impl SpanReader {
    /// Reads the spans of the last `age` that `is_wanted`, from the stages and from `nodes`. Returns what went wrong.
    pub(crate) async fn read(
        &mut self,
        cluster: &Cluster,
        nodes: &BTreeSet<&str>,
        age: Duration,
        is_wanted: impl Fn(&Span) -> bool,
    ) -> Option<String> {
        let home = &cluster.podpath_namespace;
        let mut sources = match cluster.client.all::<Pod>(home, &[("labelSelector", SPANS_LABEL)]).await {
            Ok(sources) if sources.is_empty() => {
                return Some(format!(
                    "No pod in the namespace {home} serves spans; see --podpath-namespace."
                ));
            }
            Ok(sources) => sources,
            Err(error) => return Some(format!("Cannot read spans: {error}")),
        };
        sources.retain(|pod| pod.label(SPANS_LABEL) != Some("node") || nodes.contains(pod.node_name()));
        sources.retain(|pod| pod.phase() != "Pending");
        let began = Instant::now();
        let reads = sources.iter().map(|pod| self.new_lines(cluster, pod, age, &is_wanted));
        let outcomes = join_all(reads).await;
        let mut complaint = None;
        for (pod, outcome) in sources.iter().zip(outcomes) {
            match outcome {
                Ok(lines) => {
                    self.lines.extend(lines);
                    self.last_read.insert(pod.id(), began);
                }
                Err(error) => complaint = Some(format!("Cannot read the spans of {}: {error}", pod.name())),
            }
        }
        complaint
    }

    async fn new_lines(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        age: Duration,
        is_wanted: impl Fn(&Span) -> bool,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let last_read = self.last_read.get(&pod.id());
        let since = last_read.map_or(age + FIRST_MARGIN, |last| last.elapsed() + MARGIN);
        let container = pod.app_containers().first().map_or("", |container| &container.name);
        let request = Request::get(Kind::POD.path(&cluster.podpath_namespace, pod.name()) + "/log")
            .accept("*/*")
            .query("container", container)
            .query("sinceSeconds", &since.as_secs().to_string());
        let mut logs = vec![cluster.client.send(&request).await?];
        if last_read.is_none() && pod.has_restarted() {
            logs.extend(cluster.client.send(&request.query("previous", "true")).await);
        }
        let lines = logs.iter().flat_map(|log| log.split(|byte| *byte == b'\n'));
        let wanted = lines.filter(|line| Span::from_line(line).is_some_and(|span| is_wanted(&span)));
        Ok(wanted.map(Vec::from).collect())
    }

    pub(crate) fn spans(&self) -> Vec<Span> {
        let mut spans: Vec<_> = self.lines.iter().filter_map(|line| Span::from_line(line)).collect();
        spans.sort_by_key(|span| span.start);
        spans
    }
}
