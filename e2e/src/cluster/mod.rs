//! Kubernetes in a sandbox, with each stage ours or stock.

mod access;
mod beside;
pub mod chart;
mod control_plane;
mod credentials;
mod image;
mod network;
mod node;
mod shadows;
mod spans;
mod stage;
mod stages;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::RwLock;

use anyhow::{Result, bail};
use podpath_client::api::{Client, Limits, kube_client, load_kubeconfig};
use podpath_daemon::Metrics;

pub use self::access::metric;
pub use self::control_plane::ONLY_STOCK_CONTROLLERS;
pub(crate) use self::control_plane::WITHOUT_STOCK_CONTROLLERS;
use self::credentials::Credentials;
pub(crate) use self::node::BRIDGE;
pub use self::node::{LEASES, leases};
pub use self::shadows::Shadow;
pub(crate) use self::stage::BESIDE_STOCK;
pub use self::stage::{
    CNI_BINARIES, CONTAINERD_SOCKET, MOVE, PROMPT_READINESS, PULL_AHEAD, SHIM_SOCKET, Stage,
};
use crate::host::{self, shell_word};
use crate::sandbox::{Machine, Sandbox};
use crate::tools::Tools;
use crate::wait::{PATIENCE, eventually};

/// What to start.
#[derive(Clone, Debug, Default)]
pub struct Spec {
    /// A random one if unset.
    pub name: Option<String>,
    /// With none, only etcd, the apiserver and those of `ours` that need no node are started.
    pub nodes: u8,
    /// The stages that podpath plays; the others are stock.
    pub ours: BTreeSet<Stage>,
    pub apiserver_flags: Vec<String>,
    pub manager_flags: Vec<String>,
    /// No Kubernetes at all: only the registry, and containerd on each node.
    pub runtimes_only: bool,
    /// Have every stage of ours write spans. [`Cluster::serve_spans`] makes them readable.
    pub spans: bool,
}

impl Spec {
    /// Two nodes, and all five stages ours.
    pub fn full() -> Self {
        Self { nodes: 2, ours: Stage::ALL.into(), ..Self::default() }
    }

    /// etcd and the apiserver, with `ours` beside them.
    pub fn apiserver_with(ours: impl IntoIterator<Item = Stage>) -> Self {
        Self { ours: ours.into_iter().collect(), ..Self::default() }
    }
}

/// A running cluster. Dropping it removes it; a panic saves its logs first.
pub struct Cluster {
    spec: Spec,
    tools: Tools,
    credentials: Credentials,
    kube: kube::Client,
    client: Client,
    chart_objects: OnceLock<Vec<serde_json::Value>>,
    sandbox: Sandbox,
}

impl Cluster {
    pub async fn start(spec: Spec) -> Result<Self> {
        Self::start_reporting(spec, |_| {}).await
    }

    /// Starts a cluster, and tells `report` of each part as it comes up.
    pub async fn start_reporting(spec: Spec, report: impl Fn(&str)) -> Result<Self> {
        let cluster = Self::prepare(spec).await?;
        match cluster.boot(report).await {
            Ok(()) => Ok(cluster),
            Err(error) => Err(cluster.explain(error)),
        }
    }

    /// etcd, the apiserver, and machines on which nothing runs.
    pub(crate) async fn start_with_bare_nodes(nodes: u8) -> Result<Self> {
        let cluster = Self::prepare(Spec { nodes, ..Spec::default() }).await?;
        cluster.connect_machines()?;
        cluster.start_api().await.map_err(|error| cluster.explain(error))?;
        Ok(cluster)
    }

    async fn start_api(&self) -> Result<()> {
        self.start_etcd()?;
        self.start_apiserver().await?;
        self.prepare_api().await
    }

    async fn prepare(spec: Spec) -> Result<Self> {
        let tools = Tools::ensure()?;
        let sandbox = Sandbox::create(spec.name.as_deref(), spec.nodes)?;
        let credentials = Credentials::create(sandbox.layout())?;
        let kube =
            kube_client(load_kubeconfig(Some(&credentials.admin_kubeconfig()), None).await?, "podpath-e2e")?;
        let client =
            Client::new(kube.clone(), Limits { concurrency: 32, deadline: PATIENCE }, &Metrics::default());
        Ok(Self { spec, tools, credentials, kube, client, chart_objects: OnceLock::new(), sandbox })
    }

