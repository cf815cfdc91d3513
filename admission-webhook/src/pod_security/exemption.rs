//! Exemptions from single checks.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::CHECKS;
use crate::json::text;

/// The `spec` of a `PodSecurityExemption`. Each list that is given must match.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Exemption {
    checks: Vec<String>,
    /// As written in the pod; a `*` at the end stands for anything.
    images: Option<Vec<String>>,
    /// As `namespace/name`.
    service_accounts: Option<Vec<String>>,
    namespaces: Option<Vec<String>>,
}

impl Exemption {
    pub(crate) fn validate(&self) -> Result<()> {
        let known: Vec<_> = CHECKS.iter().map(|check| check.id).collect();
        ensure!(!self.checks.is_empty(), "spec.checks is empty");
        for check in &self.checks {
            ensure!(known.contains(&check.as_str()), "{check:?} is none of the checks {}", known.join(", "));
        }
        ensure!(
            self.images.is_some() || self.service_accounts.is_some() || self.namespaces.is_some(),
            "give images, serviceAccounts or namespaces"
        );
        for account in self.service_accounts.iter().flatten() {
            ensure!(account.contains('/'), "write the service account {account:?} as namespace/name");
        }
        for image in self.images.iter().flatten() {
            ensure!(
                !image.strip_suffix('*').unwrap_or(image).contains('*'),
                "in {image:?}, * may only come last"
            );
        }
        Ok(())
    }
}

fn allows(list: &Option<Vec<String>>, matches: impl Fn(&str) -> bool) -> bool {
    list.as_ref().is_none_or(|list| list.iter().any(|entry| matches(entry)))
}

/// Those exemptions whose namespace and service account are one pod's.
#[derive(Default)]
pub(crate) struct Exemptions<'a>(Vec<&'a Exemption>);

impl<'a> Exemptions<'a> {
    pub(crate) fn of(pod: &Value, namespace: &str, all: &'a [Exemption]) -> Self {
        let named = ["serviceAccountName", "serviceAccount"].map(|field| text(&pod["spec"][field]));
        let account = named.into_iter().find(|name| !name.is_empty()).unwrap_or("default");
        let applies = |exemption: &&Exemption| {
            allows(&exemption.namespaces, |name| name == namespace)
                && allows(&exemption.service_accounts, |name| {
                    name.split_once('/') == Some((namespace, account))
                })
        };
        Self(all.iter().filter(applies).collect())
    }

    pub(super) fn cover(&self, check: &str, container: &Value) -> bool {
        self.0.iter().any(|exemption| {
            let image = text(&container["image"]);
            let is_image = |pattern: &str| {
                pattern.strip_suffix('*').map_or(pattern == image, |start| image.starts_with(start))
            };
            // The restricted check is the one that was called `procMount` at both levels until 1.35.
            let is_check =
                |id: &String| id == check || (id == "procMount" && check == "procMount_restricted");
            exemption.checks.iter().any(is_check) && allows(&exemption.images, is_image)
        })
    }
}
