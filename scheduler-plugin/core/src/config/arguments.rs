//! A profile's `pluginConfig`.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use podpath_objects::duration::parse_duration;
use podpath_objects::labels::Operator;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{DEVICE_TIMEOUT, read};
use crate::model::{NodeAffinity, NodeTerm, Resource, SpreadSpec};
use crate::plugins::{Arguments, Strategy};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PluginConfig {
    name: String,
    #[serde(default)]
    args: Map<String, Value>,
}

pub(super) fn read_all(configs: Vec<PluginConfig>) -> Result<Arguments> {
    let mut arguments = Arguments::default();
    let mut seen = Vec::new();
    for (index, PluginConfig { name, mut args }) in configs.into_iter().enumerate() {
        ensure!(!seen.contains(&name), "pluginConfig[{index}].name: {name} is listed twice");
        args.remove("apiVersion");
        let is_right_kind = args.remove("kind").is_none_or(|kind| kind == format!("{name}Args"));
        ensure!(is_right_kind, "pluginConfig[{index}].args.kind: expected {name}Args");
        set(&mut arguments, &name, args.into())
            .map_err(|error| anyhow!("pluginConfig[{index}].{error:#}"))?;
        seen.push(name);
    }
    Ok(arguments)
}

fn set(arguments: &mut Arguments, plugin: &str, args: Value) -> Result<()> {
    match plugin {
        "NodeResourcesFit" => read::<Fit>(args, "args")?.set(arguments)?,
        "NodeResourcesBalancedAllocation" => {
            let resources = weighted(read::<Balanced>(args, "args")?.resources, "args.resources", 1)?;
            arguments.balanced_resources = resources.into_iter().map(|(resource, _)| resource).collect();
        }
        "PodTopologySpread" => arguments.default_spread = read::<Spread>(args, "args")?.constraints()?,
        "NodeAffinity" => arguments.added_affinity = read::<Added>(args, "args")?.checked()?,
        "InterPodAffinity" => {
            let InterPod { hard_pod_affinity_weight: weight, ignore_preferred_terms_of_existing_pods } =
                read(args, "args")?;
            arguments.hard_pod_affinity_weight =
                within(weight.unwrap_or(1), 0..=100, "args.hardPodAffinityWeight")?;
            arguments.ignore_preferred_terms_of_existing_pods = ignore_preferred_terms_of_existing_pods;
        }
        "DefaultPreemption" => {
            let Preemption { min_candidate_nodes_percentage: share, min_candidate_nodes_absolute: least } =
                read(args, "args")?;
            let preemption = &mut arguments.preemption;
            preemption.min_candidate_percentage = share.unwrap_or(preemption.min_candidate_percentage);
            preemption.min_candidates = least.unwrap_or(preemption.min_candidates);
            ensure!(
                preemption.min_candidate_percentage <= 100,
                "args.minCandidateNodesPercentage: expected at most 100"
            );
        }
        "VolumeBinding" => {
            let seconds = read::<Volumes>(args, "args")?.bind_timeout_seconds;
            arguments.volume_timeout =
                seconds.map_or(arguments.volume_timeout, |seconds| Duration::from_secs(seconds.into()));
        }
        // Of these timeouts only one is of a wait that there is here. `kube-scheduler --write-config-to` lists some.
        "DynamicResources" | "Coscheduling" => {
            let timeout = read::<Timeouts>(args, "args")?.binding_timeout;
            if !timeout.is_empty() && parse_duration(&timeout).ok() != Some(DEVICE_TIMEOUT) {
                tracing::warn!(
                    timeout,
                    "bindingTimeout has no effect; a pod waits 10 minutes for its devices"
                );
            }
        }
        _ => bail!("name: the plugin {plugin:?} is not supported, or takes no arguments"),
    }
    Ok(())
}

fn within(value: i64, range: RangeInclusive<i64>, path: &str) -> Result<i64> {
    ensure!(range.contains(&value), "{path}: expected {} to {}", range.start(), range.end());
    Ok(value)
}

/// Declares arguments: every key may be left out, and no other may be given.
macro_rules! args {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        struct $name { $($field: $type),* }
    )*};
}

