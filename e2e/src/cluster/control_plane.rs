//! etcd and the stock control plane. Flags that a caller adds come last, and so win.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use podpath_client::api::Request;

use super::network::{CONTROL_ADDRESS, POD_RANGE, SERVICE_RANGE};
use super::{Cluster, chart, credentials};
use crate::host::write_private;

pub(crate) const WITHOUT_STOCK_CONTROLLERS: &str =
    "--controllers=*,-deployment-controller,-replicaset-controller";
/// Stock's Deployment and ReplicaSet controllers alone, without their rate limit.
pub const ONLY_STOCK_CONTROLLERS: [&str; 3] = [
    "--controllers=deployment-controller,replicaset-controller",
    "--kube-api-qps=5000",
    "--kube-api-burst=5000",
];

pub(super) fn path_flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

impl Cluster {
    pub(super) fn start_etcd(&self) -> Result<()> {
        let flags = [
            &path_flag("data-dir", &self.file("etcd/data")),
            "--quota-backend-bytes=8000000000",
            "--log-level=warn",
        ];
        let command = [&self.tools.debian_program("usr/bin/etcd")[..], &flags.map(OsString::from)].concat();
        self.start_go_program("etcd", command)
    }

    /// Starts the apiserver, in place of one that runs, and waits until it is ready.
    pub async fn start_apiserver(&self) -> Result<()> {
        let pki = |flag, file| path_flag(flag, &self.credentials.pki(file));
        let flags = [
            "--etcd-servers=http://127.0.0.1:2379",
            &format!("--advertise-address={CONTROL_ADDRESS}"),
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            "--authorization-mode=Node,RBAC",
            "--allow-privileged",
            "--enable-aggregator-routing",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-account-issuer=https://kubernetes.default.svc",
            &pki("tls-cert-file", "apiserver.crt"),
            &pki("tls-private-key-file", "apiserver.key"),
            &pki("token-auth-file", "tokens.csv"),
            &pki("service-account-key-file", "service-account.pub"),
            &pki("service-account-signing-key-file", "service-account.key"),
        ];
        let extra: Vec<_> = self.spec.apiserver_flags.iter().map(String::as_str).collect();
        self.start_stock("kube-apiserver", &flags, &extra)?;
        let ready = async || Ok(self.client.send(&Request::get("/readyz".into())).await.map(drop)?);
        self.until("the apiserver is ready", ready).await
    }

    pub(super) async fn prepare_api(&self) -> Result<()> {
        self.until("the default namespace takes pods", async || self.add_service_account("default").await)
            .await?;
        self.create_namespace(chart::NAMESPACE, serde_json::json!({})).await?;
        self.add_from_chart("Role").await
    }

    /// Starts the daemon `kube-controller-manager`, in place of one that runs.
    pub fn start_controller_manager(&self, extra: &[&str]) -> Result<()> {
        let flags = [
            &path_flag("kubeconfig", &self.kubeconfig_for(credentials::CONTROLLER_MANAGER)?),
            "--secure-port=0",
            "--use-service-account-credentials",
            "--node-monitor-period=1s",
            "--allocate-node-cidrs",
            &format!("--cluster-cidr={POD_RANGE}"),
            &path_flag("service-account-private-key-file", &self.credentials.pki("service-account.key")),
            &path_flag("root-ca-file", &self.credentials.pki("ca.crt")),
            &path_flag("flex-volume-plugin-dir", &self.file("volume-plugins")),
        ];
        self.start_stock("kube-controller-manager", &flags, extra)
    }

    /// Starts the daemon `kube-scheduler`, in place of one that runs.
    pub fn start_stock_scheduler(&self, extra: &[&str]) -> Result<()> {
        let kubeconfig = path_flag("kubeconfig", &self.kubeconfig_for(credentials::SCHEDULER)?);
        self.start_stock("kube-scheduler", &[&kubeconfig, "--secure-port=0"], extra)
    }

    fn start_stock(&self, program: &str, flags: &[&str], extra: &[&str]) -> Result<()> {
        let mut command = vec![self.tools.program(program).into_os_string()];
        command.extend(flags.iter().chain(extra).map(OsString::from));
        self.start_go_program(program, command)
    }

    /// Collecting garbage less often saves the tests much of their CPU. Benchmarks, which need a release build,
    /// measure stock as it comes.
    fn start_go_program(&self, label: &str, mut command: Vec<OsString>) -> Result<()> {
        if cfg!(debug_assertions) {
            command.splice(..0, ["env", "GOGC=400", "GODEBUG=madvdontneed=0"].map(OsString::from));
        }
        self.sandbox.start(self.control(), label, &command)
    }

    /// A kubeconfig with the rights of `user`, for a process on the control plane. `admin` has them all;
    /// each of our stages is the service account named as its program.
    pub fn kubeconfig_for(&self, user: &str) -> Result<PathBuf> {
        let path = self.credentials.pki(&format!("{}.kubeconfig", user.replace(':', "-")));
        if !path.exists() {
            write_private(&path, self.credentials.kubeconfig(user)?)?;
        }
        Ok(path)
    }
}
