//! NetworkPolicy, with real packets.

mod agent;
mod differential;
mod evasion;
mod forgery;
mod generator;
mod kubelet;
mod oracle;
mod rights;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_e2e::network_lab::{Lab, LabPod, Party, Probe, pod, surprises};
use podpath_e2e::wait::{PATIENCE, eventually};
use serde_json::{Value, json};

pub(crate) use self::forgery::forge;

/// After this an attempt is made again, if it may be.
const ONE_ATTEMPT: Duration = Duration::from_millis(300);

/// To UDP port 80, in both families.
pub(crate) fn datagrams<'a>(cases: &[(&'a Party, &'a Party, bool)]) -> Vec<Probe<'a>> {
    let both = |&(from, to, should_pass): &(&'a Party, &'a Party, bool)| {
        let families = 0..from.addresses.len().min(to.addresses.len());
        families.map(move |family| Probe { from, to, family, protocol: "UDP", port: 80, should_pass })
    };
    cases.iter().flat_map(both).collect()
}

/// Each probe is sent once.
pub(crate) fn hold_at_once(probes: &[Probe]) -> Result<()> {
    let found = surprises(probes, PATIENCE / 4)?;
    ensure!(found.is_empty(), "{found:#?}");
    Ok(())
}

pub(crate) async fn come_to_hold(probes: &[Probe<'_>]) -> Result<()> {
    eventually("packets are judged rightly", async || {
        let found = surprises(probes, ONE_ATTEMPT)?;
        ensure!(found.is_empty(), "{found:#?}");
        Ok(())
    })
    .await
}

/// As kindnet wires a pod. Its addresses are from the top of the range, which the bridge's pods do not reach.
pub(crate) fn ptp(node: usize) -> Value {
    let ranges = json!([
        [{"subnet": format!("10.244.{node}.0/24"), "rangeStart": format!("10.244.{node}.200")}],
        [{"subnet": format!("fd44:{node}::/64"), "rangeStart": format!("fd44:{node}::200")}],
    ]);
    let ipam =
        json!({"type": "host-local", "ranges": ranges, "routes": [{"dst": "0.0.0.0/0"}, {"dst": "::/0"}]});
    json!({"cniVersion": "0.3.1", "name": "kindnet", "type": "ptp", "ipam": ipam})
}

pub(crate) fn app(name: &str, node: usize) -> Value {
    pod("default", name, node, json!({"app": name}))
}

/// Only `friend` may reach `server`.
pub(crate) async fn guard_server(lab: &Lab) -> Result<()> {
    let from = json!([{"podSelector": {"matchLabels": {"app": "friend"}}}]);
    let spec = json!({"podSelector": {"matchLabels": {"app": "server"}}, "ingress": [{"from": from}]});
    lab.add_policy("default", "guard", spec).await
}

/// Three pods on node1.
struct Trio {
    server: LabPod,
    friend: LabPod,
    stranger: LabPod,
}

impl Trio {
    async fn start(lab: &Lab) -> Result<Self> {
        Ok(Self {
            server: lab.run_pod(&app("server", 1)).await?,
            friend: lab.run_pod(&app("friend", 1)).await?,
            stranger: lab.run_pod(&app("stranger", 1)).await?,
        })
    }

    async fn guarded(lab: &Lab) -> Result<Self> {
        guard_server(lab).await?;
        lab.start_agents(&[]).await?;
        let trio = Self::start(lab).await?;
        hold_at_once(&trio.probes(true))?;
        Ok(trio)
    }

    fn probes(&self, is_guarded: bool) -> Vec<Probe<'_>> {
        let server = &self.server.party;
        datagrams(&[(&self.stranger.party, server, !is_guarded), (&self.friend.party, server, true)])
    }
}

pub(crate) async fn until_unready_for(lab: &Lab, words: &str) -> Result<()> {
    eventually("the agent says why it is not ready", async || {
        let reason = lab.agent_says(1, "/readyz").err().context("it is ready")?.to_string();
        ensure!(reason.contains(words), "{reason}");
        Ok(())
    })
    .await
}
