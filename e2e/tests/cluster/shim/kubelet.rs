//! Behind real kubelet.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::cri_lab;
use podpath_e2e::registry::LOGIN;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use podpath_objects::span::Step;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::shim::{audit_line, node_file, shim_metric, span};

const RULE: &str = "images: {rewrite: [{from: docker.io/library/, to: mirror.example/hub/}]}";

async fn until_printed(cluster: &Cluster, command: &str, words: &str) -> Result<()> {
    eventually(&format!("`kubectl {command}` prints {words:?}"), async || {
        let printed = cluster.kubectl_line(command).await?;
        ensure!(printed.contains(words), "{printed:.2000}");
        Ok(())
    })
    .await
}

/// Runs `scenario` once the pods of `pods.yaml` run: one is ready, and the probe of the other has timed out.
fn with_running_pods(scenario: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    cluster::test(Spec { nodes: 1, ours: [Stage::Shim].into(), ..Spec::default() }, async |cluster| {
        cri_lab::start_shim(cluster, RULE).await?;
        let login = format!(
            "--docker-server=registry.example --docker-username={} --docker-password={}",
            LOGIN.0, LOGIN.1
        );
        until_printed(cluster, &format!("create secret docker-registry login {login}"), "created").await?;
        cluster.apply(include_str!("pods.yaml")).await?;
        cluster.kubectl(&["wait", "--for=condition=Ready", "pod/whole", "--timeout=120s"]).await?;
        until_printed(cluster, "get events", "command timed out: \"sleep inf\" timed out after 1s").await?;
        scenario(cluster).await
    });
}

#[test]
fn exec_attach_copy_and_port_forward_work() {
    with_running_pods(async |cluster| {
        until_printed(cluster, "exec whole -c nginx -- cat /shared/order", "init\nsidecar\nhook\n").await?;

        let mut attach = cluster
            .tool("kubectl")
            .args(["attach", "-i", "whole", "-c", "sidecar"])
            .stdin(Stdio::piped())
            .spawn()?;
        attach.stdin.as_mut().context("no pipe")?.write_all(b"you\n").await?;
        until_printed(cluster, "logs whole -c sidecar", "heard you").await?;

        let [sent, fetched] = ["sent", "fetched"].map(|name| cluster.file(name).display().to_string());
        std::fs::write(&sent, (0..=255).cycle().take(1 << 20).collect::<Vec<u8>>())?;
        cluster.kubectl(&["cp", "-c", "nginx", &sent, "whole:/shared/file"]).await?;
        cluster.kubectl(&["cp", "-c", "nginx", "whole:/shared/file", &fetched]).await?;
        assert!(std::fs::read(sent)? == std::fs::read(fetched)?);

        let mut forward =
            cluster.tool("kubectl").args(["port-forward", "--address=127.0.0.1", "whole", ":80"]).spawn()?;
        let mut lines = BufReader::new(forward.stdout.take().context("no pipe")?).lines();
        let line = lines.next_line().await?.context("kubectl port-forward ended")?;
        let mut stream =
            tokio::net::TcpStream::connect(line.split(' ').nth(2).context("no address")?).await?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
        let mut status = [0; 12];
        stream.read_exact(&mut status).await?;
        assert_eq!(&status, b"HTTP/1.1 200");
        for method in ["Exec", "Attach", "PortForward"] {
            assert_eq!(audit_line(cluster, method).await?["pod"]["name"], "whole");
        }
        Ok(())
    });
}

/// Ends the shim by turns in order and by force, while exec probes that allow no failure run through it.
#[test]
fn restarts_of_the_shim_restart_no_container() {
    with_running_pods(async |cluster| {
        for round in 0..6 {
            if round % 2 == 0 {
                cluster.stop_stage(Stage::Shim)?;
            }
            cri_lab::start_shim(cluster, RULE).await?;
            eventually("probes run through the new shim", async || {
                ensure!(shim_metric(cluster, "podpath_cri_calls_total", &["ExecSync", "OK"])? >= 1.0);
                Ok(())
            })
            .await?;
        }
        for stop in ["StopContainer", "StopPodSandbox"] {
            assert!(!node_file(cluster, cri_lab::AUDIT_LOG)?.contains(stop));
        }
        until_printed(cluster, "get pods -ojsonpath={..restartCount}.", "0 0 0 0.").await
    });
}

#[test]
fn kubelet_starts_measures_and_ends_pods_through_the_shim() {
    with_running_pods(async |cluster| {
        assert_eq!(span(cluster, "whole", Step::ContainerRun).await?.attribute("container"), Some("init"));

        let proxy = "get --raw /api/v1/nodes/node1/proxy";
        until_printed(cluster, &format!("{proxy}/stats/summary"), "\"name\": \"nginx\"").await?;
        until_printed(cluster, &format!("{proxy}/metrics/cadvisor"), "pod=\"whole\"").await?;

        cluster.kubectl(&["delete", "pod", "whole"]).await?;
        assert_eq!(node_file(cluster, "/tmp/stopped")?, "stopping\n");
        // An image that is there under its rewritten name is not pulled again.
        cluster.kubectl(&["run", "again", "--image=nginx", "--image-pull-policy=Never"]).await?;
        cluster.kubectl(&["wait", "--for=condition=Ready", "pod/again", "--timeout=120s"]).await?;
        assert_eq!(cluster.list(Kind::POD, "default").await?.len(), 2);
        assert!(!cluster.sandbox().log("registry")?.contains("ns=docker.io"));
        Ok(())
    });
}
