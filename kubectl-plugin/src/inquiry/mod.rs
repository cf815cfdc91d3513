//! Runs the diagnosis, and reads from the cluster whatever it asks for.

mod neighbours;
mod reads;

use std::hash::Hash;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use podpath_client::api::{Error, Limits};
use podpath_objects::duration::parse_duration;

use crate::cluster::Cluster;
use crate::diagnosis::{Answer, Diagnosis, Focus, Need, Question, Snapshot, Table};

const READS_AT_ONCE: usize = 16;
/// A kubelet that does not answer must not hold up the rest.
const LOG_DEADLINE: Duration = Duration::from_secs(5);
const LOGS_AT_ONCE: u16 = 64;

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
    // What was read for an earlier diagnosis stays true, but for the logs.
    snapshot.related.logs = Table::default();
    consult(cluster, snapshot, |snapshot| Diagnosis::of(snapshot, focus)).await
}

/// What `rules` say once all that they ask for is read.
pub(crate) async fn consult<T>(
    cluster: &Cluster,
    snapshot: &mut Snapshot,
    rules: impl Fn(&Snapshot) -> T,
) -> T {
    loop {
        let outcome = rules(snapshot);
        if !answer_questions(cluster, snapshot).await {
            return outcome;
        }
    }
}

/// What became of one question.
struct Outcome {
    /// The plural of what it asked for.
    what: &'static str,
    need: Need,
    failure: Option<Error>,
}

/// Returns whether there were any.
async fn answer_questions(cluster: &Cluster, snapshot: &mut Snapshot) -> bool {
    let client = &cluster.client;
    let hasty = client.with_limits(Limits {
        deadline: client.limits().deadline.min(LOG_DEADLINE),
        concurrency: LOGS_AT_ONCE,
    });
    let neighbours = neighbours::Neighbours::default();
    let related = &mut snapshot.related;
    let outcomes = tokio::join!(
        objects(&mut related.events, async |it| reads::events(client, it).await),
        objects(&mut related.nodes, async |it| client.fetch(&reads::request(it)).await),
        objects(&mut related.claims, async |it| client.fetch(&reads::request(it)).await),
        objects(&mut related.classes, async |it| client.list(it.kind, "", &[]).await),
        objects(&mut related.volumes, async |it| client.list(it.kind, "", &[]).await),
        objects(&mut related.present, async |it| client.fetch(&reads::request(it).metadata_only()).await),
        objects(&mut related.config_maps, async |it| client.fetch(&reads::request(it)).await),
        objects(&mut related.others, async |it| reads::object_or_list(client, it).await),
        objects(&mut related.certificates, async |it| reads::certificate(client, it).await),
        objects(&mut related.neighbours, async |it| neighbours.read(client, it).await),
        fill(&mut related.logs, LOGS_AT_ONCE.into(), |_| "logs", async |it| reads::log(&hasty, it).await),
        fill(
            &mut related.rights,
            READS_AT_ONCE,
            |_| "access reviews",
            async |it| reads::review(client, it).await
        ),
    );
    let outcomes: Vec<_> = <[_; 12]>::from(outcomes).into_iter().flatten().collect();
    for Outcome { what, need, failure } in &outcomes {
        match failure {
            Some(error) if *need == Need::Fault => _ = related.failures.insert(what, error.to_string()),
            Some(_) => _ = related.unread.insert(what),
            None => {}
        }
    }
    neighbours.add_to(snapshot);
    !outcomes.is_empty()
}

async fn objects<T>(table: &mut Table<T>, read: impl AsyncFn(&Question) -> Result<T, Error>) -> Vec<Outcome> {
    fill(table, READS_AT_ONCE, |question| question.kind.plural, read).await
}

async fn fill<T, Q: Eq + Hash>(
    table: &mut Table<T, Q>,
    at_once: usize,
    what: fn(&Q) -> &'static str,
    read: impl AsyncFn(&Q) -> Result<T, Error>,
) -> Vec<Outcome> {
    let reads = stream::iter(table.take_questions())
        .map(async |(question, need)| (read(&question).await, question, need));
    let replies: Vec<_> = reads.buffer_unordered(at_once).collect().await;
    let mut outcomes = Vec::new();
    for (reply, question, need) in replies {
        let (answer, failure) = match reply {
            Ok(object) => (Answer::Found(object), None),
            Err(error) if is_absence(&error) => (Answer::Absent, None),
            Err(error) => (Answer::Unknown, Some(error)),
        };
        outcomes.push(Outcome { what: what(&question), need, failure });
        table.answer(question, answer);
    }
    outcomes
}

/// A kind that is not served gives 404 too, but names no object.
fn is_absence(error: &Error) -> bool {
    let details = error.status().and_then(|status| status.details.as_ref());
    error.is_not_found() && details.is_some_and(|details| !details.name.is_empty())
}
