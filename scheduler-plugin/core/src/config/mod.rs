//! Reading a `KubeSchedulerConfiguration`.
//!
//! Every error starts with the path of the key at fault.
//!
//! ```
//! use podpath_scheduler_core::config::Config;
//!
//! let config = Config::parse(
//!     "
//! apiVersion: kubescheduler.config.k8s.io/v1
//! kind: KubeSchedulerConfiguration
//! profiles:
//! - schedulerName: batch
//! ",
//! )?;
//! assert_eq!(&*config.profiles[0].name, "batch");
//! # Ok::<(), anyhow::Error>(())
//! ```

mod arguments;
mod plugins;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use podpath_objects::backoff::Backoff;
use podpath_objects::duration::parse_duration;
use podpath_objects::names::SCHEDULER;
use podpath_objects::object::is_name;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Settings;

/// How long a pod keeps its room while its claims are written, and their devices made ready.
pub const DEVICE_TIMEOUT: Duration = Duration::from_secs(600);
const API_VERSION: &str = "kubescheduler.config.k8s.io/v1";

/// A `KubeSchedulerConfiguration`, checked, with its defaults filled in.
#[derive(Clone, Debug)]
pub struct Config {
    /// One for each `schedulerName` that is served.
    pub profiles: Vec<Settings>,
    /// How long a pod that failed waits.
    pub backoff: Backoff,
    /// How long a gang or a large pod waits before room is held for it. None if it never is.
    pub hold_after: Option<Duration>,
    /// `clientConnection.kubeconfig`.
    pub kubeconfig: Option<PathBuf>,
    /// From `clientConnection.qps` and `burst`.
    pub rate_limit: Option<RateLimit>,
    /// `leaderElection`.
    pub election: Election,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub interval: Duration,
    pub burst: u32,
}

/// What is unset here is left to the flags.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Election {
    /// Whether to act only while holding the Lease.
    pub leader_elect: Option<bool>,
    /// The Lease's name.
    pub resource_name: Option<String>,
    /// The Lease's namespace.
    pub resource_namespace: Option<String>,
    /// How long a candidate must see the Lease unchanged before it takes over.
    #[serde(deserialize_with = "duration")]
    pub lease_duration: Option<Duration>,
    /// How long the leader goes on after its last renewal.
    #[serde(deserialize_with = "duration")]
    pub renew_deadline: Option<Duration>,
    /// The pause between attempts to take or renew the Lease.
    #[serde(deserialize_with = "duration")]
    pub retry_period: Option<Duration>,
    resource_lock: Option<String>,
}

