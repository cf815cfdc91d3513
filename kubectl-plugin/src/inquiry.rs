//! Runs the diagnosis, and reads from the cluster whatever it asks for.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use podpath_client::api::{Client, Error, Limits, Request};
use podpath_objects::duration::parse_duration;
use podpath_objects::object::Kind;
use podpath_objects::text::one_line;
use serde::de::DeserializeOwned;

use crate::cluster::Cluster;
use crate::diagnosis::{
    Answer, Diagnosis, Event, Events, Focus, Log, Question, Related, Snapshot, Table, clipped,
};

const READS_AT_ONCE: usize = 16;
/// The widest findings get theirs.
const MAX_LOGS: usize = 40;
const LOG_LINES: usize = 6;
const LOG_LINE_CHARS: usize = 300;
const LOG_BYTES: usize = 64 << 10;
/// A kubelet that does not answer must not hold up the rest.
const LOG_DEADLINE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct PatienceArgs {
    /// How long a step that shows no error, such as an init container, may take before it is a fault
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    patience: Duration,
}

impl PatienceArgs {
    pub(crate) fn get(&self) -> SignedDuration {
        self.patience.try_into().unwrap_or(SignedDuration::MAX)
    }
}

/// What could not be read is left in the snapshot's `related`.
pub(crate) async fn diagnose(cluster: &Cluster, snapshot: &mut Snapshot, focus: &Focus) -> Diagnosis {
    snapshot.now = Timestamp::now();
    let mut diagnosis = Diagnosis::of(snapshot, focus);
    while answer_questions(cluster, &mut snapshot.related).await {
        diagnosis = Diagnosis::of(snapshot, focus);
    }
    let limits = cluster.client.limits();
    let client = cluster.client.with_limits(Limits { deadline: limits.deadline.min(LOG_DEADLINE), ..limits });
    let logs = diagnosis.findings.iter_mut().filter_map(|finding| finding.log.as_mut()).take(MAX_LOGS);
    for outcome in join_all(logs.map(|log| read_log(&client, log))).await {
        if let Err(error) = outcome {
            snapshot.related.failures.insert("logs", error.to_string());
        }
    }
    diagnosis
}

/// Returns whether there were any.
async fn answer_questions(cluster: &Cluster, related: &mut Related) -> bool {
    let (events, nodes, claims, classes, volumes, present) = tokio::join!(
        fill(&mut related.events, async |it| read_events(cluster, it).await),
        fill(&mut related.nodes, async |it| get(cluster, request(it)).await),
        fill(&mut related.claims, async |it| get(cluster, request(it)).await),
        fill(&mut related.classes, async |it| cluster.client.list(it.kind, "", &[]).await),
        fill(&mut related.volumes, async |it| cluster.client.list(it.kind, "", &[]).await),
        fill(&mut related.present, async |it| get(cluster, request(it).metadata_only()).await),
    );
    let outcomes: Vec<_> = [events, nodes, claims, classes, volumes, present].into_iter().flatten().collect();
    for (kind, failure) in &outcomes {
        if let Some(error) = failure {
            related.failures.insert(kind.plural, error.to_string());
        }
    }
    !outcomes.is_empty()
}

/// Returns each question's kind, and why it has no answer.
async fn fill<T>(
    table: &mut Table<T>,
    read: impl AsyncFn(&Question) -> Result<T, Error>,
) -> Vec<(Kind, Option<Error>)> {
    let reads = stream::iter(table.take_questions()).map(async |question| (read(&question).await, question));
    let replies: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).collect().await;
    let mut outcomes = Vec::new();
    for (reply, question) in replies {
        let (answer, failure) = match reply {
            Ok(object) => (Answer::Found(object), None),
            Err(error) if is_absence(&error) => (Answer::Absent, None),
            Err(error) => (Answer::Unknown, Some(error)),
        };
        outcomes.push((question.kind, failure));
        table.answer(question, answer);
    }
    outcomes
}

/// A kind that is not served gives 404 too, but names no object.
fn is_absence(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    error.is_not_found() && details.is_some_and(|details| !details.name.is_empty())
}

fn request(question: &Question) -> Request {
    Request::get(question.kind.path(&question.namespace, &question.name))
}

async fn get<T: DeserializeOwned>(cluster: &Cluster, request: Request) -> Result<T, Error> {
    cluster.client.fetch(&request).await
}

async fn read_events(cluster: &Cluster, question: &Question) -> Result<Events, Error> {
    let mut events = Vec::new();
    let take = |json: &serde_json::value::RawValue| {
        // Anyone may write an Event, with any time in it.
        if let Ok(event) = serde_json::from_str(json.get()) {
            events.push(Event::from(&event));
        }
        Ok(())
    };
    cluster.client.each(question.kind, &question.namespace, &[], take).await?;
    Ok(events.into_iter().collect())
}

async fn read_log(client: &Client, log: &mut Log) -> Result<(), Error> {
    let request = Request::get(Kind::POD.path(&log.namespace, &log.pod) + "/log")
        .accept("*/*")
        .query("container", &log.container)
        .query("previous", &log.previous.to_string())
        .query("tailLines", &LOG_LINES.to_string())
        .query("limitBytes", &LOG_BYTES.to_string());
    let body = client.send(&request).await?;
    // kubelet says so with success, once it has removed the container.
    if !body.starts_with(b"unable to retrieve container logs for ") {
        log.lines = Some(last_lines(&body));
    }
    Ok(())
}

fn last_lines(log: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(log);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = &lines[lines.len().saturating_sub(LOG_LINES)..];
    last.iter().map(|line| one_line(&clipped(line, LOG_LINE_CHARS))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_bounded_and_stays_text() {
        let log = ["early\n".repeat(50), "é".repeat(5000), "\n\x1b[2Jgone\u{202e}\r\n\n".to_owned()].concat();
        let lines = last_lines(&[log.as_bytes(), b"\xff"].concat());
        assert_eq!(lines.len(), LOG_LINES);
        assert_eq!(lines[3].chars().count(), LOG_LINE_CHARS + 1);
        assert_eq!(lines[4..], ["\\u001b[2Jgone\\u202e", "\u{fffd}"]);
    }
}
