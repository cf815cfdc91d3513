//! The policies that `check` judges by: those of a folder, of a cluster, or of both.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::Report;
use super::cluster::{Cluster, SOURCE};
use super::flags::CheckArgs;
use crate::policy::document::Document;
use crate::policy::load::load;
use crate::policy::{Files, Policies};

pub(super) fn read(args: &CheckArgs, cluster: Option<&Cluster>, report: &mut Report) -> Result<Policies> {
    let mut documents = Vec::new();
    if let Some(folder) = &args.policies {
        let files = Files::read(folder)?;
        ensure!(!files.0.is_empty(), "{}: there is no .yaml, .yml or .json file", folder.display());
        documents = files.documents()?;
    }
    if let Some(cluster) = cluster {
        add_new(&mut documents, cluster.policies()?);
        drop_stray_bindings(&mut documents, report);
        let params = cluster.params(&documents)?;
        add_new(&mut documents, params);
    }
    let policies = load(&documents)?;
    for name in &policies.unbound {
        report.warnings.push(format!("the policy {name:?} has no binding, and so no effect"));
    }
    Ok(policies)
}

/// What is in the folder replaces its namesake in the cluster, as applying it would.
fn add_new(documents: &mut Vec<Document>, more: Vec<Document>) {
    let mut known: HashSet<_> = documents.iter().map(Document::identity).collect();
    documents.extend(more.into_iter().filter(|document| known.insert(document.identity())));
}

/// The apiserver passes over a binding whose policy is gone.
fn drop_stray_bindings(documents: &mut Vec<Document>, report: &mut Report) {
    let mut stray = HashSet::new();
    for (binding, policy) in Document::bound(documents) {
        if policy.is_none() && binding.file == SOURCE {
            report.warnings.push(format!("{} has no policy, and so no effect", binding.place()));
            stray.insert(binding.identity());
        }
    }
    documents.retain(|document| !stray.contains(&document.identity()));
}
