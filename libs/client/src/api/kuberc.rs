//! Which credential plugins the user's kuberc allows.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    credential_plugin_policy: Option<Policy>,
    credential_plugin_allowlist: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
enum Policy {
    #[serde(alias = "")]
    AllowAll,
    DenyAll,
    Allowlist,
}

#[derive(Deserialize)]
struct Entry {
    command: Option<PathBuf>,
    /// What kubectl 1.35 calls the command.
    name: Option<PathBuf>,
}

pub(super) fn ensure_allowed(command: &str) -> Result<()> {
    let Some(file) = file() else { return Ok(()) };
    let is_allowed = allows(&file, command.as_ref()).with_context(|| file.display().to_string())?;
    ensure!(
        is_allowed,
        "the credentialPluginPolicy of {} does not allow the credential plugin {command}",
        file.display()
    );
    Ok(())
}

fn file() -> Option<PathBuf> {
    let named = std::env::var_os("KUBERC").filter(|name| !name.is_empty());
    let is_disabled = std::env::var("KUBECTL_KUBERC").is_ok_and(|value| value.eq_ignore_ascii_case("false"));
    if is_disabled || named.as_ref().is_some_and(|name| name == "off") {
        return None;
    }
    let usual = || Some(std::env::home_dir()?.join(".kube").join("kuberc")).filter(|file| file.exists());
    named.map(PathBuf::from).or_else(usual)
}

fn allows(file: &Path, command: &Path) -> Result<bool> {
    let documents =
        podpath_manifests::settings(&podpath_manifests::read(file, podpath_manifests::SETTINGS_MIB)?)?;
    let document = documents.into_iter().find(|document| document["kind"] == "Preference");
    let preference: Preference =
        document.map(serde_path_to_error::deserialize).transpose()?.unwrap_or_default();
    let allowlist = preference.credential_plugin_allowlist;
    match preference.credential_plugin_policy {
        Some(Policy::Allowlist) => {
            let mut entries =
                allowlist.into_iter().flatten().filter_map(|entry| entry.command.or(entry.name));
            Ok(entries.any(|entry| resolve(&entry) == resolve(command)))
        }
        policy => {
            ensure!(
                allowlist.is_none(),
                "credentialPluginAllowlist needs the credentialPluginPolicy Allowlist"
            );
            Ok(!matches!(policy, Some(Policy::DenyAll)))
        }
    }
}

/// A bare name means the file that PATH gives.
fn resolve(command: &Path) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| command.components().count() == 1).unwrap_or_default();
    let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join(command));
    candidates.find(|file| file.is_file()).unwrap_or_else(|| command.to_owned())
}
