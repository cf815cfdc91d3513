//! A profile's `plugins`: which are on, in what order, and with what weights.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::Settings;

const POINTS: [&str; 17] = [
    "multiPoint",
    "preEnqueue",
    "queueSort",
    "preFilter",
    "filter",
    "postFilter",
    "preScore",
    "score",
    "reserve",
    "permit",
    "preBind",
    "bind",
    "postBind",
    "placementGenerate",
    "placementFeasible",
    "placementScore",
    "podGroupPostFilter",
];
/// What the scheduler itself does, by kube-scheduler's name for it and the point at which it is needed.
const BUILT_IN: [(&str, &str); 3] =
    [("SchedulingGates", "preEnqueue"), ("PrioritySort", "queueSort"), ("DefaultBinder", "bind")];
const PREEMPTION: &str = "DefaultPreemption";
/// Gangs are always on. Files that were written for scheduler-plugins name this, and sort the queue by it.
const GANGS: &str = "Coscheduling";
/// Stock's own defaults may list these. Naming them changes nothing: gangs are always on, and a pod whose
/// resize is deferred is bound already.
const IDLE: [&str; 4] =
    ["GangScheduling", "TopologyPlacementGenerator", "PodGroupPodsCount", "DeferredPodScheduling"];

#[derive(Default, Deserialize)]
pub(super) struct Points(BTreeMap<String, Set>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Set {
    enabled: Vec<Entry>,
    disabled: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: String,
    #[serde(default)]
    weight: u32,
}

type Weighted = Vec<(&'static str, i64)>;

impl Points {
    pub(super) fn apply(&self, defaults: Settings) -> Result<Settings> {
        let weight =
            |name| defaults.scores.iter().find(|(scorer, _)| *scorer == name).map(|(_, weight)| *weight);
        let scorers =
            defaults.scores.iter().map(|(name, _)| *name).filter(|name| !defaults.filters.contains(name));
        let all = defaults
            .filters
            .iter()
            .copied()
            .chain(scorers)
            .chain(BUILT_IN.map(|(name, _)| name))
            .chain([PREEMPTION]);
        let all: Weighted = all.map(|name| (name, weight(name).unwrap_or(1))).collect();
        let known: Vec<_> = all.iter().map(|(name, _)| *name).chain([GANGS]).chain(IDLE).collect();
        let serves = |point: &str, name: &'static str| match point {
            "filter" => defaults.filters.contains(&name),
            "score" => weight(name).is_some(),
            _ => true,
        };
        for (point, set) in &self.0 {
            ensure!(
                POINTS.contains(&point.as_str()),
                "plugins.{point}: unknown field, expected one of {}",
                POINTS.join(", ")
            );
            for (index, Entry { name, .. }) in set.enabled.iter().enumerate() {
                let path = format!("plugins.{point}.enabled[{index}].name");
                let found = known.iter().find(|known| *known == name);
                let found = found.with_context(|| {
                    format!("{path}: the plugin {name:?} is not supported; there are {}", known.join(", "))
                })?;
                // VolumeBinding has a score in stock, which in 1.34 skips every pod.
                ensure!(
                    serves(point, found) || name == "VolumeBinding" || IDLE.contains(found),
                    "{path}: {name} is no {point} plugin"
                );
                ensure!(
                    set.enabled[..index].iter().all(|earlier| earlier.name != *name),
                    "{path}: {name} is listed twice"
                );
            }
            // Older files turn off plugins that are gone, and stock takes any name here.
            for Entry { name, .. } in &set.disabled {
                if name != "*" && !known.contains(&name.as_str()) {
                    tracing::warn!(point, plugin = name, "there is no such plugin to turn off");
                }
            }
        }

        let everywhere = self.merge("multiPoint", all, &known);
        let at = |point| -> Weighted {
            self.merge(point, everywhere.clone(), &known)
                .into_iter()
                .filter(|(name, _)| serves(point, name))
                .collect()
        };
        let is_on = |point, name| at(point).iter().any(|(on, _)| *on == name);
        let volumes = ["reserve", "preBind"].map(|point| ("VolumeBinding", point));
        for (name, point) in
            BUILT_IN.into_iter().chain(volumes.into_iter().filter(|_| is_on("filter", "VolumeBinding")))
        {
            // With no gates plugin the apiserver would still refuse to bind a gated pod, so nothing changes.
            if !(is_on(point, name) || point == "preEnqueue" || (point == "queueSort" && is_on(point, GANGS)))
            {
                bail!("plugins.{point}: {name} cannot be turned off");
            }
        }
        let filters = at("filter").into_iter().map(|(name, _)| name).collect();
        let scores = at("score");
        let preempts = is_on("postFilter", PREEMPTION);
        Ok(Settings { filters, scores, preempts, ..defaults })
    }

    /// `inherited`, less what `point` disables, with what it enables.
    fn merge(&self, point: &str, mut inherited: Weighted, known: &[&'static str]) -> Weighted {
        let Some(set) = self.0.get(point) else { return inherited };
        inherited.retain(|(name, _)| !set.disabled.iter().any(|off| off.name == *name || off.name == "*"));
        let mut first = Vec::new();
        for entry in &set.enabled {
            let Some(&name) = known.iter().find(|known| **known == entry.name) else { continue };
            // Stock 1.34 has no score by this name, and so lists it without the weight that it has since.
            let unset = if name == "DynamicResources" { 2 } else { 1 };
            let plugin = (name, if entry.weight == 0 { unset } else { entry.weight.into() });
            // A plugin that is named again keeps its place in multiPoint, and elsewhere moves to the front.
            match inherited.iter().position(|(other, _)| *other == name) {
                Some(position) if point == "multiPoint" => inherited[position] = plugin,
                Some(position) => first.push((inherited.remove(position).0, plugin.1)),
                None => inherited.push(plugin),
            }
        }
        [first, inherited].concat()
    }
}
