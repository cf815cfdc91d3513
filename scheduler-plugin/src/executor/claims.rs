//! Writes to ResourceClaims, and finding out for certain what came of them.
//!
//! Each names the claim's version. One that got no clear answer may still be on its way, so it ends only once
//! the claim has another version. Until then the planner goes on counting its devices.

use http::Method;
use jiff::Timestamp;
use podpath_client::api::{Error, Request};
use podpath_objects::names::FENCE_ANNOTATION;
use podpath_objects::object::{MetaOnly, Version, format_time};
use podpath_objects::watched::Watched;
use podpath_protobuf::reply::MEDIA_TYPE as PROTOBUF;
use podpath_scheduler_core::model::{Allocation, EXTENDED_ANNOTATION, FINALIZER, Pod, ResourceClaim};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::bind::Pauses;
use super::lane::Lane;
use super::raw_claim::ClaimEdit;
use super::{Executor, is_gone};
use crate::planner::ClaimWrite;

/// A claim, and the version that the next request is for.
struct Target<'a> {
    claim: &'a ResourceClaim,
    version: Version,
    lane: &'a Lane,
    field_manager: &'a str,
}

impl Executor<'_> {
    /// The claim after the write, or after another's that got in first. An error if it did not and will not hold.
    pub(super) async fn write_claim(
        &self,
        claim: &ResourceClaim,
        write: &ClaimWrite,
        holds_up: bool,
    ) -> Result<ResourceClaim, String> {
        let lane = if holds_up { &self.binder } else { &self.gang_binder };
        let mut target = Target {
            claim,
            version: claim.metadata.resource_version,
            lane,
            field_manager: self.field_manager,
        };
        let error = match target.write(write).await {
            Ok(written) => return Ok(written),
            Err(error) => error,
        };
        if !error.is_conflict() && !is_gone(&error) && !matches!(error, Error::NotLeader) {
            let claim = claim.metadata.reference(ResourceClaim::KIND);
            tracing::warn!(%claim, error = error.to_string(), "cannot write a ResourceClaim");
        }
        // A claim that is created late has no devices, and serves the pod's next attempt.
        if !claim.exists() || !(error.is_ambiguous() || error.is_conflict()) {
            return Err(error.to_string());
        }
        let target = Target { lane: &self.general, ..target };
        self.while_stalled(holds_up, target.settle(&error)).await.ok_or_else(|| error.to_string())
    }
}

