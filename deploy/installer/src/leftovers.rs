//! Objects that Helm has lost track of. After a step that failed half way, Helm compares with the wrong revision.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::{DaemonSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta};
use podpath_client::api::Request;
use serde::Deserialize;
use serde_json::json;

use crate::release::{Release, delete};

const HELM_RELEASE_ANNOTATION: &str = "meta.helm.sh/release-name";
/// An object that Argo CD has taken over from Helm keeps Helm's annotations.
const ARGO_TRACKING_ANNOTATION: &str = "argocd.argoproj.io/tracking-id";

#[derive(Deserialize)]
struct Object {
    metadata: ObjectMeta,
}

fn is_helms(metadata: &ObjectMeta, release: &Release) -> bool {
    let annotation = |key| metadata.annotations.as_ref()?.get(key);
    annotation(HELM_RELEASE_ANNOTATION) == Some(&release.name)
        && annotation(ARGO_TRACKING_ANNOTATION).is_none()
}

pub(crate) async fn helm_owns_the_workloads(release: &Release) -> Result<bool> {
    let daemon_sets = release.own::<DaemonSet>().await?.into_iter().map(|set| set.metadata);
    let stateful_sets = release.own::<StatefulSet>().await?.into_iter().map(|set| set.metadata);
    Ok(daemon_sets.chain(stateful_sets).all(|metadata| is_helms(&metadata, release)))
}

/// Deletes the objects at `paths` that Helm made for this release. A user's own object of such a name stays.
pub(crate) async fn delete_objects(paths: &[String], release: &Release) -> Result<()> {
    for path in paths {
        let delete = async {
            let read = Request::get(path.clone()).metadata_only();
            let Object { metadata } = release.client.fetch(&read).await?;
            if is_helms(&metadata, release) {
                let options = json!({"preconditions": {"uid": metadata.uid}}).to_string();
                release.client.send(&Request::new(http::Method::DELETE, path.clone(), options)).await?;
                tracing::info!(path, "deleted what an earlier revision left");
            }
            Ok::<_, podpath_client::api::Error>(())
        };
        match delete.await {
            Err(error) if !error.is_not_found() => {
                return Err(error).context(format!("cannot delete {path}"));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Helm keeps the Job of a hook that failed, for its log.
pub(crate) async fn delete_failed_hooks(release: &Release) -> Result<()> {
    for job in release.own::<Job>().await? {
        let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        if conditions.any(|condition| condition.type_ == "Failed" && condition.status == "True") {
            delete(&release.api::<Job>(), &job.name_any(), DeleteParams::background()).await?;
        }
    }
    Ok(())
}
