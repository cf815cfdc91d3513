//! Whatever is away, full or stuck, the shim is not the reason that a call fails.

use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::process::Stdio;

use anyhow::{Result, ensure};
use nix::sys::signal::Signal;
use podpath_e2e::cluster::{self, SHIM_SOCKET};
use podpath_e2e::cri_lab::{self, AUDIT_LOG, Cri, Proto, Reply, SHIM, SHIM_CONFIG, framed, sleeper};
use podpath_e2e::host::write_private;
use podpath_e2e::wait::eventually;

use crate::shim::{audit_line, node, node_file, shim_metric};

async fn version(cri: &Cri) -> Result<String> {
    Ok(cri.call("Version", &Proto::default()).await?.text(&[2]))
}

#[test]
fn without_containerd_calls_and_streams_are_unavailable_and_then_work_again() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [_, shim] = cri_lab::start_shim(cluster, "").await?;
        let open_events = async |pod| {
            let events = shim.open("GetContainerEvents", &[], framed(&Proto::default()));
            futures::try_join!(events, shim.run_sandbox(pod)).map(|(events, _)| events)
        };
        let events = open_events("before").await?;
        cluster.sandbox().kill("node1-containerd")?;
        assert_eq!(Reply::read(events).await?.status().0, "14");
        let reply = shim.reply("Version", &[], &Proto::default()).await?;
        assert!(
            matches!(reply.status(), ("14", why) if why.contains("cannot%20reach%20the%20runtime")),
            "{reply:?}"
        );

        cluster.start_containerd(node(cluster))?;
        eventually("the shim recovers", async || shim.call("ListPodSandbox", &Proto::default()).await)
            .await?;
        open_events("after").await.map(drop)
    });
}

#[test]
fn sigterm_lets_a_running_call_finish_while_a_successor_serves() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [direct, shim] = cri_lab::start_shim(cluster, "").await?;
        shim.pull("busybox").await?;
        let (_, container) = shim.run_pod("a", sleeper("a", "main")).await?;
        let shell = |script| Proto::of(1, &container).with_each(2, &["sh", "-c", script]);
        let waiting = shell("touch /begun; until [ -e /go ]; do sleep 0.05; done; echo finished");
        let upgrade = async {
            direct.call("ExecSync", &shell("until [ -e /begun ]; do sleep 0.05; done")).await?;
            cluster.sandbox().signal(SHIM, Signal::SIGTERM)?;
            let socket = node(cluster).path(SHIM_SOCKET);
            eventually("it stops listening", async || {
                Cri::connect(&socket).await.map_or(Ok(()), |_| anyhow::bail!("it listens"))
            })
            .await?;
            cluster.sandbox().start(
                node(cluster),
                "successor",
                &["podpath-cri-shim", "--listen", SHIM_SOCKET],
            )?;
            eventually("the successor serves", async || version(&Cri::connect(&socket).await?).await).await?;
            direct.call("ExecSync", &shell("touch /go")).await
        };
        let (output, _) = futures::try_join!(shim.call("ExecSync", &waiting), upgrade)?;
        assert_eq!(output.text(&[1]), "finished\n");
        let exit = async || cluster.sandbox().exit_status(SHIM)?.ok_or_else(|| anyhow::anyhow!("it runs"));
        assert!(eventually("the old shim exits", exit).await?.success());
        assert_eq!(audit_line(cluster, "ExecSync").await?["code"], "OK");
        Ok(())
    });
}

#[test]
fn a_socket_from_systemd_is_served_whatever_becomes_of_the_log() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let (node, socket) = (node(cluster), node(cluster).path("/run/handed.sock"));
        let listener = node.inside(|| Ok(UnixListener::bind("/run/handed.sock")?))?;
        std::fs::set_permissions(&socket, PermissionsExt::from_mode(0o666))?;
        write_private(
            &node.path(SHIM_CONFIG),
            "images: {rewrite: [{from: docker.io, to: a.example, fallback: true}]}",
        )?;
        // Connections wait for the shim to start.
        let early = Cri::connect(&socket).await?;
        let script =
            format!("exec 3<&0; LISTEN_PID=$$ LISTEN_FDS=1 exec podpath-cri-shim --config {SHIM_CONFIG}");
        let mut command = node.command(&["sh", "-c", &script])?;
        command.stdin(OwnedFd::from(listener)).stderr(Stdio::piped());
        let mut shim = node.spawn(command)?;
        let calls = async {
            ensure!(version(&early).await? == "containerd");
            ensure!(socket.metadata()?.permissions().mode() & 0o777 == 0o600);
            // Each logs a line of 4 KiB into a pipe that nobody reads.
            for _ in 0..50 {
                ensure!(early.pull(&"x".repeat(2000)).await.is_err());
            }
            version(&early).await
        };
        let outcome = tokio::time::timeout(podpath_e2e::wait::PATIENCE, calls).await;
        shim.kill().and_then(|()| shim.wait())?;
        outcome?.map(drop)
    });
}

#[test]
fn a_full_disk_costs_lines_and_no_call() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let fill = "for folder in /var/log/podpath /run/podpath/spans; do
            mkdir -p $folder; mount -t tmpfs -o size=16k tmpfs $folder; head -c 16384 /dev/zero >$folder/filler; done";
        node(cluster).run(&["sh", "-ec", fill])?;
        let [_, shim] = cri_lab::start_shim(cluster, "").await?;
        shim.pull("busybox").await?;
        let (sandbox, _) = shim.run_pod("a", sleeper("a", "main")).await?;
        eventually("the losses are counted", async || {
            for output in ["audit", "spans"] {
                ensure!(shim_metric(cluster, "podpath_cri_lost_lines_total", &[output])? == 4.0);
            }
            Ok(())
        })
        .await?;
        node(cluster).run(&["rm", "/var/log/podpath/filler"])?;
        shim.remove_pod(&sandbox).await?;
        audit_line(cluster, "RemovePodSandbox").await?;
        assert_eq!(node_file(cluster, AUDIT_LOG)?.lines().count(), 2);
        Ok(())
    });
}
