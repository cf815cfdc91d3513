//! The files' objects, completed with what the cluster has.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use podpath_client::api::Client;
use podpath_objects::json::{merged, text};
use podpath_objects::names::SCHEDULER_LABEL;
use podpath_objects::object::{Kind, is_name};
use podpath_objects::watched::Watched;
use podpath_rules::classes::Classes;
use podpath_rules::limit_range::LimitRanges;
use podpath_rules::quota::{Quota, Quotas, Usage};
use podpath_rules::workload::templates_in;
use podpath_scheduler_core::model::{ElasticQuota, Key, NativeGroup, Object, Pod, Resources, Spelling};
use podpath_schema::defaults;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::manifests::{self, title};
use super::sources::{Sources, typed};
use super::storage::{self, Binder};
use super::workload::{Admission, Workload, built_in_kind};
use super::{MAX_PODS, devices, gangs};
use crate::copy::is_stocks;
use crate::{ClusterCopy, Owners};

#[derive(Default)]
pub struct Inputs {
    /// What the files ask about, or what decides the count, and could not be taken into account.
    pub not_judged: Vec<String>,
    /// How many Node objects the files have.
    pub nodes: usize,
    pub(super) workloads: Vec<Workload>,
    pub(super) quotas: Quotas,
    pub(super) binder: Binder,
    /// The `minResources` of each PodGroup.
    pub(super) least_free: HashMap<Key, Resources>,
}