    async fn boot(&self, report: impl Fn(&str)) -> Result<()> {
        self.connect_machines()?;
        self.make_span_folders()?;
        if self.spec.runtimes_only {
            return self.start_runtimes().await;
        }
        self.start_api().await?;
        report("etcd and kube-apiserver are ready");
        if !self.nodes().is_empty() {
            let controllers =
                if self.is_ours(Stage::Controllers) { WITHOUT_STOCK_CONTROLLERS } else { "--controllers=*" };
            let extra = self.spec.manager_flags.iter().map(String::as_str);
            self.start_controller_manager(&[controllers].into_iter().chain(extra).collect::<Vec<_>>())?;
            self.start_stock_scheduler(&[])?;
            self.start_runtimes().await?;
        }
        for stage in &self.spec.ours {
            self.start_stage(*stage).await?;
        }
        if !self.nodes().is_empty() {
            self.start_kubelets().await?;
            report(&format!("{} nodes are Ready", self.nodes().len()));
            if self.is_ours(Stage::Controllers) {
                self.until_controllers_are("active").await?;
                report("the stock Deployment and ReplicaSet controllers are off, and ours have taken over");
            }
        }
        Ok(())
    }

    /// As [`eventually`], but gives up at once if a daemon has died.
    pub(crate) async fn until(&self, what: &str, mut attempt: impl AsyncFnMut() -> Result<()>) -> Result<()> {
        let died = eventually(what, async || match attempt().await {
            Ok(()) => Ok(None),
            Err(error) => {
                self.sandbox.first_exited().filter(|(_, status)| !status.success()).map(Some).ok_or(error)
            }
        });
        let Some((label, status)) = died.await? else { return Ok(()) };
        let log = self.sandbox.log(&label)?;
        bail!("{label} ended with {status}: {}", log.lines().last().unwrap_or_default())
    }

    /// Saves the logs, and adds their place to `error`.
    pub(crate) fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match self.sandbox.save_logs(&format!("{error:#}\n")) {
            Ok(logs) => anyhow::anyhow!("{error:#}\nThe cluster's logs are in {}", logs.display()),
            Err(_) => error,
        }
    }

    pub fn is_ours(&self, stage: Stage) -> bool {
        self.spec.ours.contains(&stage)
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    pub fn tools(&self) -> &Tools {
        &self.tools
    }

    pub fn control(&self) -> &Machine {
        &self.sandbox.layout().control
    }

    pub fn nodes(&self) -> &[Machine] {
        &self.sandbox.layout().nodes
    }

    /// A file in the cluster's state folder, which the host and the control plane both see.
    pub fn file(&self, name: &str) -> PathBuf {
        self.sandbox.layout().dir.join(name)
    }

    /// Leaves the cluster running after this process, and says how to use and stop it.
    pub fn keep(mut self) -> Result<String> {
        self.sandbox.keep()?;
        let layout = self.sandbox.layout();
        let program = shell_word(host::binary("podpath-e2e")?);
        Ok(format!(
            "The cluster is still up. To use it from this shell:\n\n\
             \x20 export KUBECONFIG={} PATH={}:\"$PATH\"\n\
             \x20 kubectl get pods -o wide\n\
             \x20 helm list\n\n\
             Its logs are in {}. To stop it:\n\n\
             \x20 {program} down {}\n",
            shell_word(self.credentials.admin_kubeconfig()),
            shell_word(self.tools.conda().join("bin")),
            layout.logs().display(),
            layout.name,
        ))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.explain(anyhow::anyhow!("A test failed.")));
        }
    }
}

static CORES: RwLock<()> = RwLock::new(());

/// Runs a test on a cluster of its own, and panics if it fails.
#[track_caller]
pub fn test(spec: Spec, body: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    beside_others(on_cluster(spec, body));
}

/// As [`test`], with no other cluster beside it. It is for what holds only while no program waits seconds for a core, such
/// as a short Lease, or kube-proxy's hearing of a pod's end in time.
#[track_caller]
pub fn test_alone(spec: Spec, body: impl AsyncFnOnce(&Cluster) -> Result<()>) {
    let _own = CORES.write();
    run_test(on_cluster(spec, body));
}

async fn on_cluster(spec: Spec, body: impl AsyncFnOnce(&Cluster) -> Result<()>) -> Result<()> {
    let cluster = Cluster::start(spec).await?;
    body(&cluster).await.map_err(|error| cluster.explain(error))
}

#[track_caller]
pub(crate) fn beside_others(test: impl Future<Output = Result<()>>) {
    let _shared = CORES.read();
    run_test(test);
}

#[track_caller]
fn run_test(test: impl Future<Output = Result<()>>) {
    let run = || tokio::runtime::Runtime::new()?.block_on(test);
    if let Err(error) = run() {
        panic!("{error:#}");
    }
}
