//! A node under NetworkPolicies beside the same node with none, and the tunnel beside direct routes.

pub(super) mod joins;
mod traffic;
pub(super) mod wiring;

use std::net::Ipv4Addr;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_client::api::Request;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::{Row, Usage, median};
use crate::network_lab::{Lab, LabPod, POLICY, Probe, pod, surprises};
use crate::scheduling::create_all;
use crate::wait::{PATIENCE, eventually};

const NAMESPACES: usize = 100;
const APPS: usize = 9;
const PODS_HERE: usize = 100;
const CHANGES: usize = 60;
const ADDS: usize = 18;
/// Traffic is measured this many times in each run, since other work on the machine moves it.
const BURSTS: usize = 7;
const AGENT: &str = "node1-podpath-node";

fn namespace(number: usize) -> String {
    format!("team-{}", number % NAMESPACES)
}

fn app(number: usize) -> Value {
    json!({"app": format!("app-{}", number % APPS)})
}

fn manifest(number: usize, name: &str, node: usize, app_number: usize) -> Value {
    let mut manifest = pod(&namespace(number), name, node, app(app_number));
    manifest["metadata"]["labels"]["pod-template-hash"] = json!("5d8f7c9b64");
    manifest["spec"]["containers"][0]["ports"] = json!([{"name": "metrics", "containerPort": 9090}]);
    manifest
}

/// Ten in each namespace: one that denies by default but for DNS, and one for each app. An app is called by the one
/// before it, here and in the namespace before, and by a monitor.
fn policies() -> impl Iterator<Item = Value> {
    let named = |number: usize| json!({"matchLabels": {"kubernetes.io/metadata.name": namespace(number)}});
    let with_app = move |app_number: usize, other: usize| {
        let pods = json!({"matchLabels": app(app_number)});
        json!([{"podSelector": pods}, {"namespaceSelector": named(other), "podSelector": pods}])
    };
    let spec = move |number: usize, index: usize| {
        if index == APPS {
            let dns = json!({"to": [{"namespaceSelector": {}}], "ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
            return json!({"policyTypes": ["Ingress", "Egress"], "egress": [dns]});
        }
        let ports = json!([{"port": traffic::PORT}, {"port": 80, "protocol": "UDP"}]);
        let monitor = json!({"from": [{"namespaceSelector": named(50)}], "ports": [{"port": "metrics"}]});
        let world = json!({"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.0.0.0/8"]}}], "ports": [{"port": 443}]});
        json!({
            "podSelector": {"matchLabels": app(index)},
            "ingress": [monitor, {"from": with_app(index + APPS - 1, number + NAMESPACES - 1), "ports": ports}],
            "egress": [world, {"to": with_app(index + 1, number + 1), "ports": ports}],
        })
    };
    (0..NAMESPACES).flat_map(move |number| {
        (0..=APPS).map(move |index| {
            json!({"metadata": {"namespace": namespace(number), "name": format!("p{index}")}, "spec": spec(number, index)})
        })
    })
}

struct Scene {
    lab: Lab,
    /// One in each namespace. Each may call the next.
    here: Vec<LabPod>,
    /// On node2. It may call the second of those.
    remote: LabPod,
    made: usize,
}

impl Scene {
    async fn start() -> Result<Self> {
        let lab = Lab::start(2).await?;
        lab.start_agents(&[]).await?;
        let mut here = Vec::new();
        for number in 0..PODS_HERE {
            lab.cluster.create_namespace(&namespace(number), json!({})).await?;
            let mut pod = lab.run_pod(&manifest(number, "here", 1, number)).await?;
            if number > 1 {
                pod.party.stop_listening();
            }
            here.push(pod);
        }
        let remote = lab.run_pod(&manifest(0, "remote", 2, 0)).await?;
        Ok(Self { lab, here, remote, made: 0 })
    }

