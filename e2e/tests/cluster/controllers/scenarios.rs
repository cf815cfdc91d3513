//! Running scenarios, each in a namespace of its own.
//!
//! Those of one test share its cluster. `PODPATH_SCENARIO=NAME` runs that one alone.

use std::panic::AssertUnwindSafe;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use podpath_e2e::cluster::{self, Spec};

use crate::controllers::mirror::Mirror;
use crate::controllers::space::Space;

/// Runs the scenarios side by side, each in a namespace named after it.
macro_rules! scenarios {
    ($cluster:expr, $($scenario:ident),+ $(,)?) => {{
        let mirror = crate::controllers::mirror::Mirror::start($cluster);
        crate::controllers::scenarios::run_all(vec![$((stringify!($scenario), Box::pin(async {
            let name = stringify!($scenario).replace('_', "-");
            $scenario(&crate::controllers::space::Space::new($cluster, &mirror, &name).await?).await
        }))),+]).await
    }};
}
pub(crate) use scenarios;

type Scenario<'a> = (&'static str, LocalBoxFuture<'a, Result<()>>);

pub(crate) async fn run_all(scenarios: Vec<Scenario<'_>>) -> Result<()> {
    run(scenarios, std::env::var("PODPATH_SCENARIO").ok().as_deref()).await
}

/// Runs each to its end, and names all that failed.
async fn run(mut scenarios: Vec<Scenario<'_>>, only: Option<&str>) -> Result<()> {
    if let Some(only) = only {
        let names: Vec<_> = scenarios.iter().map(|(name, _)| *name).collect();
        ensure!(names.contains(&only), "this test has no scenario {only}, but only {}", names.join(", "));
        scenarios.retain(|(name, _)| *name == only);
    }
    let failure = async |(name, scenario): Scenario| match AssertUnwindSafe(scenario).catch_unwind().await {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(format!("{name}: {error:#}")),
        Err(_) => Some(format!("{name}: panicked, as printed above")),
    };
    let failures: Vec<_> = join_all(scenarios.into_iter().map(failure)).await.into_iter().flatten().collect();
    ensure!(failures.is_empty(), "{}\nPODPATH_SCENARIO=NAME runs one alone.", failures.join("\n"));
    Ok(())
}

/// Runs a scenario that needs a cluster to itself.
#[track_caller]
pub(crate) fn alone(spec: Spec, scenario: impl AsyncFnOnce(&Space<'_>) -> Result<()>) {
    cluster::test(spec, async |cluster| {
        let mirror = Mirror::start(cluster);
        scenario(&Space::new(cluster, &mirror, "alone").await?).await
    });
}

#[test]
fn one_failure_hides_no_other_and_each_scenario_runs_alone() {
    let outcome = |only| {
        let scenarios: Vec<Scenario> = vec![
            ("panics", async { panic!("on purpose") }.boxed_local()),
            ("passes", async { Ok(()) }.boxed_local()),
            ("fails", async { anyhow::bail!("on purpose") }.boxed_local()),
        ];
        run(scenarios, only).now_or_never().unwrap().map_err(|error| error.to_string())
    };
    assert!(
        outcome(None).unwrap_err().starts_with("panics: panicked, as printed above\nfails: on purpose\n")
    );
    assert_eq!(outcome(Some("passes")), Ok(()));
    assert!(outcome(Some("mistyped")).unwrap_err().contains("no scenario mistyped"));
}