impl Inputs {
    /// Reads the workloads and their quotas, and adds the files' nodes, storage, devices and PodGroups to `copy`. An
    /// object that names no namespace is in `namespace`.
    pub async fn read(
        mut files: Vec<Value>,
        namespace: &str,
        client: &Client,
        copy: &mut ClusterCopy,
    ) -> Result<Self> {
        manifests::prepare(&mut files, namespace, client).await?;
        let mut inputs = Self::default();
        let sources = Sources { client, files: &files };
        let classes = Rc::new(Classes {
            priority: classes(Kind::PRIORITY_CLASS, &sources, &mut copy.notes).await?,
            runtime: classes(Kind::RUNTIME_CLASS, &sources, &mut copy.notes).await?,
            storage: classes(Kind::STORAGE_CLASS, &sources, &mut copy.notes).await?,
        });
        inputs.read_workloads(&sources, &classes).await?;
        inputs.follow_autoscalers(&files);
        inputs.add_nodes_and_namespaces(&sources, copy)?;
        inputs.read_quotas(&sources, &copy.owners).await?;
        inputs.add_storage(&sources, &classes, copy)?;
        if copy.knows_devices {
            files.iter().try_for_each(|object| devices::add_class_or_claim(object, &mut copy.state))?;
            inputs.read_claim_templates(&sources).await;
        }
        inputs.read_pod_groups(&sources, copy).await?;
        inputs.read_elastic_quotas(&sources, copy).await?;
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

    fn namespaces(&self, is_meant: impl Fn(&Workload) -> bool) -> BTreeSet<String> {
        self.workloads.iter().filter(|it| is_meant(it)).map(|it| it.namespace.clone()).collect()
    }

    /// Of a kind that decides the count.
    async fn list(&mut self, kind: Kind, namespace: &str, sources: &Sources<'_>) -> Vec<Value> {
        let (objects, error) = sources.all(kind, namespace).await;
        self.not_judged.extend(error.map(|error| format!("the {} of {namespace}: {error}", kind.plural)));
        objects
    }

    async fn read_workloads(&mut self, sources: &Sources<'_>, classes: &Rc<Classes>) -> Result<()> {
        let mut admissions = HashMap::new();
        for object in sources.files {
            let kind = built_in_kind(object);
            if kind.is_none() && templates_in(object).is_empty() {
                continue;
            }
            let namespace = text(&object["metadata"]["namespace"]);
            ensure!(is_name(namespace), "{namespace:?} is not a namespace's name");
            if !admissions.contains_key(namespace) {
                let ranges = LimitRanges(typed(&self.list(Kind::LIMIT_RANGE, namespace, sources).await)?);
                let scheduler = routed_to(namespace, sources).await;
                admissions.insert(
                    namespace,
                    Admission { ranges: ranges.into(), classes: classes.clone(), scheduler },
                );
            }
            let mut object = object.clone();
            if let Some(kind) = kind.filter(|kind| *kind != Kind::POD)
                && let Err(error) = manifests::apply_to_running(&mut object, kind, sources.client).await
            {
                self.not_judged
                    .push(format!("what {} keeps of its running namesake: {error}", title(&object)));
            }
            match Workload::read(&object, admissions[namespace].clone()).with_context(|| title(&object))? {
                Some(workload) => {
                    if workload.names_a_runtime_class() && classes.runtime.is_none() {
                        self.not_judged
                            .push(format!("the RuntimeClass of {}, which may not be listed", title(&object)));
                    }
                    self.workloads.push(workload);
                }
                None => {
                    self.not_judged.push(format!("{}: how many pods it makes is not known", title(&object)))
                }
            }
        }
        Ok(())
    }

    /// A HorizontalPodAutoscaler holds its workload between its bounds.
    fn follow_autoscalers(&mut self, files: &[Value]) {
        for autoscaler in files.iter().filter(|object| object["kind"] == "HorizontalPodAutoscaler") {
            let spec = &autoscaler["spec"];
            let target = &spec["scaleTargetRef"];
            let is_meant = |it: &&mut Workload| {
                autoscaler["metadata"]["namespace"] == it.namespace
                    && target["kind"] == it.kind
                    && target["name"] == it.name
            };
            let Some(workload) = self.workloads.iter_mut().find(is_meant) else {
                self.not_judged
                    .push(format!("{}: its workload is not among those counted", title(autoscaler)));
                continue;
            };
            let bound = |field: &str| usize::deserialize(&spec[field]).unwrap_or(1).min(MAX_PODS);
            workload.most_replicas = Some(bound("maxReplicas"));
            // An autoscaler leaves a workload at zero alone.
            if workload.replicas > 0 {
                workload.replicas = workload.replicas.min(bound("maxReplicas")).max(bound("minReplicas"));
            }
        }
    }

    fn add_nodes_and_namespaces(&mut self, sources: &Sources, copy: &mut ClusterCopy) -> Result<()> {
        for kind in [Kind::NODE, Kind::NAMESPACE] {
            for object in sources.in_files(kind, "") {
                let name = text(&object["metadata"]["name"]);
                let mut made =
                    merged(object.clone(), json!({"metadata": {"uid": format!("{}/{name}", kind.name)}}));
                if kind == Kind::NODE {
                    // kubelet gives every node this label.
                    made = merged(json!({"metadata": {"labels": {"kubernetes.io/hostname": name}}}), made);
                    self.nodes += 1;
                }
                defaults::apply(&mut made);
                copy.add(&made).with_context(|| title(object))?;
            }
        }
        Ok(())
    }

    async fn read_quotas(&mut self, sources: &Sources<'_>, owners: &Owners) -> Result<()> {
        for namespace in &self.namespaces(|_| true) {
            for quota in typed::<Quota>(&self.list(Kind::RESOURCE_QUOTA, namespace, sources).await)? {
                let name = quota.metadata.name.clone();
                if !self.quotas.add(quota) {
                    self.not_judged.push(format!("the quota {namespace}/{name}: its scope is not known"));
                }
            }
            if !self.quotas.has_any_in(namespace) {
                continue;
            }
            // Use is counted here, since a quota in the files has no status, and the workloads replace some pods.
            let charge = |json: &RawValue| {
                let manifest: Value = serde_json::from_str(json.get())?;
                let pod = Pod::deserialize(&manifest)?;
                if !self.workloads.iter().any(|workload| workload.has(&pod, owners)) {
                    self.quotas.charge(namespace, &Usage::of_pod(&manifest["spec"])?);
                }
                Ok(())
            };
            sources
                .client
                .each(Kind::POD, namespace, &[("fieldSelector", Pod::FIELD_SELECTOR)], charge)
                .await?;
            let mut of_claims = Usage::default();
            let in_cluster = Sources { files: &[], ..*sources };
            for claim in self.list(Kind::PERSISTENT_VOLUME_CLAIM, namespace, &in_cluster).await {
                of_claims.add_claim(&claim["spec"]);
            }
            self.quotas.charge(namespace, &of_claims);
        }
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

    async fn read_claim_templates(&mut self, sources: &Sources<'_>) {
        for namespace in self.namespaces(|workload| workload.sample.spec.has_resource_claims) {
            let templates = devices::templates(
                self.list(Kind::RESOURCE_CLAIM_TEMPLATE, &namespace, sources).await.iter(),
            );
            for workload in self.workloads.iter_mut().filter(|workload| workload.namespace == namespace) {
                workload.templates.clone_from(&templates);
            }
        }
    }

    async fn read_elastic_quotas(&mut self, sources: &Sources<'_>, copy: &mut ClusterCopy) -> Result<()> {
        for namespace in self.namespaces(|workload| !is_stocks(&workload.sample)) {
            if let Some(team) = copy.state.teams.get(&namespace.as_str().into()) {
                copy.state.delete(team.header().uid);
            }
            for quota in self.list(ElasticQuota::KIND, &namespace, sources).await {
                let uid = format!("quota/{namespace}/{}", text(&quota["metadata"]["name"]));
                let made = merged(quota, json!({"metadata": {"uid": uid}}));
                copy.add(&merged(made, json!({"kind": ElasticQuota::KIND.name})))?;
            }
        }
        Ok(())
    }

    async fn read_pod_groups(&mut self, sources: &Sources<'_>, copy: &mut ClusterCopy) -> Result<()> {
        self.samples().for_each(|pod| copy.state.gangs.note_pod(pod));
        for workload in
            self.workloads.iter().filter(|it| it.sample.group().is_some() && gangs::of(it).is_none())
        {
            copy.notes
                .push(format!("{} names a PodGroup, which its scheduler does not read.", workload.title()));
        }
        for namespace in self.namespaces(|workload| gangs::of(workload).is_some()) {
            for kind in Object::GANG_KINDS {
                let is_named = |gang: Key| Spelling::of(&gang.1).kind() == Some(kind);
                if !self.workloads.iter().filter_map(gangs::of).any(is_named) {
                    continue;
                }
                for (name, group) in self.pod_groups(kind, &namespace, sources).await {
                    let uid = format!("{}/{namespace}/{name}", kind.api_version);
                    let made = merged(group, json!({"metadata": {"uid": uid}}));
                    let object = Object::read(kind, &made.to_string()).with_context(|| title(&made))?;
                    if let Object::PodGroup(group) = &object {
                        self.least_free.insert(group.metadata.key(), group.spec.min_resources.clone());
                    }
                    copy.state.apply(object);
                }
            }
        }
        Ok(())
    }

    /// By name. Kubernetes' own kind may be served, or written in a file, in any of several versions.
    async fn pod_groups(
        &mut self,
        kind: Kind,
        namespace: &str,
        sources: &Sources<'_>,
    ) -> BTreeMap<String, Value> {
        let versions = if kind == NativeGroup::KIND { NativeGroup::VERSIONS.to_vec() } else { vec![kind] };
        let mut groups = Vec::new();
        for version in &versions {
            groups.extend(self.list(*version, namespace, &Sources { files: &[], ..*sources }).await);
        }
        self.not_judged.dedup();
        groups.extend(versions.iter().flat_map(|version| sources.in_files(*version, namespace)).cloned());
        groups.into_iter().map(|group| (text(&group["metadata"]["name"]).to_owned(), group)).collect()
    }
}

/// None, with a note, if the cluster's cannot be listed.
async fn classes<T: DeserializeOwned>(
    kind: Kind,
    sources: &Sources<'_>,
    notes: &mut Vec<String>,
) -> Result<Option<Vec<T>>> {
    match sources.all(kind, "").await {
        (objects, None) => typed(&objects).map(Some),
        (_, Some(error)) => {
            notes.push(format!("The defaults from {} are left out: {error}", kind.plural));
            Ok(None)
        }
    }
}

/// The scheduler that the namespace's label names.
async fn routed_to(namespace: &str, sources: &Sources<'_>) -> Option<String> {
    let named = [("fieldSelector", &*format!("metadata.name={namespace}"))];
    let listed: Vec<Value> = sources.client.list(Kind::NAMESPACE, "", &named).await.unwrap_or_default();
    let given = sources.in_files(Kind::NAMESPACE, "").filter(|it| it["metadata"]["name"] == namespace);
    given.chain(&listed).find_map(|it| it["metadata"]["labels"][SCHEDULER_LABEL].as_str()).map(str::to_owned)
}
