//! `reach`: whether NetworkPolicies allow a connection, which rule decides, and what would allow it.

mod files;
mod parties;
mod report;
mod targets;
mod words;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use podpath_reach::{Connection, Decision, Direction, remedy};

use self::parties::{Namespaces, Party};
use self::report::{Judged, Reach};
use self::targets::Target;
use self::words::{Destination, Place};
use crate::cluster::Cluster;
use crate::objects::Object;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pod as [NAMESPACE/]NAME, one of a workload's as [NAMESPACE/]KIND/NAME, or an address
    #[arg(value_parser = words::place)]
    from: Place,

    /// The same, or svc/NAME; then a port's number or name, and /udp or /sctp [default: each port that it declares]
    #[arg(value_name = "TO[:PORT]", value_parser = words::destination)]
    to: Destination,

    /// Try these NetworkPolicies as if they were applied: a file, a folder of them, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Reach> {
    let mut reach = Reach::default();
    let tried = files::read(&args.filename, &cluster.namespace, &mut reach.notes)?;
    let from = match &args.from {
        Place::Address(address) => parties::at(*address, true, cluster, &mut reach.notes).await?,
        Place::Object { namespace, kind, name } => {
            parties::named(*kind, namespace.as_deref().unwrap_or(&cluster.namespace), name, cluster).await?
        }
    };
    let targets = targets::of(&args.to, &from, cluster, &mut reach.notes).await?;

    let parties = targets.iter().map(|target| &target.party).chain([&from]);
    let mut namespaces = Namespaces::new();
    let mut policies: Vec<NetworkPolicy> = Vec::new();
    for name in parties.filter_map(Party::namespace).collect::<BTreeSet<_>>() {
        namespaces.insert(name.to_owned(), parties::namespace_labels(name, cluster).await?);
        policies.extend(cluster.client.all(name, &[]).await?);
    }
    for policy in tried {
        policies.retain(|other| other.full_name() != policy.full_name());
        policies.push(policy);
    }
    for target in &targets {
        reach.judge(&from, target, &namespaces, &policies);
    }
    ensure!(
        targets.is_empty() || !reach.connections.is_empty(),
        "the two have no address of the same family"
    );
    Ok(reach)
}

impl Reach {
    fn judge(&mut self, from: &Party, target: &Target, namespaces: &Namespaces, policies: &[NetworkPolicy]) {
        let Some(source) = from.addresses.iter().find(|source| source.is_ipv4() == target.address.is_ipv4())
        else {
            return;
        };
        let connection = Connection {
            from: from.end(*source, namespaces),
            to: target.party.end(target.address, namespaces),
            protocol: &target.protocol,
            port: target.port,
        };
        // What a pod sends to its own address never leaves it.
        let policies = if *source == target.address && target.through.is_none() { &[] } else { policies };
        let [egress, ingress] = [Direction::Egress, Direction::Ingress].map(|direction| {
            let decision = connection.decide(direction, policies);
            if matches!(decision, Decision::Denied { .. }) {
                // One policy may serve for a whole Service.
                let with_remedies = [policies, &self.remedies].concat();
                self.remedies.extend(remedy(&connection, direction, &with_remedies));
            }
            decision
        });
        self.connections.push(Judged {
            from: from.name(*source),
            to: target.party.name(target.address),
            address: target.address,
            protocol: target.protocol.clone(),
            port: target.port,
            through: target.through.clone(),
            allowed: egress.allows() && ingress.allows(),
            egress,
            ingress,
        });
    }
}
