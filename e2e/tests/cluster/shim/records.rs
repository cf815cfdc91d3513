//! Spans, the audit log, and the config that steers them.

use anyhow::ensure;
use podpath_e2e::cluster::{self, SHIM_SOCKET, Stage};
use podpath_e2e::cri_lab::{
    self, AUDIT_LOG, Cri, Proto, SHIM, SHIM_CONFIG, container_config, image_request, sandbox_config, sleeper,
};
use podpath_e2e::host::write_private;
use podpath_e2e::registry::LOGIN;
use podpath_e2e::wait::eventually;
use podpath_objects::span::Step;
use serde_json::json;

use crate::shim::{SPANS, audit_line, node, node_file, shim_metric, span};

#[test]
fn a_pods_calls_are_told_with_their_pod_and_without_secrets() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [_, shim] = cri_lab::start_shim(cluster, "").await?;
        let pull = |image, pod| {
            image_request(image).with(2, Proto::of(1, LOGIN.0).with(2, LOGIN.1)).with(3, sandbox_config(pod))
        };
        shim.call("PullImage", &pull("a.example/private/busybox", "web")).await?;
        shim.call("PullImage", &pull("missing", "lost")).await.unwrap_err();
        shim.pull("busybox").await?;
        let variable = |value: &str| Proto::of(1, "KEY").with(2, value);
        let (sandbox, container) =
            shim.run_pod("web", sleeper("web", "main").with(6, variable("hush-value"))).await?;
        let broken = container_config("bad", "main", "busybox", &["/no/such/hush"]);
        shim.run_pod("bad", broken).await.unwrap_err();
        shim.run_pod("nul", sleeper("nul", "main").with(6, variable("hush\0value"))).await.unwrap_err();

        let pulled = span(cluster, "web", Step::ImagePull).await?;
        assert!(pulled.attribute("bytes").unwrap().parse::<u64>()? > 1 << 20, "{pulled:?}");
        for step in [Step::Sandbox, Step::ContainerCreate, Step::ContainerStart] {
            let span = span(cluster, "web", step).await?;
            assert!(
                span.subject.uid == "web-uid" && span.error.is_none() && span.end > span.start,
                "{span:?}"
            );
        }
        for (pod, step, cause) in
            [("lost", Step::ImagePull, "not found"), ("bad", Step::ContainerStart, "no such file")]
        {
            let error = span(cluster, pod, step).await?.error.unwrap();
            assert!(error.contains(cause), "{error}");
        }
        assert_eq!(shim_metric(cluster, "podpath_cri_calls_total", &["\"PullImage\"", "NotFound"])?, 1.0);

        // A new process has to ask containerd whose these IDs are.
        cluster.stop_stage(Stage::Shim)?;
        let [_, shim] = cri_lab::start_shim(cluster, "").await?;
        let exec = Proto::of(1, &container).with_each(2, &["sh", "-c", "echo hush-command $KEY"]);
        assert_eq!(shim.call("ExecSync", &exec).await?.text(&[1]), "hush-command hush-value\n");
        let url = shim.call("Exec", &exec.with_number(5, 1)).await?.text(&[1]);
        shim.call("Attach", &Proto::of(1, &container).with_number(4, 1)).await?;
        shim.call("PortForward", &Proto::of(1, &sandbox)).await?;
        shim.call("StopContainer", &Proto::of(1, &container)).await?;
        shim.call("ContainerStatus", &Proto::of(1, &container)).await?;
        shim.call("RemoveContainer", &Proto::of(1, &container)).await?;
        shim.remove_pod(&sandbox).await?;
        for method in [
            "ExecSync",
            "Exec",
            "Attach",
            "PortForward",
            "StopContainer",
            "RemoveContainer",
            "RemovePodSandbox",
        ] {
            let line = audit_line(cluster, method).await?;
            assert_eq!(line["pod"], json!({"namespace": "lab", "name": "web", "uid": "web-uid"}), "{line}");
        }
        assert_eq!(span(cluster, "web", Step::ContainerRun).await?.error.unwrap(), "exit code 137 (Error)");
        let written =
            node_file(cluster, AUDIT_LOG)? + &node_file(cluster, SPANS)? + &cluster.sandbox().log(SHIM)?;
        for secret in ["hush", LOGIN.0, LOGIN.1, url.rsplit('/').next().unwrap(), "ContainerStatus"] {
            assert!(!written.contains(secret), "{secret} in {written}");
        }
        Ok(())
    });
}

#[test]
fn a_changed_config_takes_effect_and_a_bad_one_never_does() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [_, shim] = cri_lab::start_shim(cluster, "").await?;
        let config = node(cluster).path(SHIM_CONFIG);
        let small = "/var/log/small.jsonl";
        let remove_nothing = async |cri: &Cri| cri.call("RemoveImage", &image_request("nothing")).await;
        write_private(&config, format!("audit: {{path: {small}, maxSize: 64Ki}}"))?;
        eventually("the new log is in use, and has been rotated", async || {
            for _ in 0..200 {
                remove_nothing(&shim).await?;
            }
            node_file(cluster, &format!("{small}.1"))
        })
        .await?;
        for file in [small, &format!("{small}.1")] {
            assert!(node_file(cluster, file).unwrap_or_default().len() <= 32 << 10);
        }

        write_private(&config, "")?;
        eventually("an empty file is refused", async || {
            ensure!(cluster.sandbox().log(SHIM)?.contains("the file is empty"));
            Ok(())
        })
        .await?;
        write_private(&config, "audit: {pth: /var/log/other}")?;
        eventually("the mistake is reported", async || {
            ensure!(shim_metric(cluster, "podpath_cri_config_valid", &[])? == 0.0);
            ensure!(cluster.sandbox().log(SHIM)?.contains("audit.pth: unknown field"));
            Ok(())
        })
        .await?;
        cluster.start_stage_with(Stage::Shim, &["--config", SHIM_CONFIG]).await?;
        Cri::connect(&node(cluster).path(SHIM_SOCKET)).await?.pull("busybox").await?;
        eventually("the last good config outlives a restart", async || {
            ensure!(node_file(cluster, small)?.contains("PullImage"));
            Ok(())
        })
        .await
    });
}
