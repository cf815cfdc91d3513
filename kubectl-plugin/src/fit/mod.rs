//! `fit -f FILE` and `fit --without-node NAME`. They only read.

mod count;
mod defaults;
mod workload;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use podpath_kit::documents;
use serde::Serialize;
use serde_json::Value;

use self::count::{Count, Move, Obstacle};
use self::defaults::Defaults;
use self::workload::{Workload, add_claim};
use crate::cluster::Cluster;
use crate::output::Report;
use crate::page::{self, Page, Style, some_of};
use crate::placement::{World, WorldArgs, blockers};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON: a file, a folder of them, or - for standard input
    #[arg(short, long, value_name = "FILE", required_unless_present = "without_node")]
    filename: Vec<PathBuf>,

    /// Take this node away first, and place its pods elsewhere
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    without_node: Vec<String>,

    #[command(flatten)]
    world: WorldArgs,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fit {
    without_nodes: Vec<String>,
    moves: Vec<Move>,
    workloads: Vec<Count>,
    notes: Vec<String>,
    #[serde(skip)]
    limit: usize,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Fit> {
    let mut objects = Vec::new();
    for path in &args.filename {
        for file in documents::files(path)? {
            objects.extend(documents::manifests(&file).with_context(|| file.display().to_string())?);
        }
    }
    objects.iter_mut().for_each(documents::drop_nulls);
    let mut world = World::load(&args.world, cluster).await?;
    let mut workloads =
        if args.filename.is_empty() { Vec::new() } else { prepare(objects, cluster, &mut world).await? };
    let moves = count::without_nodes(&args.without_node, &mut world)?;
    let workloads = count::workloads(&mut workloads, &mut world)?;
    Ok(Fit {
        without_nodes: args.without_node.clone(),
        moves,
        workloads,
        notes: world.notes,
        limit: args.world.limit(),
    })
}

/// Reads the workloads, and puts the files' claims into the world.
async fn prepare(mut objects: Vec<Value>, cluster: &Cluster, world: &mut World) -> Result<Vec<Workload>> {
    for object in objects
        .iter_mut()
        .filter(|object| object["metadata"].is_object() && object["metadata"]["namespace"].is_null())
    {
        object["metadata"]["namespace"] = cluster.namespace.as_str().into();
    }
    let mut defaults = Defaults::default();
    for kind in defaults::KINDS {
        let in_files = objects.iter().filter(|object| object["kind"] == kind.name).cloned();
        match cluster.list(kind, "", &[]).await {
            Ok(listed) => drop(defaults.0.insert(kind.name, listed.into_iter().chain(in_files).collect())),
            Err(error) => {
                world.notes.push(format!("The defaults from {} are left out: {error}", kind.plural))
            }
        }
    }
    let mut workloads = Vec::new();
    let mut unplaced = Vec::new();
    for mut object in objects {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let namespace = text(&object["metadata"]["namespace"]);
        let name = text(&object["metadata"]["name"]);
        if object["kind"] == "PersistentVolumeClaim" {
            defaults.fill_claim(&mut object);
            add_claim(&object, &namespace, &name, &mut world.state)?;
        }
        let workload = Workload::read(&object, &namespace, &defaults)
            .with_context(|| format!("{} {name:?}", text(&object["kind"])))?;
        if workload.is_none() && object["spec"]["template"].is_object() {
            let version = text(&object["apiVersion"]);
            let kind = text(&object["kind"]);
            world.notes.push(format!(
                "{kind} {name:?} is not counted: how {version} {kind} makes pods is not known."
            ));
        }
        unplaced.extend(workload.as_ref().filter(|workload| workload.has_unplaced_volumes).map(|_| name));
        workloads.extend(workload);
    }
    ensure!(!workloads.is_empty(), "the files hold no pod, and nothing that makes pods");
    if !unplaced.is_empty() {
        let names = unplaced.join(", ");
        world.notes.push(format!(
            "The volumes of {names} are made before a node is chosen, so where they will be is not counted."
        ));
    }
    Ok(workloads)
}

impl Fit {
    fn write_obstacle(&self, Obstacle { rejection, blockers }: &Obstacle, page: &mut Page) {
        rejection.iter().for_each(|rejection| page.say(2, Style::Yellow, rejection));
        blockers::write(blockers, self.limit, page);
    }

    fn write_moves(&self, page: &mut Page) {
        let (placed, left): (Vec<_>, Vec<_>) = self.moves.iter().partition(|it| it.to.is_some());
        let nodes = self.without_nodes.join(", ");
        let pods = page::count(self.moves.len(), "pod");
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
                &format!("and {} (--all lists them)", page::count(left.len() - self.limit, "more pod")),
            );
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
        for Count { workload, wanted, fit, room_for_more, replaces, nodes, next, .. } in &self.workloads {
            if !page.text.is_empty() {
                page.row(&[]);
            }
            let instead =
                if *replaces > 0 { format!(" in place of the {replaces} running") } else { String::new() };
            let more = if *room_for_more > 0 {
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
            if next.rejection.is_some() || !next.blockers.is_empty() {
                page.say(0, Style::Bold, "What stops the next");
                self.write_obstacle(next, page);
            }
        }
        page.notes(&self.notes);
    }
}
