//! Finding and reading a kubeconfig, for the daemons and the kubectl plugin alike.

use std::path::Path;

use anyhow::{Context, Result};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

/// Loads `context`, or the current one, from `file`.
///
/// Without a file it looks at `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
pub async fn load_kubeconfig(file: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
    match file {
        Some(file) => {
            from_file(file, &options).await.with_context(|| format!("--kubeconfig {}", file.display()))
        }
        None if context.is_some() => Ok(Config::from_kubeconfig(&options).await?),
        None => Config::infer().await.context("no --kubeconfig was given, and none could be inferred"),
    }
}

async fn from_file(file: &Path, options: &KubeConfigOptions) -> Result<Config> {
    let kubeconfig = Kubeconfig::read_from(file)?;
    Ok(Config::from_custom_kubeconfig(kubeconfig, options).await?)
}
