//! The files' objects, completed with what the cluster has.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use podpath_client::api::Client;
use podpath_objects::json::{set_default, text};
use podpath_objects::object::{Kind, is_name};
use podpath_objects::watched::Watched;
use podpath_rules::classes::Classes;
use podpath_rules::limit_range::{LimitRange, LimitRanges};
use podpath_rules::quota::{Quota, Quotas, Usage};
use podpath_scheduler_core::model::Pod;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::devices;
use super::storage::{self, Binder};
use super::workload::Workload;
use crate::ClusterCopy;

#[derive(Default)]
pub struct Inputs {
    pub(super) workloads: Vec<Workload>,
    pub(super) quotas: Quotas,
    pub(super) binder: Binder,
}

/// Where objects come from. One in the files stands in for its namesake in the cluster.
struct Sources<'a> {
    client: &'a Client,
    files: &'a [Value],
}

impl Sources<'_> {
    /// Those in `namespace`, or in all if that is empty.
    fn in_files(&self, kind: Kind, namespace: &str) -> impl Iterator<Item = &Value> {
        let is_within =
            move |object: &Value| namespace.is_empty() || object["metadata"]["namespace"] == namespace;
        self.files.iter().filter(move |object| object["kind"] == kind.name && is_within(object))
    }

    /// The cluster's, and then the files'. None, with a note, if the cluster's cannot be listed.
    async fn defaults<T: DeserializeOwned>(
        &self,
        kind: Kind,
        notes: &mut Vec<String>,
    ) -> Result<Option<Vec<T>>> {
        match self.client.list(kind, "", &[]).await {
            Ok(listed) => listed
                .into_iter()
                .map(Ok)
                .chain(self.in_files(kind, "").map(typed))
                .collect::<Result<_>>()
                .map(Some),
            Err(error) => {
                notes.push(format!("The defaults from {} are left out: {error}", kind.plural));
                Ok(None)
            }
        }
    }
}

fn typed<T: DeserializeOwned>(object: &Value) -> Result<T> {
    T::deserialize(object).with_context(|| title(object))
}

fn title(object: &Value) -> String {
    format!("{} {:?}", text(&object["kind"]), text(&object["metadata"]["name"]))
}