fn duration<'de, D: serde::Deserializer<'de>>(text: D) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(text)?;
    (text != "0s").then(|| parse_duration(&text)).transpose().map_err(serde::de::Error::custom)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    api_version: String,
    kind: String,
    profiles: Vec<Profile>,
    percentage_of_nodes_to_score: u8,
    pod_initial_backoff_seconds: Option<u32>,
    pod_max_backoff_seconds: Option<u32>,
    client_connection: Connection,
    leader_election: Election,
    extenders: Vec<Value>,
    // These tune how kube-scheduler is built, and change no decision.
    parallelism: u32,
    enable_profiling: bool,
    enable_contention_profiling: bool,
    delay_cache_until_active: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Connection {
    kubeconfig: String,
    qps: f64,
    burst: u32,
    content_type: String,
    accept_content_types: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Profile {
    scheduler_name: Option<String>,
    percentage_of_nodes_to_score: Option<u8>,
    plugins: plugins::Points,
    plugin_config: Vec<arguments::PluginConfig>,
}

impl Default for Config {
    fn default() -> Self {
        let backoff = Backoff { first: Duration::from_secs(1), limit: Duration::from_secs(10) };
        Self {
            profiles: vec![Settings::default()],
            backoff,
            hold_after: Some(Duration::from_secs(30)),
            kubeconfig: None,
            rate_limit: None,
            election: Election::default(),
        }
    }
}

impl Config {
    /// Reads and checks a file of YAML or JSON.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_bytes(&podpath_manifests::read(path, podpath_manifests::SETTINGS_MIB)?)
    }

    /// From YAML or JSON.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_bytes(text.as_bytes())
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let [document] = <[Value; 1]>::try_from(podpath_manifests::settings(bytes)?)
            .map_err(|all| anyhow!("expected one document, and found {}", all.len()))?;
        let file: File = read(document, "")?;
        ensure!(file.api_version == API_VERSION, "apiVersion: expected {API_VERSION}");
        ensure!(file.kind == "KubeSchedulerConfiguration", "kind: expected KubeSchedulerConfiguration");
        ensure!(file.extenders.is_empty(), "extenders: extenders are not supported");
        ensure!(file.percentage_of_nodes_to_score <= 100, "percentageOfNodesToScore: expected at most 100");

        let mut config = Self { election: file.leader_election.checked()?, ..Self::default() };
        let seconds = |given: Option<u32>, default| {
            given.map_or(default, |seconds| Duration::from_secs(seconds.into()))
        };
        config.backoff.first = seconds(file.pod_initial_backoff_seconds, config.backoff.first);
        config.backoff.limit = seconds(file.pod_max_backoff_seconds, config.backoff.limit);
        ensure!(!config.backoff.first.is_zero(), "podInitialBackoffSeconds: expected at least 1");
        ensure!(
            config.backoff.first <= config.backoff.limit,
            "podMaxBackoffSeconds: expected at least podInitialBackoffSeconds"
        );

        let Connection { kubeconfig, qps, burst, .. } = file.client_connection;
        config.kubeconfig = (!kubeconfig.is_empty()).then(|| kubeconfig.into());
        ensure!(qps <= 0.0 || qps >= 0.01, "clientConnection.qps: expected at least 0.01");
        let burst = if burst == 0 { 100 } else { burst };
        config.rate_limit =
            (qps > 0.0).then(|| RateLimit { interval: Duration::from_secs_f64(1.0 / qps), burst });

        let profiles = if file.profiles.is_empty() { vec![Profile::default()] } else { file.profiles };
        config.profiles.clear();
        for (index, profile) in profiles.into_iter().enumerate() {
            let settings = profile
                .settings(file.percentage_of_nodes_to_score)
                .map_err(|error| anyhow!("profiles[{index}].{error:#}"))?;
            let is_new = config.profiles.iter().all(|other| other.name != settings.name);
            ensure!(is_new, "profiles[{index}].schedulerName: {} is used twice", settings.name);
            config.profiles.push(settings);
        }
        Ok(config)
    }

    /// The name of the Lease to lead on.
    pub fn lease_name(&self) -> &str {
        self.election.resource_name.as_deref().unwrap_or(SCHEDULER)
    }

    /// An error if running with this would take kube-scheduler's pods or its Lease.
    pub fn check_leaves_stock_alone(&self) -> Result<()> {
        const HINT: &str = "choose another name, or pass --replace-default-scheduler to take its place";
        if let Some(index) = self.profiles.iter().position(|profile| &*profile.name == "default-scheduler") {
            bail!("profiles[{index}].schedulerName: default-scheduler is kube-scheduler's profile; {HINT}");
        }
        ensure!(
            self.lease_name() != "kube-scheduler",
            "leaderElection.resourceName: kube-scheduler is kube-scheduler's Lease; {HINT}"
        );
        Ok(())
    }
}

impl Election {
    fn checked(mut self) -> Result<Self> {
        let is_lease = self.resource_lock.as_deref().is_none_or(|lock| ["", "leases"].contains(&lock));
        ensure!(is_lease, "leaderElection.resourceLock: only leases is supported");
        for (key, name) in
            [("resourceName", &mut self.resource_name), ("resourceNamespace", &mut self.resource_namespace)]
        {
            name.take_if(|name| name.is_empty());
            ensure!(
                name.as_deref().is_none_or(is_name),
                "leaderElection.{key}: expected lower-case letters, digits, dashes and dots"
            );
        }
        Ok(self)
    }
}

impl Profile {
    fn settings(self, percentage: u8) -> Result<Settings> {
        let percentage_of_nodes_to_score = self.percentage_of_nodes_to_score.unwrap_or(percentage);
        ensure!(percentage_of_nodes_to_score <= 100, "percentageOfNodesToScore: expected at most 100");
        let name = Some(self.scheduler_name.as_deref().unwrap_or(SCHEDULER)).filter(|name| !name.is_empty());
        let name = name.context("schedulerName: expected a name")?.into();
        let arguments = arguments::read_all(self.plugin_config)?;
        self.plugins.apply(Settings { name, percentage_of_nodes_to_score, arguments, ..Settings::default() })
    }
}

/// Reads `value`, which is at `path`. No key may go unread, in types that are shared with the API either.
fn read<T: DeserializeOwned>(value: Value, path: &str) -> Result<T> {
    let mut unknown = None;
    let mut note = |key: serde_ignored::Path| _ = unknown.get_or_insert_with(|| spell(&key));
    let outcome = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note));
    let join = |key: &str| format!("{path}.{key}").trim_matches('.').replace("..", ".");
    match (outcome, unknown) {
        (_, Some(key)) => bail!("{}: unknown field", join(key.trim_start_matches('.'))),
        (Err(error), _) => bail!("{}: {}", join(&error.path().to_string()), error.inner()),
        (Ok(read), None) => Ok(read),
    }
}

fn spell(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path;
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", spell(parent)),
        Path::Map { parent, key } => format!("{}.{key}", spell(parent)),
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            spell(parent)
        }
    }
}
