//! The cluster's version, which is what `latest` means in a Pod Security label.

use std::time::Duration;

use anyhow::{Context, Result};
use podpath_client::api::{Client, Request};
use serde::Deserialize;
use tokio::sync::watch;

use crate::pod_security::NEWEST_MINOR;

const PERIOD: Duration = Duration::from_secs(60);
const AFTER_A_FAILURE: Duration = Duration::from_secs(2);
/// Until the cluster has said. No later version is stricter.
const ASSUMED_MINOR: u32 = 34;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    minor: String,
    /// An apiserver that acts as an older one says so here.
    emulation_minor: Option<String>,
}

pub(crate) async fn read(client: &Client) -> Result<u32> {
    let info: Info = client.fetch(&Request::get("/version".to_owned())).await?;
    let minor = info.emulation_minor.filter(|minor| !minor.is_empty()).unwrap_or(info.minor);
    // Managed clusters say such as "34+".
    minor.trim_end_matches('+').parse().with_context(|| format!("{minor:?} is not a minor version"))
}

pub(crate) fn too_new(minor: u32) -> String {
    format!(
        "the cluster's version, v1.{minor}, is not known here: latest means the Pod Security checks of v1.{NEWEST_MINOR}"
    )
}

/// Follows the cluster through upgrades.
pub(crate) struct Minor(watch::Receiver<Option<u32>>);

impl Minor {
    pub(crate) fn follow(client: Client) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            while !sender.is_closed() {
                let minor = read(&client).await;
                let last = *sender.borrow();
                if let (Err(error), None) = (&minor, last) {
                    let error = format!("{error:#}");
                    tracing::warn!(
                        error,
                        "cannot read the cluster's version; for now, latest means v1.{ASSUMED_MINOR}"
                    );
                }
                if let Ok(newer) = minor
                    && newer > NEWEST_MINOR
                    && last != Some(newer)
                {
                    tracing::warn!("{}", too_new(newer));
                }
                let pause = if minor.is_ok() { PERIOD } else { AFTER_A_FAILURE };
                sender.send_replace(minor.ok().or(last).or(Some(ASSUMED_MINOR)));
                tokio::time::sleep(pause).await;
            }
        });
        Self(receiver)
    }

    /// Waits for the first attempt to read it.
    pub(crate) async fn get(&self) -> u32 {
        if let Some(minor) = *self.0.borrow() {
            return minor;
        }
        let first = self.0.clone().wait_for(Option::is_some).await.map(|minor| *minor);
        first.ok().flatten().unwrap_or(ASSUMED_MINOR)
    }
}
