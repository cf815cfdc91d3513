//! The plugin under a containerd that dies.

use std::os::unix::fs::{PermissionsExt, symlink};

use anyhow::{Result, ensure};
use podpath_e2e::cluster::{self, CNI_BINARIES, CONTAINERD_SOCKET, leases};
use podpath_e2e::cni_lab::bridge;
use podpath_e2e::cri_lab::{self, Cri, Proto, sandbox_config};
use podpath_e2e::host::write_private;
use podpath_e2e::sandbox::{BINARIES_MOUNT, Machine};
use podpath_e2e::wait::eventually;
use serde_json::json;

/// A last plugin that holds up the first ADD, and passes the rest.
const STALL: &str = r#"#!/bin/sh
[ $CNI_COMMAND = ADD ] || exit 0
mkdir /tmp/stalled && sleep inf
exec /opt/cni/bin/noop"#;

fn install_stalling_network(node: &Machine) -> Result<()> {
    let binaries = node.path(CNI_BINARIES);
    for name in ["podpath-cni", "noop"] {
        symlink(format!("{BINARIES_MOUNT}/podpath-cni"), binaries.join(name))?;
    }
    std::fs::write(binaries.join("stall"), STALL)?;
    std::fs::set_permissions(binaries.join("stall"), PermissionsExt::from_mode(0o755))?;
    let ours = bridge(json!({"type": "podpath-cni", "capabilities": {"portMappings": true}}));
    let config = json!({"cniVersion": "1.0.0", "name": "podpath", "plugins": [ours, {"type": "stall"}]});
    write_private(&node.path("/etc/cni/net.d/00-stalling.conflist"), config.to_string())
}

#[test]
fn a_pod_that_containerd_forgets_mid_add_gives_up_its_address_and_port_at_the_next_del() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let node = &cluster.nodes()[0];
        let restart_containerd = async || {
            cluster.start_containerd(node)?;
            eventually("containerd answers", async || {
                let cri = Cri::connect(&node.path(CONTAINERD_SOCKET)).await?;
                Ok((cri.call("ListPodSandbox", &Proto::default()).await?.texts(&[1, 1]), cri))
            })
            .await
        };
        let left = || {
            let has_port = node.run(&["nft", "list", "ruleset"])?.contains("dport 8080");
            anyhow::Ok((leases(node), has_port))
        };
        install_stalling_network(node)?;
        let (_, cri) = restart_containerd().await?;

        let port = Proto::default().with_number(2, 80).with_number(3, 8080);
        let request = Proto::of(1, sandbox_config("forgotten").with(5, port));
        let stalled = eventually("our ADD is done", async || Ok(node.path("/tmp/stalled").metadata()?));
        let (sandboxes, cri) = tokio::select! {
            started = cri.call("RunPodSandbox", &request) => anyhow::bail!("it was not held up: {started:?}"),
            stalled = stalled => stalled.map(|_| restart_containerd())?.await?,
        };
        assert_eq!(sandboxes.len(), 1);
        cri.remove_pod(&sandboxes[0]).await?;
        eventually("its link is gone", async || {
            ensure!(!node.run(&["ip", "-o", "link"])?.contains("master"));
            Ok(())
        })
        .await?;
        // containerd 2 sends the DEL itself.
        let is_forgetful = node.run(&["containerd", "--version"])?.contains(" 1.");
        let leaked = Vec::from_iter(is_forgetful.then(|| "10.1.0.2".to_owned()));
        assert_eq!(left()?, (leaked, is_forgetful));

        cri.remove_pod(&cri.run_sandbox("next").await?).await?;
        assert_eq!(left()?, (vec![], false));
        Ok(())
    });
}
