//! `reach`: whether NetworkPolicies allow a connection, which rule decides, and what would allow it.

mod directory;
mod dns;
mod files;
mod judge;
mod names;
mod parties;
mod report;
mod services;
mod targets;
mod words;

use anyhow::{Result, ensure};
use podpath_objects::text::some_of;

use self::directory::Directory;
use self::judge::Rules;
use self::report::Reach;
use self::words::{Destination, Place};
use crate::cluster::Cluster;
use crate::manifests::FileArgs;
use crate::other_policies;
use crate::target::ObjectKind;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pod as [NAMESPACE/]NAME, one of a workload's as [NAMESPACE/]KIND/NAME, or an address
    #[arg(value_parser = words::place)]
    from: Place,

    /// The same, svc/NAME, a host name or a URL; then a port's number or name, and /udp or /sctp [default: each port that it declares]
    #[arg(value_name = "TO[:PORT]", value_parser = words::destination)]
    to: Destination,

    #[command(flatten)]
    files: FileArgs,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster) -> Result<Reach> {
    let mut reach = Reach::default();
    let tried = files::read(&args.files, &cluster.namespace, &mut reach)?;
    let mut directory = Directory::new(cluster);
    let from = match &args.from {
        Place::Address(address) => directory.at(*address).await?,
        Place::Word(name) => parties::named(ObjectKind::Pod, &cluster.namespace, name, cluster).await?,
        Place::Object { namespace, kind, name } => {
            parties::named(*kind, namespace.as_deref().unwrap_or(&cluster.namespace), name, cluster).await?
        }
    };
    let (targets, is_by_name) = targets::of(&args.to, &from, &mut directory).await?;
    ensure!(
        targets.is_empty() || targets.iter().any(|target| from.address_like(target.end.address).is_some()),
        "the two have no address of the same family"
    );
    reach.leads_nowhere = targets.is_empty() && directory.not_judged.is_empty();
    reach.not_judged.append(&mut directory.not_judged);
    reach.notes.append(&mut directory.notes);

    let mut rules = Rules::default();
    rules.read(&from, &targets, &tried, cluster).await?;
    targets.iter().for_each(|target| reach.judge(&from, target, &rules));
    if from.namespace().is_some() && (is_by_name || rules.isolates_for_egress(&from)) {
        let asked = async {
            let servers = dns::servers(&from, &mut directory).await?;
            rules.read(&from, &servers, &tried, cluster).await.map(|()| servers)
        };
        let servers = asked.await;
        reach.judge_dns(servers, is_by_name, &from, &rules);
        if is_by_name {
            reach.not_judged.append(&mut directory.not_judged);
        }
    }

    let namespaces = rules.namespaces.keys().map(String::as_str).collect();
    match other_policies::find(&cluster.client, &namespaces).await {
        Ok(found) if found.is_empty() => {}
        Ok(found) => reach
            .not_judged
            .push(format!("policies of other kinds, which may overrule this: {}", some_of(&found, 3))),
        Err(error) => {
            reach.not_judged.push(format!("whether policies of other kinds overrule this: {error}"))
        }
    }
    if !reach.remedies.is_empty() {
        reach.notes.push(
            "This is what the policies mean. Whether your network enforces them is not checked.".to_owned(),
        );
    }
    Ok(reach)
}
