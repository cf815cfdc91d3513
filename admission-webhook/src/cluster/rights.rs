//! Asking the apiserver what the webhook itself may do.

use anyhow::Result;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;
use podpath_client::api::{Client, Error};

pub(crate) async fn is_allowed(client: &Client, action: ResourceAttributes) -> Result<bool, Error> {
    let spec =
        SelfSubjectAccessReviewSpec { resource_attributes: Some(action), non_resource_attributes: None };
    let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
    let answer = Api::all(client.kube()).create(&PostParams::default(), &review).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
