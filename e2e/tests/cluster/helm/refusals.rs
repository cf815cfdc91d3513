//! Each kind of refusal, and the way on from it.

use anyhow::ensure;
use podpath_e2e::cluster::chart::template;
use podpath_e2e::cluster::{self};
use podpath_e2e::wait::eventually;

use super::{BAD_POLICY, Helm, SMALL, spec, upgrade};

const STAGES: &str = "--set=controllers.enabled=true,cni.enabled=true";
const GOOD_POLICY: &str =
    "--set-file=webhook.policies.a\\.yaml=../../admission-webhook/policies/bounded-empty-dirs.yaml";
const NEEDY: &str = "---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: default}, spec: {schedule: '0 0 1 1 *',
 jobTemplate: {spec: {template: {spec: {schedulerName: rust-scheduler, restartPolicy: Never, containers: [{name: a, image: a}]}}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: guard, namespace: default}, spec: {podSelector: {}}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: stuck, namespace: shop}, spec: {selector: {matchLabels: {app: stuck}},
 template: {metadata: {labels: {app: stuck}}, spec: {nodeSelector: {nowhere: at-all}, containers: [{name: a, image: a}]}}}}";

#[test]
fn a_refusal_names_every_obstacle_and_leaves_a_release_that_helm_can_go_on_with() {
    cluster::test(spec(1), async |cluster| {
        let helm = Helm::start(cluster, "helm").await?;
        let until_stuck_pod_names = async |scheduler: &str| {
            eventually("the pending pod names that scheduler", async || {
                let line = "get pods -n shop -l app=stuck -o jsonpath={.items[*].spec.schedulerName}";
                ensure!(cluster.kubectl_line(line).await? == scheduler);
                Ok(())
            })
            .await
        };
        helm.succeed(&upgrade(&["--set=shadow.enabled=true"])).await?;
        helm.succeed(&upgrade(&[STAGES])).await?;
        helm.set_stock_controllers(false).await?;
        assert_eq!(helm.until_a_new_pod_is_served().await?, "rust-scheduler");
        cluster.apply(NEEDY).await?;
        until_stuck_pod_names("rust-scheduler").await?;
        let stock_network = cluster.nodes()[0].path("/etc/cni/net.d/10-stock.conflist");
        std::fs::rename(&stock_network, stock_network.with_extension("bak"))?;

        let all = [
            "CronJob default/nightly",
            "NetworkPolicies",
            "no other pod network on node1",
            "no Deployment controller",
        ];
        let history = helm.history().await?;
        helm.refused(&["rollback", "podpath", "1"], &all).await?;
        helm.refused(&upgrade(&[STAGES, BAD_POLICY]), &["typo.yaml", "1 obstacle"]).await?;
        assert_eq!(helm.history().await?, history);
        let refusal = helm.refused(&["uninstall", "podpath"], &all).await?;
        assert!(!refusal.contains("stuck"), "{refusal}");
        helm.until_objects_are(Some(&[STAGES])).await?;
        helm.follow_advice(&refusal, "helm rollback").await?;

        // The routed pod is made again for the default scheduler.
        helm.follow_advice(&refusal, "kubectl annotate").await?;
        let fewer = [STAGES, "--set=scheduler.enabled=false,cni.networkPolicy=false", GOOD_POLICY];
        helm.succeed(&upgrade(&fewer)).await?;
        until_stuck_pod_names("default-scheduler").await?;
        cluster.kubectl_line("delete cronjob nightly").await?;

        // Helm does not count what an upgrade made that then timed out.
        let never_ready =
            "--set=scheduler.enabled=true,scheduler.replicas=3,scheduler.nodeSelector.nowhere=at-all";
        let timing_out = [upgrade(&fewer), vec![never_ready, "--no-hooks", "--timeout=1s"]].concat();
        assert!(!helm.run(&timing_out).await?.0);
        cluster
            .kubectl_line("get -n podpath-system statefulset/rust-scheduler service/rust-scheduler-2")
            .await?;
        helm.succeed(&upgrade(&fewer)).await?;
        helm.until_objects_are(Some(&fewer)).await?;

        std::fs::rename(stock_network.with_extension("bak"), &stock_network)?;
        helm.set_stock_controllers(true).await?;
        helm.succeed(&["uninstall", "podpath", "--wait"]).await?;
        helm.until_objects_are(None).await?;
        assert_eq!(helm.nodes_with_our_network(), 0);
        assert_eq!(cluster.kubectl_line("get nodes -l podpath.dev/cni -o name").await?, "");
        assert_eq!(helm.until_a_new_pod_is_served().await?, "default-scheduler");

        // Argo CD applies the rendered objects, and runs the pre-delete hooks when only the Application is deleted.
        let rendered = podpath_manifests::objects(template(cluster.tools(), "helm", &[SMALL])?.as_bytes())?;
        for hook in [None, Some("pre-delete")] {
            let chosen = rendered
                .iter()
                .filter(|object| object["metadata"]["annotations"]["helm.sh/hook"].as_str() == hook);
            cluster.apply(&chosen.map(ToString::to_string).collect::<String>()).await?;
        }
        cluster
            .kubectl_line("wait -n podpath-system jobs --all --for=condition=Complete --timeout=120s")
            .await?;
        cluster
            .kubectl_line("get validatingwebhookconfiguration,mutatingwebhookconfiguration podpath")
            .await?;
        Ok(())
    });
}
