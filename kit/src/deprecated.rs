//! Released items that something else has superseded. Each is re-exported where it was.

use std::path::Path;

/// Loads the current context of a kubeconfig.
#[deprecated(note = "use `load_kubeconfig`")]
pub async fn load_config(kubeconfig: Option<&Path>) -> anyhow::Result<kube::Config> {
    crate::api::load_kubeconfig(kubeconfig, None).await
}
