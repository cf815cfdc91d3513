//! A webhook may deny with a code that the apiserver uses for "gone" or "exists". It is a failure like any other.

use anyhow::Result;
use podpath_e2e::cluster::{self, Spec, Stage};
use serde_json::json;

use crate::controllers::mirror::{Fields, View};
use crate::controllers::scenarios::scenarios;
use crate::controllers::space::Space;
use crate::controllers::webhook::{self, deny_pods};

#[test]
fn a_denial_is_reported_and_tried_again_whatever_its_code() {
    cluster::test(Spec::apiserver_with([Stage::Controllers]), async |cluster| {
        scenarios!(
            cluster,
            a_delete_is_denied_as_a_conflict,
            a_delete_is_denied_as_not_found,
            a_create_is_denied_as_existing,
        )
    });
}

async fn a_delete_is_denied_as_a_conflict(space: &Space<'_>) -> Result<()> {
    scale_from_two(space, 1, (409, "Conflict"), "FailedDelete").await
}

async fn a_delete_is_denied_as_not_found(space: &Space<'_>) -> Result<()> {
    scale_from_two(space, 1, (404, "NotFound"), "FailedDelete").await
}

async fn a_create_is_denied_as_existing(space: &Space<'_>) -> Result<()> {
    scale_from_two(space, 3, (409, "AlreadyExists"), "FailedCreate").await
}

async fn scale_from_two(space: &Space<'_>, to: i64, denial: (u16, &'static str), reason: &str) -> Result<()> {
    space.deploy("v1", 2, json!({})).await?;
    space.complete().await?;
    let _webhook = deny_pods(space, denial.0, denial.1).await?;
    space.edit(json!({"replicas": to})).await?;
    let failure = |view: &View| view.deployment().condition("ReplicaFailure").clone();
    space.until("the failure is shown", |view| failure(view)["reason"] == reason).await?;
    space.event(reason, "denied the request: not now").await?;
    assert!(
        space.cluster.sandbox().log(Stage::Controllers.program())?.contains(&format!("{}/web-", space.name))
    );

    webhook::remove(space).await?;
    space.run_until("the failure is gone", |view| view.is_complete() && failure(view).is_null()).await
}
