//! Taking over from stock, and handing back.

use std::time::Duration;

use anyhow::Result;
use podpath_e2e::cluster::{self, Cluster, ONLY_STOCK_CONTROLLERS, Spec, Stage};
use podpath_e2e::proxy::Fault;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::controllers::mirror::{Fields, Mirror, View};
use crate::controllers::space::{Space, rolling};

const STOCK: &str = "kube-controller-manager";
const TWINS_OFF: [&str; 1] = ["--controllers=endpointslice-controller"];

/// Frees the Lease in between, as its running out would.
async fn restart_stock(cluster: &Cluster, flags: &[&str]) -> Result<()> {
    cluster.sandbox().kill(STOCK)?;
    cluster
        .kubectl(&["-n", "kube-system", "patch", "lease", STOCK, "-p", r#"{"spec":{"holderIdentity":""}}"#])
        .await?;
    cluster.start_controller_manager(&[flags, &["--leader-elect-retry-period=500ms"]].concat())
}

async fn start_ours(cluster: &Cluster, silence: &str) -> Result<()> {
    cluster
        .start_stage_with(Stage::Controllers, &["--stock-check=true", "--leader-elect=false", silence])
        .await
}

#[test]
fn ours_stands_by_for_stock_and_changing_hands_restarts_nothing() {
    cluster::test(Spec::default(), async |cluster| {
        let mirror = Mirror::start(cluster);
        let resting = Space::new(cluster, &mirror, "resting").await?;
        let rolling_out = Space::new(cluster, &mirror, "rolling").await?;
        cluster.start_controller_manager(&ONLY_STOCK_CONTROLLERS)?;
        let limits = json!({"limits": {"memory": "1Gi"}});
        let container = json!({"name": "web", "image": "v1", "resources": limits});
        resting.deploy("v1", 2, json!({"template": {"spec": {"containers": [container]}}})).await?;
        rolling_out.deploy("v1", 4, rolling(1, 1)).await?;
        tokio::try_join!(resting.complete(), rolling_out.complete())?;
        let at_rest = resting.look(|view| (view.deployment().clone(), view.set("v1").clone()));
        rolling_out.take_moments();
        let stall = async |old, new| {
            rolling_out.set_image(new).await?;
            let sizes = |view: &View| [old, new].map(|image| view.set(image).number("/spec/replicas"));
            rolling_out
                .until("it waits for new pods", |view| view.is_consistent() && sizes(view) == [3, 2])
                .await
        };
        stall("v1", "v2").await?;

        start_ours(cluster, "--stock-check-silence=5s").await?;
        cluster.until_controllers_are("stock_runs").await?;
        let advice = "append ,-deployment-controller to its --controllers flag, and keep what is there";
        Space::new(cluster, &mirror, "kube-system").await?.event("StandingBy", advice).await?;
        assert!(cluster.sandbox().log(Stage::Controllers.program())?.contains(advice));

        restart_stock(cluster, &TWINS_OFF).await?;
        cluster.until_controllers_are("active").await?;
        rolling_out.complete().await?;
        stall("v2", "v3").await?;

        // The verdict on this holder of the Lease outlives our process.
        start_ours(cluster, "--stock-check-silence=1h").await?;
        cluster.until_controllers_are("active").await?;

        restart_stock(cluster, &ONLY_STOCK_CONTROLLERS).await?;
        cluster.until_controllers_are("stock_runs").await?;
        rolling_out.complete().await?;
        let writes = || {
            let metrics = cluster.control().http_get(Stage::Controllers.admin_port(), "/metrics")?;
            anyhow::Ok(cluster::metric(&metrics, "podpath_controllers_syncs_total", &[]))
        };
        assert_eq!(writes()?, 0.0);
        assert_eq!((rolling_out.made(), resting.made()), ((3, 12), (1, 2)));
        resting.look(|view| assert_eq!((view.deployment(), view.set("v1")), (&at_rest.0, &at_rest.1)));
        rolling_out.kept_within(3, 5)
    });
}

#[test]
fn silence_counts_without_a_lease_but_not_with_a_stale_one() {
    cluster::test(Spec::default(), async |cluster| {
        let mirror = Mirror::start(cluster);
        let space = Space::new(cluster, &mirror, "default").await?;
        let kubeconfig = cluster.kubeconfig_for(Stage::Controllers.program())?;
        let command =
            [podpath_e2e::host::binary(Stage::Controllers.program())?, "--kubeconfig".into(), kubeconfig];
        cluster.sandbox().start(cluster.control(), Stage::Controllers.program(), &command)?;
        space.deploy("v1", 1, json!({})).await?;
        space.complete().await?;

        start_ours(cluster, "--stock-check-silence=1s").await?;
        cluster.until_controllers_are("active").await?;
        // A twin without leader election shows only by its answer.
        cluster
            .start_controller_manager(&[&ONLY_STOCK_CONTROLLERS[..], &["--leader-elect=false"]].concat())?;
        cluster.until_controllers_are("stock_runs").await?;
        cluster.sandbox().kill(STOCK)?;
        cluster.until_controllers_are("active").await?;

        let lease = json!({"metadata": {"name": STOCK}, "spec": {"holderIdentity": "crashed"}});
        cluster.create(Kind::LEASE, "kube-system", &lease).await?;
        cluster.until_controllers_are("probing").await?;
        space.edit(json!({"replicas": 2})).await?;
        cluster.until_controllers_are("stock_lease_stale").await?;
        assert_eq!(space.made(), (1, 1));
        restart_stock(cluster, &TWINS_OFF).await?;
        space.complete().await?;

        // A stock that renews its Lease, and is as slow to list its pods as on a large cluster.
        let slow = cluster.proxy(|request| match request.uri.path() {
            "/api/v1/pods" => Fault::Delay(Duration::from_secs(8)),
            _ => Fault::None,
        })?;
        let all = "--controllers=deployment-controller,replicaset-controller,endpointslice-controller";
        let through_proxy = cluster.kubeconfig_flag(&slow)?;
        restart_stock(cluster, &[all, &through_proxy, "--use-service-account-credentials=false"]).await?;
        cluster.until_controllers_are("probing").await?;
        let writes = || cluster.metric_of(Stage::Controllers, "podpath_controllers_syncs_total", &[]);
        let before = writes()?;
        space.edit(json!({"replicas": 3})).await?;
        cluster.until_controllers_are("stock_runs").await?;
        assert_eq!(writes()?, before);
        Ok(())
    });
}
