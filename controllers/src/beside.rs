//! The controllers that work beside stock's. Each has a Lease of its own, so any of them may share a process.

use anyhow::Result;
use futures::FutureExt;
use futures::future::join_all;
use podpath_client::api::{Client, ClientArgs, load_kubeconfig};
use podpath_client::lease::{Elections, LeaseArgs};
use podpath_daemon::Daemon;
use podpath_move::Mover;
use podpath_objects::names::{PROMPT_READINESS_LEASE, PULL_AHEAD_LEASE};
use podpath_prompt_readiness::PromptReadiness;
use podpath_pull_ahead::PullAhead;

use crate::options::{Choice, Options};

/// Runs those that `--controllers` names, until shutdown.
pub(crate) async fn run(
    options: &Options,
    lease: &LeaseArgs,
    connection: &ClientArgs,
    client: &Client,
    daemon: &Daemon,
) -> Result<()> {
    let elections = Elections::new(lease, client, daemon)?;
    let mut tasks = Vec::new();
    if options.controllers.contains(&Choice::PromptReadiness) {
        let mut controller = PromptReadiness::new(&options.prompt_readiness, daemon);
        let elections = &elections;
        tasks.push(
            async move {
                let outcome = elections
                    .lead(PROMPT_READINESS_LEASE, async |client| controller.run(&client).await)
                    .await;
                controller.tidy(client).await;
                outcome
            }
            .boxed_local(),
        );
    }
    if options.controllers.contains(&Choice::PullAhead) {
        let controller = PullAhead::new(&options.pull_ahead, daemon);
        let work = async move |client| controller.run(&client).await;
        tasks.push(elections.lead(PULL_AHEAD_LEASE, work).boxed_local());
    }
    if options.controllers.contains(&Choice::Move) {
        let apiserver = load_kubeconfig(connection.kubeconfig.as_deref(), None).await?.cluster_url;
        tasks.push(Mover::start(&options.moves, &apiserver, client, daemon).await?.run(&elections));
    }

    // When one task fails, the others stop in good order, and release their Leases.
    let tasks = tasks.into_iter().map(|task| task.inspect(|_| daemon.shutdown.cancel()));
    join_all(tasks).await.into_iter().collect()
}
