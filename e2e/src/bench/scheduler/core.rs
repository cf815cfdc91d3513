//! The scheduler's core alone, on one thread, in a cluster as large as Kubernetes allows.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Object, Pod};
use podpath_scheduler_core::{Profile, State};
use serde_json::{Value, json};

use super::shape::{NODES, Shape, node};
use crate::bench::Row;
use crate::scheduling::merged;

const DEPLOYMENTS: usize = 5000;
/// Of each Deployment: so many are there before the clock starts, and so many more are timed.
const PLACED: usize = 30;
const TIMED: usize = 4;

pub(crate) fn decisions(runs: usize) -> Result<Vec<Row>> {
    let row = |shape| {
        let work = format!("Scheduler's core: {NODES} nodes that hold {} pods", DEPLOYMENTS * PLACED);
        let ours = (0..runs).map(|_| measure(shape)).collect::<Result<_>>()?;
        Ok(Row { ours, ..Row::new(&work, &format!("µs a decision, {shape}"), Some(100.0)) })
    };
    [Shape::Plain, Shape::Spread, Shape::AntiAffinity].into_iter().map(row).collect()
}

fn measure(shape: Shape) -> Result<f64> {
    let profile = Profile::default();
    let mut state = State::default();
    let mut uids = (1..).map(Uid::from_u128);
    let mut add = |kind, object: Value| -> Result<()> {
        state.apply(Object::from_manifest(&merged(
            object,
            json!({"kind": kind, "metadata": {"uid": uids.next()}}),
        ))?);
        Ok(())
    };
    (0..NODES).try_for_each(|index| add("Node", node(index)))?;
    let mut templates = Vec::new();
    for app in (0..DEPLOYMENTS).map(|app| format!("app-{app}")) {
        let selector = json!({"matchLabels": {"app": app}});
        add(
            "ReplicaSet",
            json!({"metadata": {"name": app, "namespace": "default"}, "spec": {"selector": selector}}),
        )?;
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true});
        let owned = json!({"metadata": {"namespace": "default", "ownerReferences": [owner]}});
        templates.push(serde_json::from_value::<Pod>(merged(shape.pod(&app, 0), owned))?);
    }
    let mut replica = |template: &Pod| {
        let mut pod = template.clone();
        pod.metadata.uid = uids.next().unwrap_or_default();
        Arc::new(pod)
    };
    for (app, template) in templates.iter().enumerate() {
        for index in 0..PLACED {
            state.place(
                replica(template),
                &format!("node-{}", (app * PLACED + index) % NODES).as_str().into(),
            );
        }
    }

    // One pod of each Deployment in turn, so that no decision is like the one before it.
    let start = Instant::now();
    for template in templates.iter().cycle().take(DEPLOYMENTS * TIMED) {
        let pod = replica(template);
        let placement = profile.decide(&pod, &mut state).map_err(|why| anyhow!("{why}"))?;
        ensure!(placement.ranking.nodes.len() >= 500, "fewer nodes were scored than stock would score");
        let node = state.host(placement.node).node.metadata.name.clone();
        state.place(pod, &node);
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / (DEPLOYMENTS * TIMED) as f64)
}
