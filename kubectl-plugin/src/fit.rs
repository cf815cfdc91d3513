//! `fit -f FILE` and `fit --without-node NAME`. They only read.

use std::path::PathBuf;

use anyhow::{Context, Result};
use podpath_objects::object::Kind;
use podpath_objects::text::{count, some_of};
use podpath_what_if::blockers::Obstacle;
use podpath_what_if::budgets::{self, Holdup};
use podpath_what_if::drain::{self, Move};
use podpath_what_if::fit::{self, Count, Inputs, MAX_PODS};
use serde::Serialize;

use crate::cluster::Cluster;
use crate::output::Report;
use crate::page::{Page, Style};
use crate::placement::{PlacementArgs, write_blockers};

/// Of further replicas that must be placed one by one, unless `--all` is given.
const MOST_TRIED: usize = 500;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON: a file, a folder of them, or - for standard input
    #[arg(short, long, value_name = "FILE", required_unless_present = "without_node")]
    filename: Vec<PathBuf>,

    /// Take this node away first, and place its pods elsewhere
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without_node: Vec<String>,

    #[command(flatten)]
    placement: PlacementArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fit {
    without_nodes: Vec<String>,
    moves: Vec<Move>,
    /// The disruption budgets that would hold up the drain.
    budgets: Vec<Holdup>,
    workloads: Vec<Count>,
    not_considered: Vec<String>,
    notes: Vec<String>,
    #[serde(skip)]
    limit: usize,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Fit> {
    let mut objects = Vec::new();
    for path in &args.filename {
        for file in podpath_manifests::files(path)? {
            objects.extend(podpath_manifests::objects_in(&file).with_context(|| file.display().to_string())?);
        }
    }
    objects.iter_mut().for_each(podpath_objects::json::drop_nulls);
    let mut copy = args.placement.copy(cluster).await?;
    let mut inputs = Inputs::default();
    if !args.filename.is_empty() {
        inputs = Inputs::read(objects, &cluster.namespace, &cluster.client, &mut copy).await?;
    }
    let mut trial = copy.state.trial();
    let moves = drain::without_nodes(&args.without_node, &copy.profiles, &mut trial)?;
    let budgets = holdups(&moves, cluster, &mut copy.notes).await;
    let limit = args.placement.limit();
    let most_tried = if limit == usize::MAX { MAX_PODS } else { MOST_TRIED };
    let workloads = fit::workloads(&mut inputs, most_tried, &copy.profiles, &mut trial)?;
    Ok(Fit {
        without_nodes: args.without_node.clone(),
        not_considered: not_considered(&inputs, &moves, copy.knows_devices),
        moves,
        budgets,
        workloads,
        notes: copy.notes,
        limit,
    })
}

async fn holdups(moves: &[Move], cluster: &Cluster, notes: &mut Vec<String>) -> Vec<Holdup> {
    if moves.is_empty() {
        return Vec::new();
    }
    let leaving: Vec<_> = moves.iter().map(|it| it.model.clone()).collect();
    match cluster.client.list(Kind::POD_DISRUPTION_BUDGET, "", &[]).await {
        Ok(all) => budgets::holdups(&all, &leaving),
        Err(error) => {
            notes.push(format!("Disruption budgets are left out: {error}"));
            Vec::new()
        }
    }
}

fn not_considered(inputs: &Inputs, moves: &[Move], knows_devices: bool) -> Vec<String> {
    let mut left_out = vec!["preemption", "pods that are pending", "autoscalers"];
    if inputs.samples().next().is_some() {
        left_out.extend(["admission webhooks and policies", "a LimitRange's bounds", "a rollout's surge"]);
    }
    if inputs.has_unplaced_volumes() {
        left_out.push("where volumes will be that are made before a node is chosen");
    }
    if inputs.samples().chain(moves.iter().map(|it| &*it.model)).any(|pod| pod.spec.has_resource_claims) {
        left_out.push(if knows_devices { "quotas on devices" } else { "the devices of resource claims" });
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
        for Move { pod, obstacle, .. } in left.iter().take(self.limit) {
            page.heading(&format!("What stops {pod}"));
            obstacle.iter().for_each(|obstacle| self.write_obstacle(obstacle, page));
        }
        if left.len() > self.limit {
            page.say(
                0,
                Style::Dim,
                &format!("and {} (--all lists them)", count(left.len() - self.limit, "more pod")),
            );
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
            && self.workloads.iter().all(|count| count.fit == count.wanted)
    }

    fn write(&self, page: &mut Page) {
        if !self.without_nodes.is_empty() {
            self.write_moves(page);
        }
        for Count { workload, wanted, fit, room_for_more, room_is_at_least, replaces, nodes, next, .. } in
            &self.workloads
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
            if next.is_known() {
                page.say(0, Style::Bold, "What stops the next");
                self.write_obstacle(next, page);
            }
        }
        let left_out = format!("Not considered: {}.", self.not_considered.join("; "));
        page.notes(&[&self.notes[..], &[left_out]].concat());
    }
}