args! {
    Fit { ignored_resources: Vec<String>, ignored_resource_groups: Vec<String>, scoring_strategy: Option<Scoring> }
    Scoring { r#type: Option<String>, resources: Vec<Weighted>, requested_to_capacity_ratio: Ratio }
    Weighted { name: String, weight: i64 }
    Ratio { shape: Vec<Point> }
    Point { utilization: i64, score: i64 }
    Balanced { resources: Vec<Weighted> }
    Spread { default_constraints: Vec<SpreadSpec>, defaulting_type: Option<String> }
    Added { added_affinity: NodeAffinity }
    InterPod { hard_pod_affinity_weight: Option<i64>, ignore_preferred_terms_of_existing_pods: bool }
    Preemption { min_candidate_nodes_percentage: Option<usize>, min_candidate_nodes_absolute: Option<usize> }
    Volumes { bind_timeout_seconds: Option<u32>, shape: Vec<Point> }
    Timeouts { filter_timeout: String, permit_waiting_time_seconds: i64, pod_group_backoff_seconds: i64, binding_timeout: String, pod_group_reject_percentage: i64 }
}

fn weighted(resources: Vec<Weighted>, path: &str, heaviest: i64) -> Result<Vec<(Resource, i64)>> {
    if resources.is_empty() {
        return Ok(Arguments::default().scored_resources);
    }
    let mut scored = Vec::new();
    for (index, Weighted { name, weight }) in resources.into_iter().enumerate() {
        let weight = within(weight, 0..=heaviest, &format!("{path}[{index}].weight"))?.max(1);
        let is_native = matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage");
        if is_native || name.contains('/') || name.starts_with("hugepages-") {
            scored.push((name.as_str().into(), weight));
        } else {
            tracing::warn!(
                resource = name,
                "this resource is left out of the scores, as kube-scheduler leaves it"
            );
        }
    }
    Ok(scored)
}

impl Fit {
    fn set(self, arguments: &mut Arguments) -> Result<()> {
        arguments.ignored_resources = self.ignored_resources;
        arguments.ignored_resource_groups = self.ignored_resource_groups;
        let Some(Scoring { r#type, resources, requested_to_capacity_ratio }) = self.scoring_strategy else {
            return Ok(());
        };
        arguments.strategy = match r#type.as_deref() {
            Some("LeastAllocated") => Strategy::LeastAllocated,
            Some("MostAllocated") => Strategy::MostAllocated,
            Some("RequestedToCapacityRatio") => {
                Strategy::RequestedToCapacityRatio(requested_to_capacity_ratio.points()?)
            }
            _ => bail!(
                "args.scoringStrategy.type: expected LeastAllocated, MostAllocated or RequestedToCapacityRatio"
            ),
        };
        arguments.scored_resources = weighted(resources, "args.scoringStrategy.resources", 100)?;
        Ok(())
    }
}

impl Ratio {
    fn points(self) -> Result<Vec<(i64, i64)>> {
        const PATH: &str = "args.scoringStrategy.requestedToCapacityRatio.shape";
        ensure!(!self.shape.is_empty(), "{PATH}: expected at least one point");
        let mut points: Vec<(i64, i64)> = Vec::new();
        for (index, Point { utilization, score }) in self.shape.into_iter().enumerate() {
            let least = points.last().map_or(0, |last| last.0 + 1);
            let utilization = within(utilization, least..=100, &format!("{PATH}[{index}].utilization"))?;
            points.push((utilization, 10 * within(score, 0..=10, &format!("{PATH}[{index}].score"))?));
        }
        Ok(points)
    }
}

impl Spread {
    fn constraints(self) -> Result<Option<Vec<SpreadSpec>>> {
        match self.defaulting_type.as_deref() {
            None | Some("System") if self.default_constraints.is_empty() => return Ok(None),
            Some("List") => {}
            _ => bail!("args.defaultingType: expected List, or System with no defaultConstraints"),
        }
        for (index, constraint) in self.default_constraints.iter().enumerate() {
            let path = format!("args.defaultConstraints[{index}]");
            let is_policy =
                |policy: Option<&str>| policy.is_none_or(|policy| ["Honor", "Ignore"].contains(&policy));
            ensure!(constraint.max_skew > 0, "{path}.maxSkew: expected at least 1");
            ensure!(!constraint.topology_key.is_empty(), "{path}.topologyKey: expected a label");
            let is_known = constraint.is_hard() || &*constraint.when_unsatisfiable == "ScheduleAnyway";
            ensure!(is_known, "{path}.whenUnsatisfiable: expected DoNotSchedule or ScheduleAnyway");
            ensure!(
                constraint.label_selector.is_none(),
                "{path}.labelSelector: it is worked out for each pod, and cannot be set"
            );
            ensure!(
                is_policy(constraint.node_affinity_policy.as_deref()),
                "{path}.nodeAffinityPolicy: expected Honor or Ignore"
            );
            ensure!(
                is_policy(constraint.node_taints_policy.as_deref()),
                "{path}.nodeTaintsPolicy: expected Honor or Ignore"
            );
        }
        Ok(Some(self.default_constraints))
    }
}

impl Added {
    fn checked(self) -> Result<NodeAffinity> {
        let NodeAffinity { required, preferred } = &self.added_affinity;
        for (index, term) in required.iter().flat_map(|terms| &terms.node_selector_terms).enumerate() {
            check_term(
                term,
                &format!("requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[{index}]"),
            )?;
        }
        for (index, term) in preferred.iter().enumerate() {
            let path = format!("preferredDuringSchedulingIgnoredDuringExecution[{index}]");
            within(term.weight.into(), 0..=100, &format!("args.addedAffinity.{path}.weight"))?;
            check_term(&term.preference, &format!("{path}.preference"))?;
        }
        Ok(self.added_affinity)
    }
}

fn check_term(term: &NodeTerm, path: &str) -> Result<()> {
    for (index, rule) in term.match_expressions.iter().enumerate() {
        let suits = match rule.operator {
            Operator::In | Operator::NotIn => !rule.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => rule.values.is_empty(),
            Operator::Gt | Operator::Lt => {
                matches!(rule.values.as_slice(), [bound] if bound.parse::<i64>().is_ok())
            }
        };
        ensure!(
            suits,
            "args.addedAffinity.{path}.matchExpressions[{index}].values: they do not suit {:?}",
            rule.operator
        );
    }
    Ok(())
}
