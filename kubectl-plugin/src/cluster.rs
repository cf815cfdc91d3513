//! Reading from the apiserver, with the caller's own rights.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use podpath_client::api::{Client, Limits, Request, kube_client, load_kubeconfig};
use podpath_daemon::Metrics;
use podpath_objects::duration::parse_duration;
use podpath_objects::object::{Kind, is_name};
use serde::de::DeserializeOwned;

/// Where the chart's instructions put podpath.
const USUAL_NAMESPACE: &str = "podpath-system";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    namespace: Option<String>,

    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    user: Option<String>,

    /// A group to act as, with --as; may be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "user")]
    groups: Vec<String>,

    /// The UID to act as, with --as
    #[arg(long = "as-uid", global = true, value_name = "UID", requires = "user")]
    uid: Option<String>,

    /// The deadline of each request. A bare number is in seconds, and 0 means none
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", value_parser = request_timeout)]
    request_timeout: Duration,

    /// The namespace that podpath is installed in
    #[arg(long, global = true, value_name = "NAME", value_parser = object_name)]
    #[arg(env = "PODPATH_NAMESPACE", default_value = USUAL_NAMESPACE)]
    podpath_namespace: String,
}

pub(crate) struct Cluster {
    pub client: Client,
    pub namespace: String,
    /// It is from the command line, and not from the context.
    pub is_namespace_given: bool,
    pub podpath_namespace: String,
    /// What kubectl needs to reach this cluster, which need not be the current context's.
    pub kubectl_flags: Vec<String>,
}

impl ClusterArgs {
    fn kubectl_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(path) = &self.kubeconfig {
            flags.extend(["--kubeconfig".to_owned(), path.display().to_string()]);
        }
        if let Some(context) = &self.context {
            flags.extend(["--context".to_owned(), context.clone()]);
        }
        flags
    }
}

impl Cluster {
    pub(crate) async fn connect(args: &ClusterArgs) -> Result<Self> {
        let loaded = load_kubeconfig(args.kubeconfig.as_deref(), args.context.as_deref()).await;
        let mut config = loaded.context("cannot load the kubeconfig")?;
        let user = &mut config.auth_info;
        user.impersonate = args.user.clone().or(user.impersonate.take());
        user.impersonate_uid = args.uid.clone().or(user.impersonate_uid.take());
        if !args.groups.is_empty() {
            user.impersonate_groups = Some(args.groups.clone());
        }
        let namespace = args.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let limits = Limits { concurrency: 16, deadline: args.request_timeout };
        let kube = kube_client(config, "kubectl-podpath").context("cannot use the kubeconfig")?;
        let client = Client::new(kube, limits, &Metrics::default()).repeating_reads();
        Ok(Self {
            client,
            namespace,
            is_namespace_given: args.namespace.is_some(),
            podpath_namespace: args.podpath_namespace.clone(),
            kubectl_flags: args.kubectl_flags(),
        })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<T> {
        match self.client.fetch(&Request::get(kind.path(&self.namespace, name))).await {
            Err(error) if error.is_not_found() => bail!("{error} in the namespace {:?}", self.namespace),
            outcome => Ok(outcome?),
        }
    }
}

/// Names go into request paths.
pub(crate) fn object_name(text: &str) -> Result<String> {
    ensure!(is_name(text), "{text:?} is not an object's name");
    Ok(text.to_owned())
}

/// Reads the flag as kubectl does.
fn request_timeout(text: &str) -> Result<Duration, String> {
    const NO_DEADLINE: Duration = Duration::from_secs(365 * 24 * 3600);
    match text.parse::<u32>() {
        _ if text.trim_end_matches(['h', 'm', 's']) == "0" => Ok(NO_DEADLINE),
        Ok(seconds) => parse_duration(&format!("{seconds}s")),
        Err(_) => parse_duration(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_spelt_as_for_kubectl() {
        let year = 365 * 24 * 3600;
        for (text, seconds) in [
            ("30", Some(30)),
            ("1m30s", Some(90)),
            ("0", Some(year)),
            ("0s", Some(year)),
            ("-1", None),
            ("soon", None),
        ] {
            assert_eq!(request_timeout(text).ok(), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
