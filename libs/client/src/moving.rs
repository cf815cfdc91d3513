//! Finding the pods that have left their ReplicaSets for a move.

use podpath_objects::labels::Labels;
use podpath_objects::moving::{HASH_LABEL, Moving};
use podpath_objects::object::{Kind, Meta};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::{Client, Error};

#[derive(Deserialize)]
struct Pod {
    metadata: Meta<Labels>,
}

/// In all namespaces, without those that are terminating.
pub async fn pods_that_are_moving(client: &Client) -> Result<Vec<(Meta<Labels>, Moving)>, Error> {
    let mut found = Vec::new();
    let take = |json: &RawValue| {
        let Pod { metadata } = serde_json::from_str(json.get())?;
        if let Some(moving) = Moving::of(&metadata).filter(|_| metadata.deletion_timestamp.is_none()) {
            found.push((metadata, moving));
        }
        Ok(())
    };
    client.each(Kind::POD, "", &[("labelSelector", &format!("!{HASH_LABEL}"))], take).await?;
    Ok(found)
}
