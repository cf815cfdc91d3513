//! `fit -f FILE` and `fit --without-node NAME`. They only read.

use anyhow::{Result, ensure};
use podpath_objects::object::Kind;
use podpath_objects::text::{count, some_of};
use podpath_scheduler_core::model::Pod;
use podpath_what_if::blockers::Obstacle;
use podpath_what_if::budgets::{self, Holdup};
use podpath_what_if::drain::{self, Move};
use podpath_what_if::fit::{self, Count, Inputs, MAX_PODS};
use podpath_what_if::{ClusterCopy, gaps};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::manifests::FileArgs;
use crate::output::Report;
use crate::page::{Page, Style};
use crate::placement::{PlacementArgs, write_blockers};

/// Of further replicas that must be placed one by one, unless `--all` is given.
const MOST_TRIED: usize = 500;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("question").args(["filename", "without_node"]).multiple(true).required(true))]
pub(crate) struct Args {
    #[command(flatten)]
    files: FileArgs,

    /// Take this node away first, and place its pods elsewhere
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without_node: Vec<String>,

    #[command(flatten)]
    placement: PlacementArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fit {
    not_judged: Vec<String>,
    without_nodes: Vec<String>,
    moves: Vec<Move>,
    /// The disruption budgets that would hold up the drain.
    budgets: Vec<Holdup>,
    /// The Services that would have no ready endpoint for a while.
    gaps: Vec<String>,
    workloads: Vec<Count>,
    not_considered: Vec<String>,
    notes: Vec<String>,
    #[serde(skip)]
    limit: usize,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Fit> {
    let mut not_judged = Vec::new();
    let objects = args.files.objects(&mut not_judged)?.into_iter().map(|(_, object)| object).collect();
    let mut copy = args.placement.copy(cluster).await?;
    if !args.without_node.is_empty()
        && let Err(error) = copy.add_native_groups(&cluster.client).await
    {
        not_judged.push(format!("the PodGroups of the pods that would move: {error}"));
    }
    let mut inputs = Inputs::default();
    if !args.files.filename.is_empty() {
        inputs = Inputs::read(objects, &cluster.namespace, &cluster.client, &mut copy).await?;
        not_judged.append(&mut inputs.not_judged);
        let replaces_nodes = inputs.nodes > 0 && !args.without_node.is_empty();
        let asks = inputs.samples().next().is_some() || replaces_nodes || !not_judged.is_empty();
        ensure!(asks, "the files hold no pod, and nothing that makes pods");
    }

    let limit = args.placement.limit();
    let most_tried = if limit == usize::MAX { MAX_PODS } else { MOST_TRIED };
    let mut trial = copy.state.trial();
    let moves = drain::without_nodes(&args.without_node, limit, &copy.owners, &copy.profiles, &mut trial)?;
    let workloads = fit::workloads(&mut inputs, most_tried, &copy.owners, &copy.profiles, &mut trial)?;
    drop(trial);

    let budgets = budgets::holdups(&copy.budgets, &Vec::from_iter(moves.iter().map(|it| it.model.clone())));
    let mut gaps = Vec::new();
    if !moves.is_empty() {
        match gaps::find(&moves, &budgets, &cluster.client).await {
            Ok(found) => gaps = found,
            Err(error) => copy.notes.push(format!("Which Services would have a gap is not known: {error}")),
        }
    }
    not_judged.extend(unseen(&inputs, &moves, &copy));
    Ok(Fit {
        not_judged,
        without_nodes: args.without_node.clone(),
        not_considered: not_considered(&inputs, &moves),
        moves,
        budgets,
        gaps,
        workloads,
        notes: copy.notes,
        limit,
    })
}

fn pods<'a>(inputs: &'a Inputs, moves: &'a [Move]) -> impl Iterator<Item = &'a Pod> {
    inputs.samples().chain(moves.iter().map(|it| &*it.model))
}

/// What the copy lacks, where these pods depend on it.
fn unseen(inputs: &Inputs, moves: &[Move], copy: &ClusterCopy) -> Vec<String> {
    let any = |has: fn(&Pod) -> bool| pods(inputs, moves).any(has);
    let matters = |kind: &&Kind| match **kind {
        Kind::POD_DISRUPTION_BUDGET => !moves.is_empty(),
        Kind::NAMESPACE => any(|pod| pod.spec.terms.iter().any(|term| term.pods.namespace_labels.is_some())),
        // These bear on scores, and on which pods are replaced. Neither lets more fit.
        Kind::SERVICE | Kind::REPLICA_SET | Kind::STATEFUL_SET | Kind::REPLICATION_CONTROLLER => false,
        _ => any(|pod| pod.spec.volumes != Default::default()),
    };
    let mut kinds: Vec<_> = copy.refused.iter().filter(matters).map(|kind| kind.plural).collect();
    if !copy.knows_devices && any(|pod| pod.spec.has_resource_claims) {
        kinds.push("the devices of resource claims");
    }
    let refused = (!kinds.is_empty())
        .then(|| format!("{}, which cannot be listed across the cluster", kinds.join(", ")));
    let unreadable =
        (copy.unreadable > 0).then(|| format!("{} that could not be read", count(copy.unreadable, "object")));
    refused.into_iter().chain(unreadable).collect()
}

fn not_considered(inputs: &Inputs, moves: &[Move]) -> Vec<String> {
    let mut left_out = vec!["preemption", "pods that are pending", "autoscalers"];
    if inputs.samples().next().is_some() {
        left_out.extend(["admission webhooks and policies", "a rollout's surge"]);
    }
    if inputs.has_unplaced_volumes() {
        left_out.push("where volumes will be that are made before a node is chosen");
    }
    if inputs.nodes > 0 {
        left_out.push("the pods that running DaemonSets would put on new nodes");
    }
    if pods(inputs, moves).any(|pod| pod.spec.has_resource_claims) {
        left_out.push("quotas on devices");
    }
    left_out.into_iter().map(String::from).collect()
}

impl Fit {
    fn write_obstacle(&self, Obstacle { rejection, blockers }: &Obstacle, page: &mut Page) {
        rejection.iter().for_each(|rejection| page.say(2, Style::Yellow, rejection));
        write_blockers(blockers, self.limit, page);
    }

    fn write_moves(&self, page: &mut Page) {
        let (placed, left): (Vec<_>, Vec<_>) = self.moves.iter().partition(|it| it.to.is_some());
        let nodes = self.without_nodes.join(", ");
        let pods = count(self.moves.len(), "pod");
        page.say(
            0,
            verdict(left.is_empty()),
            &format!("Without {nodes}: {} of {pods} fit elsewhere.", placed.len()),
        );
        let lines: Vec<_> =
            placed.iter().filter_map(|it| Some(format!("{} → {}", it.pod, it.to.as_ref()?))).collect();
        page.say(2, Style::Plain, &some_of(&lines, self.limit));
        let mut unexplained = left.iter().filter(|it| it.is_stranded()).count();
        for Move { pod, obstacle, alike, .. } in &left {
            let Some(obstacle) = obstacle else { continue };
            let others =
                if *alike > 0 { format!(", and {} like it", count(*alike, "other")) } else { String::new() };
            page.heading(&format!("What stops {pod}{others}"));
            self.write_obstacle(obstacle, page);
            unexplained -= 1 + alike;
        }
        if unexplained > 0 {
            page.say(0, Style::Dim, &format!("and {} (--all lists them)", count(unexplained, "more pod")));
        }
        let lost: Vec<_> = left.iter().filter(|it| it.lost).map(|it| &it.pod).collect();
        if !lost.is_empty() {
            page.heading("Pods that nothing would make again");
            page.say(2, Style::Red, &some_of(&lost, self.limit));
        }
        if !self.gaps.is_empty() {
            page.heading("Services that would have no ready pod until a new one starts");
            page.say(2, Style::Yellow, &some_of(&self.gaps, self.limit));
        }
        if !self.budgets.is_empty() {
            page.heading("Disruption budgets that would hold up the drain");
        }
        for holdup in &self.budgets {
            page.say(2, Style::Yellow, &holdup.text(self.limit));
        }
    }
}

fn verdict(fits: bool) -> Style {
    if fits { Style::Green } else { Style::Red }
}

impl Report for Fit {
    fn is_well(&self) -> bool {
        self.moves.iter().all(|it| it.to.is_some())
            && self.budgets.iter().all(|holdup| !holdup.for_good)
            && self.workloads.iter().all(|count| count.fit == count.wanted)
    }

    fn not_judged(&self) -> Vec<String> {
        self.not_judged.clone()
    }

    fn write(&self, page: &mut Page) {
        if !self.without_nodes.is_empty() {
            self.write_moves(page);
        }
        for Count {
            workload,
            wanted,
            fit,
            room_for_more,
            room_is_at_least,
            replaces,
            max_replicas,
            nodes,
            next,
            ..
        } in &self.workloads
        {
            if !page.text.is_empty() {
                page.row(&[]);
            }
            let instead =
                if *replaces > 0 { format!(" in place of the {replaces} running") } else { String::new() };
            let more = if *room_is_at_least {
                format!(", with room for at least {room_for_more} more")
            } else if *room_for_more > 0 {
                format!(", with room for {room_for_more} more")
            } else {
                String::new()
            };
            page.say(
                0,
                verdict(fit == wanted),
                &format!("{workload}: {fit} of {wanted} fit{instead}{more}."),
            );
            if *fit > 0 {
                let nodes: Vec<_> = nodes.iter().map(|(node, pods)| format!("{pods} on {node}")).collect();
                page.say(2, Style::Plain, &some_of(&nodes, self.limit));
            }
            if let Some(most) = max_replicas.filter(|most| *most > fit + room_for_more && !room_is_at_least) {
                page.say(
                    2,
                    Style::Yellow,
                    &format!("Its autoscaler may ask for {most}, which would not fit."),
                );
            }
            if next.is_known() {
                page.say(0, Style::Bold, "What stops the next");
                self.write_obstacle(next, page);
            }
        }
        let left_out = format!("Not considered: {}.", self.not_considered.join("; "));
        page.notes(&[&self.notes[..], &[left_out]].concat());
    }
}
