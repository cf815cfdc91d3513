use anyhow::ensure;
use podpath_e2e::cluster::{self, Spec, Stage, metric};
use podpath_e2e::cri_lab::SHIM_CONFIG;
use podpath_e2e::host::write_private;
use podpath_e2e::wait::eventually;

#[test]
fn kubelets_relist_is_held_for_a_starting_pod_and_the_trace_says_so() {
    let spec = Spec { nodes: 1, ours: [Stage::Shim].into(), spans: true, ..Spec::default() };
    cluster::test(spec, async |cluster| {
        let node = &cluster.nodes()[0];
        let holds = || {
            let metrics = node.http_get(Stage::Shim.admin_port(), "/metrics")?;
            anyhow::Ok(metric(&metrics, "podpath_cri_relist_hold_seconds_count", &[]))
        };
        cluster.serve_spans().await?;
        assert_eq!(holds()?, 0.0, "it is off by default");

        write_private(&node.path(SHIM_CONFIG), "start: {promptRelist: true}")?;
        cluster.start_stage_with(Stage::Shim, &["--config", SHIM_CONFIG]).await?;
        // Only a pod that is starting when a relist comes has one held, so pods are made until one was.
        let mut number = 0;
        eventually("a pod's trace tells of the saving", async || {
            number += 1;
            tokio::time::sleep(std::time::Duration::from_millis(number * 370 % 1000)).await;
            cluster
                .kubectl_line(&format!("run p{number} --image=nginx --image-pull-policy=IfNotPresent"))
                .await?;
            cluster.kubectl_line(&format!("wait pod/p{number} --for=condition=Ready --timeout=60s")).await?;
            let trace =
                String::from_utf8(cluster.plugin(&format!("trace pod/p{number}"))?.output().await?.stdout)?;
            ensure!(trace.contains("The prompt relist saved 1 pod about"), "{trace}");
            Ok(())
        })
        .await?;
        assert!(holds()? >= 1.0);
        Ok(())
    });
}