impl Target<'_> {
    async fn write(&mut self, write: &ClaimWrite) -> Result<ResourceClaim, Error> {
        match write {
            ClaimWrite::Create { owner } => {
                let collection = ResourceClaim::KIND.collection(&self.claim.metadata.namespace);
                self.lane.fetch(&Request::post(collection, &extended_claim(self.claim, owner))).await
            }
            ClaimWrite::Reserve { allocation, consumers } => {
                let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
                let mut operations = vec![set("/status/reservedFor", json!(consumers))];
                if let Some(allocation) = allocation {
                    self.add_finalizer().await?;
                    operations.push(set("/status/allocation", as_json(allocation)));
                }
                operations.push(set("/metadata/resourceVersion", json!(self.version)));
                // A merge patch would drop each null from a driver's config.
                let request = Request::json_patch(self.path() + "/status", &operations.into())
                    .query("fieldManager", self.field_manager);
                match allocation {
                    Some(_) => self.lane.fetch(&request).await,
                    None => self.patch_or_edit(&request, ClaimEdit::ReserveFor(consumers)).await,
                }
            }
            ClaimWrite::Withdraw { others } => {
                let request = self.patch("/status", json!({"status": {"reservedFor": others}}));
                self.patch_or_edit(&request, ClaimEdit::ReserveFor(others)).await
            }
            ClaimWrite::Clear => {
                let status = json!({"allocation": null, "reservedFor": null, "devices": null});
                self.lane.fetch(&self.patch("/status", json!({"status": status}))).await
            }
            ClaimWrite::Delete => self.delete().await,
        }
    }

    /// It goes first and alone, since the status endpoint drops it, and a claim without it is never freed.
    async fn add_finalizer(&mut self) -> Result<(), Error> {
        if self.claim.has_finalizer() {
            return Ok(());
        }
        let finalizers: Vec<_> = self.claim.finalizers.iter().map(|it| &**it).chain([FINALIZER]).collect();
        let request = self.patch("", json!({"metadata": {"finalizers": finalizers}})).metadata_only();
        self.version = self
            .patch_or_edit::<MetaOnly>(&request, ClaimEdit::AddFinalizer(FINALIZER))
            .await?
            .metadata
            .resource_version;
        Ok(())
    }

    /// kube-controller-manager would keep it for as long as its pod is pending, so the finalizer is ours to take.
    async fn delete(&mut self) -> Result<ResourceClaim, Error> {
        if !self.claim.terminating {
            let preconditions = json!({"uid": self.claim.metadata.uid, "resourceVersion": self.version});
            let options = json!({"preconditions": preconditions}).to_string();
            let deleted: ResourceClaim =
                self.lane.fetch(&Request::new(Method::DELETE, self.path(), options)).await?;
            if !deleted.has_finalizer() {
                return Ok(ResourceClaim { terminating: true, ..deleted });
            }
            self.version = deleted.metadata.resource_version;
        }
        let others: Vec<_> = self.claim.finalizers.iter().filter(|it| &***it != FINALIZER).collect();
        self.lane.fetch(&self.patch("", json!({"metadata": {"finalizers": others}}))).await
    }

    /// The claim, if it has moved on. None if the write that failed with `error` has not held, and cannot.
    async fn settle(&self, error: &Error) -> Option<ResourceClaim> {
        let mut pauses = Pauses::default();
        loop {
            match self.lane.fetch::<ResourceClaim>(&Request::get(self.path())).await {
                Ok(current) if current.metadata.uid != self.claim.metadata.uid => return None,
                Ok(current) if current.metadata.resource_version != self.version => return Some(current),
                Err(error) if is_gone(&error) => return None,
                _ if !error.is_ambiguous() || self.fence().await => return None,
                _ => pauses.take().await,
            }
        }
    }

    /// True if that gave the claim a new version.
    async fn fence(&self) -> bool {
        let version = self.version.to_string();
        let patch = json!({"metadata": {"annotations": {FENCE_ANNOTATION: version}}});
        let fenced = self
            .patch_or_edit::<MetaOnly>(
                &self.patch("", patch).metadata_only(),
                ClaimEdit::Annotate(FENCE_ANNOTATION, &version),
            )
            .await;
        fenced.is_ok_and(|fenced| fenced.metadata.resource_version != self.version)
    }

    /// Only the apiserver's refusal tells that a claim has parameters which no patch leaves as they are.
    async fn patch_or_edit<T: DeserializeOwned>(
        &self,
        patch: &Request,
        edit: ClaimEdit<'_>,
    ) -> Result<T, Error> {
        let refusal = match self.lane.fetch(patch).await {
            Err(error) if error.code() == Some(422) => error,
            patched => return patched,
        };
        let stored = self.lane.read(&Request::get(self.path()).accept(PROTOBUF)).await?;
        let subresource = if matches!(edit, ClaimEdit::ReserveFor(_)) { "/status" } else { "" };
        let body = edit.applied_to(&stored, self.version).ok_or(refusal)?;
        self.lane.put(self.path() + subresource, PROTOBUF, body).await
    }

    fn path(&self) -> String {
        self.claim.metadata.reference(ResourceClaim::KIND).path()
    }

    fn patch(&self, subresource: &str, mut patch: Value) -> Request {
        patch["metadata"]["resourceVersion"] = json!(self.version);
        Request::merge_patch(self.path() + subresource, &patch)
    }
}

fn as_json(allocation: &Allocation) -> Value {
    let mut json = json!({"devices": allocation.devices});
    if let Some(selector) = &allocation.node_selector {
        let terms = selector.node_selector_terms.iter();
        let terms =
            terms.map(|it| json!({"matchExpressions": it.match_expressions, "matchFields": it.match_fields}));
        json["nodeSelector"] = json!({"nodeSelectorTerms": Vec::from_iter(terms)});
    }
    if allocation.has_binding_conditions() {
        json["allocationTimestamp"] = json!(format_time(Timestamp::now()));
    }
    json
}

fn extended_claim(claim: &ResourceClaim, pod: &Pod) -> Value {
    let mut requests = Vec::new();
    for option in claim.spec.requests.iter().flat_map(|request| &request.options) {
        let exactly =
            json!({"deviceClassName": option.class, "allocationMode": "ExactCount", "count": option.count});
        requests.push(json!({"name": option.name, "exactly": exactly}));
    }
    let owner = &pod.metadata;
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": owner.name, "uid": owner.uid, "controller": true});
    json!({
        "metadata": {
            "name": claim.metadata.name,
            "annotations": {EXTENDED_ANNOTATION: "true"},
            "finalizers": [FINALIZER],
            "ownerReferences": [owner],
        },
        "spec": {"devices": {"requests": requests}},
    })
}
