//! The CNI plugin beside the stock bridge and host-local: whole calls, from process start to exit.

use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Row, median};
use crate::cni_lab::{LEASES, OURS, Pod, STOCK, bridge, on_bare_node};

const PODS: usize = 50;
const HOST_PORTS: u16 = 1000;
const PORTS_OF_A_POD: u16 = 10;
const LEASES_PRESENT: u32 = 2500;

#[derive(Clone, Copy, Default)]
struct Work {
    masquerade: bool,
    leases_present: u32,
    /// The plugin is bridge and portmap in one, and other pods have this many host ports.
    host_ports: Option<u16>,
    /// Each pod is deleted before the next is added, so that every call is the bridge's first or last.
    alone: bool,
}

/// The median ADD and the median DEL, in milliseconds.
fn measure(plugins: &str, work: Work) -> Result<[f64; 2]> {
    on_bare_node(|| {
        let mut config =
            bridge(json!({"ipMasq": work.masquerade, "ipam": {"ranges": [[{"subnet": "10.1.0.0/16"}]]}}));
        std::fs::create_dir_all(LEASES)?;
        for number in 0..work.leases_present {
            let address = std::net::Ipv4Addr::from_bits(0x0a01_8000 + number);
            std::fs::write(format!("{LEASES}/{address}"), format!("{number:064x}\r\neth0"))?;
        }
        if let Some(ports) = work.host_ports {
            config["type"] = json!("podpath-cni");
            add_neighbours(&config, ports)?;
        }
        let pods = (0..PODS).map(|number| Pod::new(format!("pod{number}"))).collect::<Result<Vec<_>>>()?;
        let mut times = [Vec::new(), Vec::new()];
        for together in pods.chunks(if work.alone { 1 } else { PODS }) {
            for (command, times) in ["ADD", "DEL"].iter().zip(&mut times) {
                for pod in together {
                    let start = Instant::now();
                    pod.call(plugins, command, &config)?;
                    times.push(start.elapsed().as_secs_f64() * 1e3);
                }
            }
        }
        Ok([median(&times[0]).context("no ADD")?, median(&times[1]).context("no DEL")?])
    })
}

/// Always as many pods, so that only the number of host ports differs.
fn add_neighbours(config: &Value, host_ports: u16) -> Result<()> {
    for first in (0..HOST_PORTS).step_by(PORTS_OF_A_POD.into()) {
        let ports = first..host_ports.min(first + PORTS_OF_A_POD);
        let mappings: Vec<_> =
            ports.map(|port| json!({"hostPort": 10_000 + port, "containerPort": 80})).collect();
        let mut config = config.clone();
        config["runtimeConfig"] = json!({"portMappings": mappings});
        Pod::new(format!("neighbour{first}"))?.call(OURS, "ADD", &config)?;
    }
    Ok(())
}

pub(super) fn run(runs: usize) -> Result<Vec<Row>> {
    let plain = Work::default();
    let masquerade = Work { masquerade: true, ..Work::default() };
    let crowded = Work { leases_present: LEASES_PRESENT, ..plain };
    let mut rows = Vec::new();
    for (name, ours, baseline, targets) in [
        ("CNI", plain, (STOCK, plain), &[Some(0.4), Some(1.05)][..]),
        ("CNI with ipMasq", masquerade, (STOCK, masquerade), &[Some(0.25), Some(0.6)]),
        (
            "CNI with ipMasq, the only pod",
            Work { alone: true, ..masquerade },
            (STOCK, Work { alone: true, ..masquerade }),
            &[Some(0.25), Some(0.6)],
        ),
        ("CNI with 2,500 leases", crowded, (OURS, plain), &[Some(2.0)]),
        (
            "CNI beside 1,000 host ports",
            Work { host_ports: Some(HOST_PORTS), ..plain },
            (OURS, Work { host_ports: Some(0), ..plain }),
            &[Some(1.2), Some(1.2)],
        ),
    ] {
        let pairs = (0..runs)
            .map(|_| Ok((measure(OURS, ours)?, measure(baseline.0, baseline.1)?)))
            .collect::<Result<Vec<_>>>()?;
        let against = (baseline.0 == OURS).then(|| "ours with none".to_owned());
        for (call, (measure, at_most)) in ["ADD, ms", "DEL, ms"].into_iter().zip(targets).enumerate() {
            let (ours, baseline) = pairs.iter().map(|(ours, baseline)| (ours[call], baseline[call])).unzip();
            rows.push(Row { ours, baseline, against: against.clone(), ..Row::new(name, measure, *at_most) });
        }
    }
    Ok(rows)
}
