//! `make bench`: ours beside stock, in one run on one machine.

mod bill;
mod cni;
mod commands;
mod controllers;
mod moves;
mod policy;
mod rebalance;
mod report;
mod rollout;
mod scale;
mod scheduler;
mod shim;
mod side;
mod start;
mod usage;
mod webhook;
mod why;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;

use self::bill::{Bill, Meter};
use self::report::manual;
pub(crate) use self::report::{Row, median};
use self::scheduler::Shape;
use self::side::{NO_LEASE, Side};
pub use self::usage::Usage;
use crate::cluster::chart::checkout;

/// Measures one part, alternating between ours and stock the given number of times.
type Part = fn(usize) -> LocalBoxFuture<'static, Result<Vec<Row>>>;

#[rustfmt::skip]
const PARTS: &[(&str, Part)] = &[
    ("cni", |runs| Box::pin(async move { cni::run(runs) })),
    ("commands", |runs| Box::pin(commands::run(runs))),
    ("controllers-growth", |runs| Box::pin(controllers::growth(runs))),
    ("controllers-rollout", |runs| Box::pin(rollout::run(runs))),
    ("controllers-stock", |runs| Box::pin(controllers::beside_stock(runs))),
    ("devices", |runs| Box::pin(scheduler::devices::run(runs))),
    ("moves", |runs| Box::pin(moves::run(runs))),
    ("policy", |runs| Box::pin(policy::run(runs))),
    ("policy-joins", |runs| Box::pin(policy::joins::run(runs))),
    ("policy-wiring", |runs| Box::pin(policy::wiring::run(runs))),
    ("queue-long", |runs| Box::pin(scheduler::queue::run(runs))),
    ("queue-stream", |runs| Box::pin(scheduler::mixed_jobs::run(runs))),
    ("rebalance", |runs| Box::pin(rebalance::carried_out(runs))),
    ("rebalance-scale", |runs| Box::pin(rebalance::at_scale(runs))),
    ("scale-large", |runs| Box::pin(scale::run(runs))),
    ("scale-mixed", |runs| Box::pin(scale::mixed::run(runs))),
    ("scale-watching", |runs| Box::pin(scale::watching::run(runs))),
    ("scheduler-anti-affinity", |runs| Box::pin(scheduler::beside_stock(Shape::AntiAffinity, runs))),
    ("scheduler-beside", |runs| Box::pin(scheduler::beside::run(runs))),
    ("scheduler-core", |runs| Box::pin(async move { scheduler::core::decisions(runs) })),
    ("scheduler-gang", |runs| Box::pin(scheduler::contention::gang(runs))),
    ("scheduler-heavy", |runs| Box::pin(scheduler::heavy::run(runs))),
    ("scheduler-hopeless", |runs| Box::pin(scheduler::contention::hopeless(runs))),
    ("scheduler-plain", |runs| Box::pin(scheduler::beside_stock(Shape::Plain, runs))),
    ("scheduler-preemption", |runs| Box::pin(scheduler::contention::preemption(runs))),
    ("scheduler-spread", |runs| Box::pin(scheduler::beside_stock(Shape::Spread, runs))),
    ("shim", |runs| Box::pin(shim::run(runs))),
    ("start-burst", |runs| Box::pin(start::burst(runs))),
    ("start-first", |runs| Box::pin(start::first_pod(runs))),
    ("start-memory", |runs| Box::pin(scale::beside::run(runs))),
    ("start-one", |runs| Box::pin(start::one_pod(runs))),
    ("start-ready-pods", |runs| Box::pin(start::readiness::single_pods(runs))),
    ("start-ready-rollout", |runs| Box::pin(start::readiness::rollout(runs))),
    ("start-ready-with-pulls", |runs| Box::pin(start::readiness::rollout_with_pulls(runs))),
    ("start-rollout", |runs| Box::pin(start::rollout(runs))),
    ("webhook", |runs| Box::pin(webhook::run(runs))),
    ("webhook-check", |runs| Box::pin(async move { webhook::check::run(runs) })),
    ("webhook-stock", |runs| Box::pin(webhook::in_apiserver::run(runs))),
    ("why", |runs| Box::pin(why::run(runs))),
];

/// Runs the parts whose names start with `prefix`, and prints their table. With enough runs it updates the manual too.
pub async fn run(prefix: &str, runs: usize) -> Result<()> {
    ensure!(!cfg!(debug_assertions), "benchmarks need a release build; run `make bench`");
    let chosen: Vec<_> = PARTS.iter().filter(|(name, _)| name.starts_with(prefix)).collect();
    let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
    ensure!(!chosen.is_empty(), "no benchmark starts with {prefix:?}; there are: {}", names.join(", "));
    let mut rows = Vec::new();
    for (name, part) in chosen {
        eprintln!("Measuring {name}");
        let measured = part(runs).await?;
        if runs >= manual::LEAST_RUNS {
            manual::update(&checkout().join("docs/contributing"), name, &measured)?;
        }
        rows.extend(measured);
    }
    print!("{}", report::table(&rows));
    Ok(())
}
