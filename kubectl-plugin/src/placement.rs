//! What `why`, `fit` and `rebalance` share: the flags for a copy of the cluster, and the text of what keeps a pod off nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use podpath_objects::text::{count, some_of};
use podpath_scheduler_core::config::Config;
use podpath_what_if::blockers::{Blocker, OnNode};
use podpath_what_if::{ClusterCopy, Profiles};

use crate::cluster::Cluster;
use crate::page::{Page, Style};

#[derive(clap::Args)]
pub(crate) struct PlacementArgs {
    /// The scheduler's KubeSchedulerConfiguration, if it has one [default: kube-scheduler's default profile]
    #[arg(long, value_name = "FILE")]
    scheduler_config: Option<PathBuf>,

    /// List every node and pod, however many
    #[arg(long)]
    all: bool,
}

impl PlacementArgs {
    pub(crate) async fn copy(&self, cluster: &Cluster) -> Result<ClusterCopy> {
        ClusterCopy::load(&cluster.client, self.profiles()?, &mut |_, _| {}).await
    }

    pub(crate) fn profiles(&self) -> Result<Profiles> {
        let Some(path) = &self.scheduler_config else { return Ok(Profiles::default()) };
        let config = Config::load(path).with_context(|| format!("--scheduler-config {}", path.display()))?;
        Ok(Profiles(config.profiles))
    }

    /// How many of a long list the text shows.
    pub(crate) fn limit(&self) -> usize {
        if self.all { usize::MAX } else { 6 }
    }
}

/// Shows at most `limit` lines for each blocker. Nodes of which the same is said share a line.
pub(crate) fn write_blockers(blockers: &[Blocker], limit: usize, page: &mut Page) {
    for Blocker { reason, nodes, .. } in blockers {
        page.say(2, Style::Yellow, &format!("{reason}: {}", count(nodes.len(), "node")));
        let mut lines = BTreeMap::<_, Vec<&str>>::new();
        for OnNode { node, detail, pods_in_the_way: pods, more_pods } in nodes {
            let shown = pods.len().min(limit.div_ceil(2));
            let more = pods.len() - shown + more_pods;
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let pods = (shown > 0).then(|| format!("in the way: {}{more}", pods[..shown].join(", ")));
            let said: Vec<_> =
                Some(detail.clone()).filter(|detail| !detail.is_empty()).into_iter().chain(pods).collect();
            lines.entry(said.join("; ")).or_default().push(node);
        }
        let mut lines: Vec<_> = lines.into_iter().collect();
        lines.sort_by_key(|(_, nodes)| (Reverse(nodes.len()), nodes[0]));
        for (said, nodes) in lines.iter().take(limit) {
            page.say(4, Style::Plain, format!("{}: {said}", some_of(nodes, limit)).trim_end_matches(": "));
        }
        let hidden: usize = lines.iter().skip(limit).map(|(_, nodes)| nodes.len()).sum();
        if hidden > 0 {
            page.say(4, Style::Dim, &format!("and {} (--all lists them)", count(hidden, "more node")));
        }
    }
}