    /// On nodes that do not exist.
    async fn add_pods_elsewhere(&self, numbers: Range<usize>) -> Result<()> {
        let add = async |number: usize| {
            let name = format!("elsewhere-{number}");
            self.lab
                .cluster
                .create(Kind::POD, &namespace(number), &manifest(number, &name, 10 + number / 100, number))
                .await?;
            let address = Ipv4Addr::from_bits(0x0a80_0000 + number as u32);
            let status =
                json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}});
            self.lab.patch(&(Kind::POD.path(&namespace(number), &name) + "/status"), status).await
        };
        stream::iter(numbers).map(add).buffer_unordered(16).try_collect().await
    }

    /// With fresh agents, so that their peak memory includes a start.
    async fn set_policies(&self, are_present: bool) -> Result<()> {
        let cluster = &self.lab.cluster;
        if are_present {
            create_all(cluster, POLICY, "", policies()).await?;
        } else {
            for number in 0..NAMESPACES {
                cluster
                    .client()
                    .send(&Request::new(http::Method::DELETE, POLICY.collection(&namespace(number)), ""))
                    .await?;
            }
        }
        self.lab.start_agents(&[]).await?;
        self.until_passes(&self.here[1], &self.here[0], !are_present).await?;
        self.until_quiet().await
    }

    async fn until_quiet(&self) -> Result<()> {
        let pid = self.lab.cluster.sandbox().pid("kube-apiserver")?;
        eventually("the apiserver is at rest", async || {
            let before = Usage::of(pid)?.cpu;
            tokio::time::sleep(Duration::from_millis(500)).await;
            ensure!(Usage::of(pid)?.cpu - before < Duration::from_millis(25));
            Ok(())
        })
        .await
    }

    async fn until_passes(&self, from: &LabPod, to: &LabPod, should_pass: bool) -> Result<()> {
        let probe =
            Probe { from: &from.party, to: &to.party, family: 0, protocol: "UDP", port: 80, should_pass };
        let began = Instant::now();
        while !surprises(&[probe], Duration::ZERO)?.is_empty() {
            ensure!(began.elapsed() < PATIENCE, "{probe} is not judged as it should be");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }

    /// Median milliseconds from sending a label's patch until packets obey it, and the agent's CPU for each.
    async fn relabel(&self, subject: &LabPod) -> Result<[f64; 2]> {
        let pid = self.lab.cluster.sandbox().pid(AGENT)?;
        let before = Usage::of(pid)?.cpu;
        let mut times = Vec::new();
        for count in 0..CHANGES {
            let is_back = count % 2 == 1;
            // To another app that may call nothing here, so that the pod's own policies change too.
            let labels = app(if is_back { 0 } else { 2 + count / 2 % (APPS - 2) });
            let began = Instant::now();
            self.lab.patch(&subject.path, json!({"metadata": {"labels": labels}})).await?;
            self.until_passes(subject, &self.here[1], is_back).await?;
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        let cpu = (Usage::of(pid)?.cpu - before).as_secs_f64() * 1e3 / CHANGES as f64;
        Ok([median(&times).context("no change")?, cpu])
    }

    /// Milliseconds from removing all rules until packets are judged again.
    async fn flush(&self) -> Result<f64> {
        let began = Instant::now();
        self.lab.sh(1, "nft flush ruleset")?;
        self.until_passes(&self.here[1], &self.here[0], false).await?;
        Ok(began.elapsed().as_secs_f64() * 1e3)
    }

    /// Median milliseconds. Each pod's policies are new to the node, or else those of a pod that is there.
    async fn add(&mut self, is_new_app: bool) -> Result<f64> {
        let mut times = Vec::new();
        for _ in 0..ADDS {
            self.made += 1;
            let number = self.made % NAMESPACES;
            let manifest =
                manifest(number, &format!("new-{}", self.made), 1, number + 4 * usize::from(is_new_app));
            let pod = self.lab.add_pod(&manifest, json!({})).await?;
            times.push(pod.add.as_secs_f64() * 1e3);
            self.lab.unwire(&pod)?;
            self.lab
                .patch(&format!("{}/status", pod.path), json!({"status": {"phase": "Succeeded"}}))
                .await?;
        }
        median(&times).context("no ADD")
    }
}

/// The medians of [`traffic::stream`] and [`traffic::connections`].
fn traffic(client: &LabPod, server: &LabPod) -> Result<[f64; 2]> {
    let typical = |measure: fn(_, _) -> Result<f64>| {
        let samples =
            (0..BURSTS).map(|_| measure(&client.party, &server.party)).collect::<Result<Vec<_>>>()?;
        median(&samples).context("no sample")
    };
    Ok([typical(traffic::stream)?, typical(traffic::connections)?])
}

#[derive(Default)]
struct Sample {
    traffic: [f64; 2],
    add: [f64; 2],
    remote_change: [f64; 2],
    local_change: f64,
    peak_mib: f64,
    flush: f64,
}

pub(super) async fn run(runs: usize) -> Result<Vec<Row>> {
    let mut scene = Scene::start().await?;
    scene.add_pods_elsewhere(PODS_HERE + 1..1000).await?;
    scene.set_policies(true).await?;
    let mut small = Vec::new();
    for _ in 0..runs {
        small.push(Sample { remote_change: scene.relabel(&scene.remote).await?, ..Sample::default() });
    }
    scene.add_pods_elsewhere(1000..10_000).await?;
    let mut without = Vec::new();
    let mut with = Vec::new();
    for _ in 0..runs {
        for (are_present, samples) in [(false, &mut without), (true, &mut with)] {
            scene.set_policies(are_present).await?;
            let mut sample = Sample::default();
            if are_present {
                sample.remote_change = scene.relabel(&scene.remote).await?;
                [sample.local_change, _] = scene.relabel(&scene.here[0]).await?;
            }
            sample.add = [scene.add(false).await?, scene.add(true).await?];
            sample.traffic = traffic(&scene.here[0], &scene.here[1])?;
            sample.peak_mib = Usage::of(scene.lab.cluster.sandbox().pid(AGENT)?)?.peak_resident_mib;
            if are_present {
                sample.flush = scene.flush().await?;
            }
            samples.push(sample);
        }
    }
    let row = |measure, at_most| {
        Row::new("NetworkPolicy: 1,000 policies, 10,000 pods, 100 on the node", measure, at_most)
    };
    let beside_none =
        |measure, at_most, read| row(measure, at_most).against("no policy").reading([&with, &without], read);
    let alone = |measure, at_most, read| row(measure, Some(at_most)).reading([&with, &[]], read);
    let longer = |measure, kind: usize| {
        let ours =
            with.iter().zip(&without).map(|(with, without)| with.add[kind] - without.add[kind]).collect();
        Row { ours, ..row(measure, Some(15.0)) }
    };
    let growth = row("agent's CPU for a change on another node, ms", Some(1.5)).against("1,000 pods");
    let mut rows = vec![
        beside_none("one stream, ms a GiB", Some(1.11), |sample| sample.traffic[0]),
        beside_none("a new connection, µs", Some(1.11), |sample| sample.traffic[1]),
        alone("a label on another node in force, ms", 100.0, |sample| sample.remote_change[0]),
        alone("a label on this node in force, ms", 100.0, |sample| sample.local_change),
        growth.reading([&with, &small], |sample| sample.remote_change[1]),
        longer("ADD of a further replica, ms longer", 0),
        longer("ADD of an app that is new to the node, ms longer", 1),
        alone("in force again after nft flush ruleset, ms", 1000.0, |sample| sample.flush),
        alone("agent's peak memory, MiB", 40.0, |sample| sample.peak_mib),
    ];
    drop(scene);
    rows.extend(tunnel(runs).await?);
    Ok(rows)
}

async fn tunnel(runs: usize) -> Result<[Row; 2]> {
    let lab = Lab::start(2).await?;
    let mut tunnelled = Vec::new();
    let mut direct = Vec::new();
    for run in 0..runs {
        for (overlay, samples) in [("always", &mut tunnelled), ("auto", &mut direct)] {
            lab.start_agents(&[&format!("--overlay={overlay}")]).await?;
            let client =
                lab.run_pod(&pod("default", &format!("client-{overlay}-{run}"), 1, json!({}))).await?;
            let server =
                lab.run_pod(&pod("default", &format!("server-{overlay}-{run}"), 2, json!({}))).await?;
            samples.push(traffic(&client, &server)?);
            [client, server].iter().try_for_each(|pod| lab.unwire(pod))?;
        }
    }
    let row = |measure, read| {
        Row::new("VXLAN between two nodes", measure, None)
            .against("direct routes")
            .reading([&tunnelled, &direct], read)
    };
    Ok([row("one stream, ms a GiB", |sample| sample[0]), row("a new connection, µs", |sample| sample[1])])
}
