//! The files' objects, completed with what the cluster has.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use podpath_kit::json::text;
use podpath_kit::object::{Kind, is_name};
use podpath_kit::watch::Watched;
use rust_scheduler::core::model::Pod;
use serde::Deserialize;
use serde_json::Value;

use super::defaults::{self, Defaults};
use super::devices;
use super::quota::{Demand, Quotas};
use super::storage::{self, Binder};
use super::workload::Workload;
use crate::cluster::Cluster;
use crate::placement::World;

const QUOTA: Kind = Kind::new("v1", "ResourceQuota", "resourcequotas");
const CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");

#[derive(Default)]
pub(super) struct Inputs {
    pub workloads: Vec<Workload>,
    pub quotas: Quotas,
    pub binder: Binder,
}

/// Reads the workloads and their quotas, and puts the files' storage into the world.
pub(super) async fn read(mut objects: Vec<Value>, cluster: &Cluster, world: &mut World) -> Result<Inputs> {
    for object in &mut objects {
        if object["metadata"].is_object() && object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = cluster.namespace.as_str().into();
        }
    }
    let mut defaults = Defaults::default();
    for kind in defaults::KINDS {
        match cluster.list(kind, "", &[]).await {
            Ok(listed) => drop(
                defaults.0.insert(kind.name, listed.into_iter().chain(of(kind, &objects).cloned()).collect()),
            ),
            Err(error) => {
                world.notes.push(format!("The defaults from {} are left out: {error}", kind.plural))
            }
        }
    }
    let mut inputs =
        Inputs { workloads: workloads(&objects, &defaults, &mut world.notes)?, ..Inputs::default() };
    let namespaces: BTreeSet<_> =
        inputs.workloads.iter().map(|workload| workload.namespace.clone()).collect();
    for namespace in &namespaces {
        inputs.read_quotas(namespace, &objects, cluster, &mut world.notes).await?;
    }
    inputs.add_storage(&objects, &defaults, world)?;
    if world.knows_devices {
        devices::read(&objects, &mut inputs.workloads, cluster, world).await?;
    }
    Ok(inputs)
}

fn of(kind: Kind, objects: &[Value]) -> impl Iterator<Item = &Value> {
    objects.iter().filter(move |object| object["kind"] == kind.name)
}

fn workloads(objects: &[Value], defaults: &Defaults, notes: &mut Vec<String>) -> Result<Vec<Workload>> {
    let mut workloads = Vec::new();
    for object in objects {
        let kind = text(&object["kind"]);
        let name = text(&object["metadata"]["name"]);
        let namespace = text(&object["metadata"]["namespace"]);
        match Workload::read(object, namespace, defaults).with_context(|| format!("{kind} {name:?}"))? {
            Some(workload) => workloads.push(workload),
            None if object["spec"]["template"].is_object() => {
                let version = text(&object["apiVersion"]);
                notes.push(format!(
                    "{kind} {name:?} is not counted: how {version} {kind} makes pods is not known."
                ));
            }
            None => {}
        }
    }
    ensure!(!workloads.is_empty(), "the files hold no pod, and nothing that makes pods");
    Ok(workloads)
}

impl Inputs {
    async fn read_quotas(
        &mut self,
        namespace: &str,
        objects: &[Value],
        cluster: &Cluster,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        ensure!(is_name(namespace), "{namespace:?} is not a namespace's name");
        let mut list = async |kind: Kind, query: &[(&str, &str)]| {
            cluster.list::<Value>(kind, namespace, query).await.unwrap_or_else(|error| {
                notes.push(format!(
                    "The quotas of {namespace} are counted without its {}: {error}",
                    kind.plural
                ));
                Vec::new()
            })
        };
        let in_cluster = list(QUOTA, &[]).await;
        let in_files = of(QUOTA, objects).filter(|quota| quota["metadata"]["namespace"] == namespace);
        let mut skipped = Vec::new();
        for quota in in_cluster.iter().chain(in_files) {
            let name = text(&quota["metadata"]["name"]);
            if !self.quotas.add(quota).with_context(|| format!("ResourceQuota {name:?}"))? {
                skipped.push(format!("The quota {namespace}/{name} is left out: its scope is not known."));
            }
        }
        // Counted here, since a quota in the files has no status, and the workloads replace some of these pods.
        if self.quotas.has_any_in(namespace) {
            for manifest in list(Kind::POD, &[("fieldSelector", Pod::FIELD_SELECTOR)]).await {
                let pod = Pod::deserialize(&manifest)?;
                if !self.workloads.iter().any(|workload| workload.has(&pod)) {
                    self.quotas.charge(namespace, &Demand::of_pod(&manifest["spec"])?);
                }
            }
            let mut of_claims = Demand::default();
            for claim in list(CLAIM, &[]).await {
                of_claims.add_claim(&claim["spec"]);
            }
            self.quotas.charge(namespace, &of_claims);
        }
        notes.extend(skipped);
        Ok(())
    }

    fn add_storage(&mut self, objects: &[Value], defaults: &Defaults, world: &mut World) -> Result<()> {
        for object in objects {
            storage::add_class_or_volume(object, &mut world.state)?;
        }
        for mut claim in of(CLAIM, objects).cloned() {
            defaults.fill_claim(&mut claim);
            let namespace = text(&claim["metadata"]["namespace"]);
            let name = text(&claim["metadata"]["name"]);
            if storage::has_claim(namespace, name, &world.state) {
                continue;
            }
            let mut demand = Demand::default();
            demand.add_claim(&claim["spec"]);
            match self.quotas.admit(namespace, &demand) {
                Ok(()) => self.binder.add_claim(&claim, namespace, name, &mut world.state)?,
                Err(refusal) => world.notes.push(format!("The claim {name} would be refused: {refusal}.")),
            }
        }
        Ok(())
    }
}
