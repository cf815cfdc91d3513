//! kubectl completes a plugin's words by running `kubectl_complete-podpath`, which is a link to this program.

use std::path::Path;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};
use podpath_objects::object::{Kind, MetaOnly};

use crate::Args;
use crate::cluster::{Cluster, ClusterArgs};
use crate::target::ObjectKind;

/// The last line tells kubectl whether to offer file names too.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

pub(crate) fn is_asked() -> bool {
    std::env::args_os()
        .next()
        .is_some_and(|program| Path::new(&program).ends_with("kubectl_complete-podpath"))
}

pub(crate) async fn answer() -> Result<bool> {
    let mut words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let begun = if words.len() > 1 { words.pop().unwrap_or_default() } else { String::new() };
    let mut root = Args::command().ignore_errors(true);
    root.build();
    let command = words.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let names = async |kind: Kind, prefix: &str| {
        let cluster = ClusterArgs::from_arg_matches(&root.clone().try_get_matches_from(&words)?)?;
        let cluster = Cluster::connect(&cluster).await?;
        let namespace = if [Kind::NODE, Kind::NAMESPACE].contains(&kind) { "" } else { &cluster.namespace };
        let objects = cluster.client.list::<MetaOnly>(kind, namespace, &[]).await?;
        anyhow::Ok(
            objects.iter().map(|object| format!("{prefix}{}", object.metadata.name)).collect::<Vec<_>>(),
        )
    };
    let offers = match (words.last().map_or("", String::as_str), command.get_name()) {
        ("-f" | "--filename" | "--kubeconfig" | "--scheduler-config", _) => {
            return crate::print(FILES).map(|()| true);
        }
        ("-o" | "--output", _) => Ok(["text", "json", "svg"].map(String::from).into()),
        ("-n" | "--namespace" | "--podpath-namespace", _) => names(Kind::NAMESPACE, "").await,
        ("--without-node" | "--add-nodes-like", _) => names(Kind::NODE, "").await,
        _ if begun.starts_with('-') => {
            Ok(command.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect())
        }
        (_, "trace" | "why") if let Some((kind, _)) = begun.split_once('/') => {
            match ObjectKind::named(kind) {
                Ok(known) => names(known.api(), &format!("{kind}/")).await,
                Err(error) => Err(error),
            }
        }
        (_, "trace") => names(Kind::DEPLOYMENT, "deploy/").await,
        (_, "why" | "reach") => names(Kind::POD, "").await,
        _ => Ok(command.get_subcommands().map(|command| command.get_name().to_owned()).collect()),
    };
    let offers = offers.unwrap_or_default().into_iter().filter(|offer| offer.starts_with(&begun));
    crate::print(&offers.chain([NO_FILES.to_owned()]).map(|line| line + "\n").collect::<String>())
        .map(|()| true)
}
