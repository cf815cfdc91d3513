//! Reads spans from the logs of podpath's pods. That takes the right to `list` pods and `get` `pods/log` in
//! podpath's namespace, and no port.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use podpath_kit::api::{Error, Request};
use podpath_kit::object::Kind;
use podpath_kit::span::Span;
use podpath_kit::uid::Uid;

use crate::cluster::Cluster;
use crate::objects::Pod;

/// On a pod whose log holds spans. With the value `node`, only those of its own node's pods.
const LABEL: &str = "podpath.dev/spans";
/// Covers our clock's difference from the apiserver's, and then the time that a read takes.
const FIRST_MARGIN: Duration = Duration::from_secs(300);
const MARGIN: Duration = Duration::from_secs(5);

/// Remembers what it has read, so that a second reading asks only for what is new.
#[derive(Default)]
pub struct SpanReader {
    lines: BTreeSet<Vec<u8>>,
    last_read: BTreeMap<Uid, Instant>,
}

impl SpanReader {
    /// Reads the spans of the last `age` that `is_wanted`, from the stages and from `nodes`. Returns what went wrong.
    pub async fn read(
        &mut self,
        cluster: &Cluster,
        nodes: &BTreeSet<&str>,
        age: Duration,
        is_wanted: impl Fn(&Span) -> bool,
    ) -> Option<String> {
        let home = &cluster.podpath_namespace;
        let mut sources = match cluster.list::<Pod>(Kind::POD, home, &[("labelSelector", LABEL)]).await {
            Ok(sources) if sources.is_empty() => {
                return Some(format!(
                    "No pod in the namespace {home} serves spans; see --podpath-namespace."
                ));
            }
            Ok(sources) => sources,
            Err(error) => return Some(format!("Cannot read spans: {error}")),
        };
        sources.retain(|pod| {
            pod.metadata.labels.get(LABEL) != Some("node") || nodes.contains(&*pod.spec.node_name)
        });
        sources.retain(|pod| pod.status.phase != "Pending");
        let (began, last_read, is_wanted) = (Instant::now(), &self.last_read, &is_wanted);
        let read = async |pod: &Pod| {
            let last = last_read.get(&pod.metadata.uid);
            let since = last.map_or(age + FIRST_MARGIN, |last| last.elapsed() + MARGIN).as_secs().to_string();
            let container = pod.spec.containers.first().map_or("", |container| &container.name);
            let request = Request::get(Kind::POD.path(home, &pod.metadata.name) + "/log").accept("*/*");
            let request = request.query("container", container).query("sinceSeconds", &since);
            let mut logs = vec![cluster.client.send(&request).await?];
            if last.is_none() && pod.statuses().any(|status| status.restart_count > 0) {
                logs.extend(cluster.client.send(&request.query("previous", "true")).await);
            }
            let lines = logs.iter().flat_map(|log| log.split(|byte| *byte == b'\n'));
            Ok::<Vec<_>, Error>(
                lines
                    .filter(|line| Span::from_line(line).is_some_and(|span| is_wanted(&span)))
                    .map(Vec::from)
                    .collect(),
            )
        };
        let mut complaint = None;
        for (pod, outcome) in sources.iter().zip(join_all(sources.iter().map(read)).await) {
            match outcome {
                Ok(lines) => {
                    self.lines.extend(lines);
                    self.last_read.insert(pod.metadata.uid, began);
                }
                Err(error) => {
                    complaint = Some(format!("Cannot read the spans of {}: {error}", pod.metadata.name))
                }
            }
        }
        complaint
    }

    pub fn spans(&self) -> Vec<Span> {
        let mut spans: Vec<_> = self.lines.iter().filter_map(|line| Span::from_line(line)).collect();
        spans.sort_by_key(|span| span.start);
        spans
    }
}
