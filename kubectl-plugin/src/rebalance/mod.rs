//! `rebalance`: plans that mend drift, or free nodes. It only reads, and prints the commands.

mod report;
mod script;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use podpath_client::api::Request;
use podpath_objects::names::{MOVE_LEASE, SCHEDULER};
use podpath_objects::object::Kind;
use podpath_objects::text::{count, one_line, some_of};
use podpath_scheduler_core::Settings;
use podpath_scheduler_core::config::Config;
use podpath_what_if::rebalance::{Facts, drift, free};
use podpath_what_if::{ClusterCopy, Profiles};

use self::report::{Goal, Kept, Plan};
use crate::cluster::Cluster;
use crate::doctor::is_led;
use crate::output::{Format, Report, Verdict, print};
use crate::placement::PlacementArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Say which nodes can go, and move their pods
    #[arg(long)]
    free_nodes: bool,

    /// How much of each resource stays free on the other nodes
    #[arg(long, value_name = "PERCENT", default_value = "10", requires = "free_nodes", value_parser = percent)]
    headroom: u8,

    /// Print only the plan's commands, as a shell script
    #[arg(long)]
    script: bool,

    #[command(flatten)]
    placement: PlacementArgs,
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|percent| *percent < 100).ok_or("it must be a whole number from 0 to 99")
}

pub(crate) async fn run(args: &Args, cluster: &Cluster, output: Format) -> Result<Verdict> {
    ensure!(!args.script || output == Format::Text, "--script cannot be combined with -o");
    let plan = plan(args, cluster).await?;
    if !args.script {
        return output.print(&plan, cluster);
    }
    let warn = |what: &String| eprintln!("Not judged: {}", one_line(what));
    plan.not_judged.iter().for_each(warn);
    print(&script::whole(&plan.commands))?;
    Ok(plan.verdict())
}

async fn plan(args: &Args, cluster: &Cluster) -> Result<Plan> {
    let mut notes = Vec::new();
    let mut profiles = args.placement.profiles()?;
    if profiles.0.is_empty() {
        profiles = installed_profiles(cluster).await.unwrap_or_else(|error| {
            notes.push(format!("{SCHEDULER} is taken to have the default profile: {error:#}"));
            Profiles::default()
        });
    }
    let mut facts = Facts::default();
    let mut copy =
        ClusterCopy::load(&cluster.client, profiles, &mut |kind, json| facts.note(kind, json)).await?;
    copy.unreadable = copy.unreadable.max(facts.unreadable);
    let pods: Vec<_> = copy.state.placed_pods().map(|(pod, _)| &**pod).collect();
    let mut not_judged = copy.unseen(&pods, true);
    // Unlike a count, a plan depends on scores, and on each pod's controller.
    let blind = [Kind::SERVICE, Kind::REPLICA_SET, Kind::STATEFUL_SET, Kind::REPLICATION_CONTROLLER];
    let blind = blind.iter().filter(|kind| copy.refused.contains(kind));
    not_judged
        .extend(blind.map(|kind| format!("{}, which cannot be listed across the cluster", kind.plural)));
    if let Err(error) = facts.list_deployments(&cluster.client).await {
        not_judged.push(format!("which pods can start before the old ones go: {error}"));
    }
    if let Err(error) = facts.list_endpoints(&cluster.client).await {
        not_judged.push(format!("which Services would have a gap: {error}"));
    }
    match is_led(cluster, MOVE_LEASE).await {
        Ok(is_led) => facts.moves_are_on = is_led,
        Err(error) => notes.push(format!("podpath's moves are taken to be off: {error}")),
    }
    if facts.pending > 0 {
        notes.push(format!("The plan keeps no room for {} with no node yet.", count(facts.pending, "pod")));
    }

    let limit = args.placement.limit();
    let (goal, nodes, moves) = if args.free_nodes {
        let free::Plan { nodes, moves, kept, .. } = free::plan(args.headroom, &facts, &mut copy);
        let mut open = BTreeMap::<_, (String, Vec<_>)>::new();
        for (node, cause) in kept.iter().filter(|(_, cause)| !cause.is_judged()) {
            open.entry(cause.name()).or_insert_with(|| (cause.to_string(), Vec::new())).1.push(node);
        }
        not_judged.extend(
            open.values().map(|(why, nodes)| format!("whether {} can go: {why}", some_of(nodes, limit))),
        );
        let kept = kept.into_iter().map(|(node, cause)| Kept {
            node,
            cause: cause.name(),
            detail: cause.to_string(),
        });
        (Goal::FreeNodes { headroom: args.headroom, kept: kept.collect() }, nodes, moves)
    } else {
        let mut plan = drift::plan(&facts, &mut copy);
        not_judged.append(&mut plan.not_judged);
        (Goal::Mend { drifts: plan.drifts }, Vec::new(), plan.moves)
    };
    notes.append(&mut copy.notes);
    let commands = script::commands(&nodes, &moves, &cluster.kubectl_flags)?;
    Ok(Plan { not_judged, nodes, moves, goal, commands, notes, limit })
}

/// Those of the chart's scheduler, if it is installed, and kube-scheduler's default one.
async fn installed_profiles(cluster: &Cluster) -> Result<Profiles> {
    let path = Kind::CONFIG_MAP.path(&cluster.podpath_namespace, SCHEDULER);
    let stored = match cluster.client.fetch::<ConfigMap>(&Request::get(path)).await {
        Err(error) if error.is_not_found() => return Ok(Profiles::default()),
        outcome => outcome?.data.unwrap_or_default(),
    };
    let mut profiles =
        Config::parse(stored.get("config.yaml").context("its ConfigMap has no config.yaml")?)?.profiles;
    profiles.push(Settings { name: "default-scheduler".into(), ..Settings::default() });
    Ok(Profiles(profiles))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headroom_is_a_percentage_below_a_hundred() {
        let read = ["0", "15", "15%", "99", "100", "-1", "0.1", "%", "5%%"].map(|text| percent(text).ok());
        assert_eq!(read, [Some(0), Some(15), Some(15), Some(99), None, None, None, None, None]);
    }
}