impl Inputs {
    /// Reads the workloads and their quotas, and adds the files' storage and devices to `copy`. An object that names no
    /// namespace is in `namespace`.
    pub async fn read(
        mut files: Vec<Value>,
        namespace: &str,
        client: &Client,
        copy: &mut ClusterCopy,
    ) -> Result<Self> {
        for object in &mut files {
            set_default(object, &["metadata", "namespace"], namespace);
            // An export has one, and no file is a version of anything.
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("resourceVersion"));
        }
        let sources = Sources { client, files: &files };
        let ranges = sources.defaults(Kind::LIMIT_RANGE, &mut copy.notes).await?.unwrap_or_default();
        let classes = Classes {
            priority: sources.defaults(Kind::PRIORITY_CLASS, &mut copy.notes).await?,
            runtime: sources.defaults(Kind::RUNTIME_CLASS, &mut copy.notes).await?,
            storage: sources.defaults(Kind::STORAGE_CLASS, &mut copy.notes).await?,
        };
        let mut inputs =
            Self { workloads: workloads(&files, &ranges, &classes, &mut copy.notes)?, ..Self::default() };
        let namespaces: BTreeSet<_> =
            inputs.workloads.iter().map(|workload| workload.namespace.clone()).collect();
        for namespace in &namespaces {
            inputs.read_quotas(namespace, &sources, &mut copy.notes).await?;
        }
        inputs.add_storage(&sources, &classes, copy)?;
        if copy.knows_devices {
            files.iter().try_for_each(|object| devices::add_class_or_claim(object, &mut copy.state))?;
            for namespace in &namespaces {
                inputs.read_claim_templates(namespace, &sources, &mut copy.notes).await;
            }
        }
        Ok(inputs)
    }

    /// One replica of each workload.
    pub fn samples(&self) -> impl Iterator<Item = &Pod> {
        self.workloads.iter().map(|workload| &workload.sample)
    }

    /// Whether some volume is made before its pod has a node, so that where it will be is not known.
    pub fn has_unplaced_volumes(&self) -> bool {
        self.binder.has_unplaced_volumes
    }

    async fn read_quotas(
        &mut self,
        namespace: &str,
        sources: &Sources<'_>,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        ensure!(is_name(namespace), "{namespace:?} is not a namespace's name");
        let mut list = async |kind: Kind, query: &[(&str, &str)]| {
            sources.client.list::<Value>(kind, namespace, query).await.unwrap_or_else(|error| {
                notes.push(format!(
                    "The quotas of {namespace} are counted without its {}: {error}",
                    kind.plural
                ));
                Vec::new()
            })
        };
        let in_cluster = list(Kind::RESOURCE_QUOTA, &[]).await;
        let mut skipped = Vec::new();
        for quota in in_cluster.iter().chain(sources.in_files(Kind::RESOURCE_QUOTA, namespace)) {
            if !self.quotas.add(typed::<Quota>(quota)?) {
                let name = text(&quota["metadata"]["name"]);
                skipped.push(format!("The quota {namespace}/{name} is left out: its scope is not known."));
            }
        }
        // Use is counted here, since a quota in the files has no status, and the workloads replace some of these pods.
        if self.quotas.has_any_in(namespace) {
            for manifest in list(Kind::POD, &[("fieldSelector", Pod::FIELD_SELECTOR)]).await {
                let pod = Pod::deserialize(&manifest)?;
                if !self.workloads.iter().any(|workload| workload.has(&pod)) {
                    self.quotas.charge(namespace, &Usage::of_pod(&manifest["spec"])?);
                }
            }
            let mut of_claims = Usage::default();
            for claim in list(Kind::PERSISTENT_VOLUME_CLAIM, &[]).await {
                of_claims.add_claim(&claim["spec"]);
            }
            self.quotas.charge(namespace, &of_claims);
        }
        notes.extend(skipped);
        Ok(())
    }

    fn add_storage(&mut self, sources: &Sources, classes: &Classes, copy: &mut ClusterCopy) -> Result<()> {
        sources.files.iter().try_for_each(|object| storage::add_class_or_volume(object, &mut copy.state))?;
        let mut trial = copy.state.trial();
        for mut claim in sources.in_files(Kind::PERSISTENT_VOLUME_CLAIM, "").cloned() {
            classes.fill_claim(&mut claim);
            let namespace = text(&claim["metadata"]["namespace"]);
            let name = text(&claim["metadata"]["name"]);
            if storage::has_claim(namespace, name, &trial) {
                continue;
            }
            let mut usage = Usage::default();
            usage.add_claim(&claim["spec"]);
            match self.quotas.admit(namespace, &usage) {
                Ok(()) => self.binder.add_claim(&claim, namespace, name, &mut trial)?,
                Err(refusal) => copy.notes.push(format!("The claim {name} would be refused: {refusal}.")),
            }
        }
        trial.keep();
        Ok(())
    }

    async fn read_claim_templates(
        &mut self,
        namespace: &str,
        sources: &Sources<'_>,
        notes: &mut Vec<String>,
    ) {
        const KIND: Kind = Kind::RESOURCE_CLAIM_TEMPLATE;
        let needs_them = |workload: &&mut Workload| {
            workload.namespace == namespace && workload.sample.spec.has_resource_claims
        };
        let workloads: Vec<_> = self.workloads.iter_mut().filter(needs_them).collect();
        if workloads.is_empty() {
            return;
        }
        let listed = sources.client.list(KIND, namespace, &[]).await.unwrap_or_else(|error| {
            notes.push(format!("The {} of {namespace} are left out: {error}", KIND.plural));
            Vec::new()
        });
        let templates = devices::templates(listed.iter().chain(sources.in_files(KIND, namespace)));
        workloads.into_iter().for_each(|workload| workload.templates.clone_from(&templates));
    }
}

fn workloads(
    objects: &[Value],
    ranges: &[LimitRange],
    classes: &Classes,
    notes: &mut Vec<String>,
) -> Result<Vec<Workload>> {
    let mut workloads = Vec::new();
    for object in objects {
        let namespace = text(&object["metadata"]["namespace"]);
        let ranges = LimitRanges(
            ranges.iter().filter(|range| *range.metadata.namespace == *namespace).cloned().collect(),
        );
        match Workload::read(object, namespace, &ranges, classes).with_context(|| title(object))? {
            Some(workload) => workloads.push(workload),
            None if object["spec"]["template"].is_object() => {
                let [version, kind] = ["apiVersion", "kind"].map(|field| text(&object[field]));
                notes.push(format!(
                    "{} is not counted: how {version} {kind} makes pods is not known.",
                    title(object)
                ));
            }
            None => {}
        }
    }
    ensure!(!workloads.is_empty(), "the files hold no pod, and nothing that makes pods");
    Ok(workloads)
}
