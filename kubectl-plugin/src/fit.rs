//! `fit`: whether files' workloads fit, or the pods of nodes that are drained or down, and with how many more nodes.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use podpath_objects::object::{Kind, MetaOnly};
use podpath_objects::text::{count, some_of};
use podpath_scheduler_core::model::Pod;
use podpath_what_if::blockers::Obstacle;
use podpath_what_if::budgets::{self, Holdup};
use podpath_what_if::drain::{self, Departures, Move};
use podpath_what_if::fit::{self, Count, Inputs, MAX_PODS};
use podpath_what_if::new_nodes::{self, Template};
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
#[command(group = clap::ArgGroup::new("question").args(["filename", "without_node", "outage", "add_nodes_like"]).multiple(true).required(true))]
pub(crate) struct Args {
    #[command(flatten)]
    files: FileArgs,

    /// Take this node away first, and place its pods elsewhere
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without_node: Vec<String>,

    /// Lose the nodes with these labels as an outage does: they stay in the cluster, tainted, with their pods
    #[arg(long, value_name = "SELECTOR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    outage: Option<String>,

    /// Say how many more nodes like this one are needed; alone, for the pods that are pending
    #[arg(long, value_name = "NODE")]
    add_nodes_like: Option<String>,

    #[command(flatten)]
    placement: PlacementArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fit {
    not_judged: Vec<String>,
    without_nodes: Vec<String>,
    /// The nodes that are down.
    outage: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    add_nodes: Option<NewNodes>,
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

/// The rest of the report is of the cluster with these nodes.
#[derive(Serialize)]
struct NewNodes {
    like: String,
    needed: usize,
    /// The pods that have no place even then.
    unplaced: usize,
}

/// The copy, and the pods in it that need a node.
async fn gather(args: &Args, cluster: &Cluster) -> Result<(ClusterCopy, Departures)> {
    let mut departures = Departures { drained: args.without_node.clone(), ..Departures::default() };
    if let Some(selector) = &args.outage {
        let nodes = cluster.client.list::<MetaOnly>(Kind::NODE, "", &[("labelSelector", selector)]).await;
        departures
            .outage
            .nodes
            .extend(nodes.context("--outage")?.iter().map(|it| it.metadata.name.to_string()));
        ensure!(!departures.outage.nodes.is_empty(), "no node has the labels {selector:?}");
    }
    let is_for_pending =
        args.files.filename.is_empty() && args.without_node.is_empty() && args.outage.is_none();
    let mut watcher = |kind, json: &str| match kind {
        Kind::POD if args.outage.is_some() => departures.outage.note_pod(json),
        Kind::POD if is_for_pending => {
            let waits = |pod: &Pod| pod.node_name.is_none() && !pod.gated && !pod.terminating;
            departures.pending.extend(serde_json::from_str(json).ok().filter(waits));
        }
        _ => {}
    };
    let copy = ClusterCopy::load(&cluster.client, args.placement.profiles()?, &mut watcher).await?;
    Ok((copy, departures))
}

fn unplaced(moves: &[Move], workloads: &[Count]) -> usize {
    let counts = workloads.iter().filter(|count| !count.is_for_each_node);
    moves.iter().filter(|it| it.is_stranded()).count() + counts.map(|it| it.wanted - it.fit).sum::<usize>()
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Fit> {
    let mut not_judged = Vec::new();
    let objects = args.files.objects(&mut not_judged)?.into_iter().map(|(_, object)| object).collect();
    let (mut copy, departures) = gather(args, cluster).await?;
    let loses_nodes = !args.without_node.is_empty() || args.outage.is_some();
    if (loses_nodes || !departures.pending.is_empty())
        && let Err(error) = copy.add_native_groups(&cluster.client).await
    {
        not_judged.push(format!("the PodGroups of the pods that would move: {error}"));
    }
    let mut inputs = Inputs::default();
    if !args.files.filename.is_empty() {
        inputs = Inputs::read(objects, &cluster.namespace, &cluster.client, &mut copy).await?;
        not_judged.append(&mut inputs.not_judged);
        let replaces_nodes = inputs.nodes > 0 && loses_nodes;
        let asks = inputs.samples().next().is_some() || replaces_nodes || !not_judged.is_empty();
        ensure!(asks, "the files hold no pod, and nothing that makes pods");
    }

    let limit = args.placement.limit();
    let most_tried = if limit == usize::MAX { MAX_PODS } else { MOST_TRIED };
    let template =
        args.add_nodes_like.as_ref().map(|name| Template::of(name, &copy.owners, &copy.state)).transpose()?;
    let mut try_with = |nodes: usize, most_explained: usize, most_tried: usize| {
        copy.draw_afresh();
        let ClusterCopy { state, owners, profiles, .. } = &mut copy;
        let mut trial = state.trial();
        template.iter().for_each(|template| template.add(nodes, owners, &mut trial));
        let moves = drain::without_nodes(&departures, most_explained, owners, profiles, &mut trial)?;
        anyhow::Ok((moves, fit::workloads(&mut inputs, most_tried, owners, profiles, &mut trial)?))
    };
    let mut needed = 0;
    if template.is_some() {
        needed = new_nodes::fewest(|nodes| {
            try_with(nodes, 0, 0).map(|(moves, counts)| unplaced(&moves, &counts))
        })?;
    }
    let (moves, workloads) = try_with(needed, limit, most_tried)?;
    let add_nodes = args.add_nodes_like.clone().map(|like| NewNodes {
        like,
        needed,
        unplaced: unplaced(&moves, &workloads),
    });
    if add_nodes.as_ref().is_some_and(|new| new.unplaced > 0)
        && pods(&inputs, &moves).any(|pod| copy.state.needs_devices(pod))
    {
        not_judged.push("the devices that new nodes would have".to_owned());
    }

    let evicted = moves.iter().filter(|it| it.from.is_some() && !it.is_in_outage);
    let evicted: Vec<_> = evicted.map(|it| it.model.clone()).collect();
    let budgets = budgets::holdups(&copy.budgets, &evicted);
    let mut gaps = Vec::new();
    if loses_nodes && !moves.is_empty() {
        match gaps::find(&moves, &budgets, &cluster.client).await {
            Ok(found) => gaps = found,
            Err(error) => copy.notes.push(format!("Which Services would have a gap is not known: {error}")),
        }
    }
    not_judged.extend(copy.unseen(&Vec::from_iter(pods(&inputs, &moves)), !evicted.is_empty()));
    Ok(Fit {
        not_judged,
        without_nodes: args.without_node.clone(),
        not_considered: not_considered(&inputs, &moves, &departures),
        outage: departures.outage.nodes,
        add_nodes,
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

fn not_considered(inputs: &Inputs, moves: &[Move], departures: &Departures) -> Vec<String> {
    let mut left_out = vec!["preemption"];
    left_out.extend(departures.pending.is_empty().then_some("pods that are pending"));
    left_out.push("autoscalers");
    if !departures.outage.nodes.is_empty() {
        left_out.push("how long it takes until pods are evicted and volumes are detached");
    }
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
        let (fit, pods) = (placed.len(), count(self.moves.len(), "pod"));
        let down = (!self.outage.is_empty()).then(|| format!("{} down", some_of(&self.outage, self.limit)));
        let drained = (!self.without_nodes.is_empty()).then(|| self.without_nodes.join(", "));
        let summary = match (drained, down) {
            (Some(drained), Some(down)) => {
                format!("Without {drained}, and with {down}: {fit} of {pods} fit elsewhere.")
            }
            (Some(drained), None) => format!("Without {drained}: {fit} of {pods} fit elsewhere."),
            (None, Some(down)) => format!("With {down}: {fit} of {pods} fit elsewhere."),
            (None, None) => format!("Pending: {fit} of {pods} fit."),
        };
        page.say(0, verdict(left.is_empty()), &summary);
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
        let mut stuck = BTreeMap::<_, Vec<_>>::new();
        left.iter()
            .filter_map(|it| Some((it.stuck?, &it.pod)))
            .for_each(|(why, pod)| stuck.entry(why).or_default().push(pod));
        if !stuck.is_empty() {
            page.heading("Pods that would not be replaced while their node is down");
        }
        for (why, pods) in stuck {
            page.say(2, Style::Red, &format!("{}: {why}", some_of(&pods, self.limit)));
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

impl NewNodes {
    fn write(&self, page: &mut Page) {
        let Self { like, needed, unplaced } = self;
        let (nodes, pods) = (count(*needed, "more node"), count(*unplaced, "pod"));
        let summary = match (needed, unplaced) {
            (0, 0) => format!("No more nodes like {like} are needed."),
            (0, _) => format!("More nodes like {like} would not help: {pods} would still find no place."),
            (_, 0) => format!("Needed: {nodes} like {like}. With that:"),
            _ => format!("Needed: {nodes} like {like}, and {pods} would still find no place. With that:"),
        };
        page.say(0, verdict(needed + unplaced == 0), &summary);
    }
}

fn verdict(fits: bool) -> Style {
    if fits { Style::Green } else { Style::Red }
}

impl Report for Fit {
    fn is_well(&self) -> bool {
        self.moves.iter().all(|it| it.to.is_some())
            && self.add_nodes.as_ref().is_none_or(|new| new.needed == 0)
            && self.budgets.iter().all(|holdup| !holdup.for_good)
            && self.workloads.iter().all(|count| count.fit == count.wanted)
    }

    fn not_judged(&self) -> Vec<String> {
        self.not_judged.clone()
    }

    fn write(&self, page: &mut Page) {
        self.add_nodes.iter().for_each(|new| new.write(page));
        if !self.without_nodes.is_empty() || !self.outage.is_empty() || !self.moves.is_empty() {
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
