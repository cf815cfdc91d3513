//! The policies that `check` judges by: those of a folder, of a cluster and its webhook, or of both.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Result, ensure};

use super::cluster::{Cluster, SOURCE};
use super::flags::CheckArgs;
use super::{Report, installed};
use crate::json::{items, text};
use crate::policy::document::Document;
use crate::policy::load::load;
use crate::policy::{Files, Policies};

pub(super) struct Rules {
    pub policies: Policies,
    /// The group and the resource of each of their rules.
    resources: BTreeSet<[String; 2]>,
}

impl Rules {
    pub(super) fn names(&self, group: &str, resource: &str) -> bool {
        self.resources.contains(&[group, resource].map(str::to_owned))
    }

    /// A resource that a policy names, and that looks like a plural of `kind`.
    pub(super) fn resource_like(&self, group: &str, kind: &str) -> Option<&str> {
        let kind = kind.to_lowercase();
        let stem = kind.get(..kind.len().saturating_sub(2))?;
        let is_like = |named: &&[String; 2]| {
            [group, "*"].contains(&named[0].as_str())
                && named[1].starts_with(stem)
                && named[1].len() <= kind.len() + 3
        };
        self.resources.iter().find(is_like).map(|named| named[1].as_str())
    }
}

pub(super) fn read(args: &CheckArgs, cluster: Option<&Cluster>, report: &mut Report) -> Result<Rules> {
    let mut documents = Vec::new();
    if let Some(folder) = &args.policies {
        let files = Files::read(folder)?;
        ensure!(!files.0.is_empty(), "{}: there is no .yaml, .yml or .json file", folder.display());
        documents = files.documents()?;
    }
    if let Some(cluster) = cluster {
        let stock = cluster.policies()?;
        let installed = installed::documents(cluster, report);
        let identities: HashSet<_> = stock.iter().map(Document::identity).collect();
        for namesake in installed.iter().filter(|document| identities.contains(&document.identity())) {
            report.not_judged.push(format!(
                "{} is left out, since the cluster has one of that name too",
                namesake.place()
            ));
        }
        add_new(&mut documents, stock);
        add_new(&mut documents, installed);
        drop_stray_bindings(&mut documents, report);
        let params = cluster.params(&documents)?;
        add_new(&mut documents, params);
    }
    let policies = load(&documents)?;
    for name in &policies.unbound {
        report.warnings.push(format!("the policy {name:?} has no binding, and so no effect"));
    }
    let mut resources = BTreeSet::new();
    for rule in documents.iter().flat_map(|it| items(&it.object["spec"]["matchConstraints"]["resourceRules"]))
    {
        for group in items(&rule["apiGroups"]) {
            resources.extend(
                items(&rule["resources"]).map(|resource| [group, resource].map(|it| text(it).to_owned())),
            );
        }
    }
    Ok(Rules { policies, resources })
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
