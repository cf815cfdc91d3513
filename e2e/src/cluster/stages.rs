//! Starting and stopping our five stages.

use anyhow::{Result, ensure};

use super::Cluster;
use super::control_plane::path_flag;
use super::stage::{CNI_BINARIES, CONTAINERD_SOCKET, SHIM_SOCKET, Stage};
use crate::host;

const WEBHOOK_FLAGS: [&str; 3] =
    ["--register=podpath", "--url=https://127.0.0.1:8443", "--namespace=podpath-system"];

impl Cluster {
    /// Starts the stage, in place of a running one, and waits until it is ready.
    pub async fn start_stage(&self, stage: Stage) -> Result<()> {
        self.start_stage_with(stage, &[]).await
    }

    /// As [`Cluster::start_stage`], with further flags. A `--kubeconfig=` among them replaces the stage's own.
    pub async fn start_stage_with(&self, stage: Stage, extra: &[&str]) -> Result<()> {
        let program = stage.program();
        let port = stage.admin_port();
        let binary = host::binary(program)?;
        // A Prometheus on the control plane can reach the nodes' ports too.
        let admin = format!("--admin-address=0.0.0.0:{port}");
        let machines = match stage {
            Stage::Cni => {
                const KUBECONFIG: &str = "/etc/kubernetes/podpath-node.kubeconfig";
                for node in self.nodes() {
                    host::write_private(&node.path(KUBECONFIG), self.credentials.kubeconfig(program)?)?;
                    self.start_on_node(
                        node,
                        &[&[program, "--kubeconfig", KUBECONFIG, &admin], extra].concat(),
                    )?;
                }
                self.nodes()
            }
            Stage::Shim => {
                let command =
                    [&[program, "--listen", SHIM_SOCKET, "--runtime", CONTAINERD_SOCKET, &admin], extra]
                        .concat();
                self.nodes().iter().try_for_each(|node| self.start_on_node(node, &command))?;
                self.nodes()
            }
            Stage::Webhook | Stage::Controllers | Stage::Scheduler => {
                let mut command = vec![binary.display().to_string(), admin];
                if !extra.iter().any(|flag| flag.starts_with("--kubeconfig=")) {
                    command.push(path_flag("kubeconfig", &self.kubeconfig_for(program)?));
                }
                if stage == Stage::Webhook {
                    self.add_from_chart("WebhookConfiguration").await?;
                    command.extend(WEBHOOK_FLAGS.map(String::from));
                    command.push(path_flag("tls-cert-file", &self.credentials.pki("webhook.crt")));
                    command.push(path_flag("tls-private-key-file", &self.credentials.pki("webhook.key")));
                    command.push(path_flag("tls-ca-file", &self.credentials.pki("ca.crt")));
                }
                // A cluster without nodes starts no controller manager, so its tests need not wait for a probe.
                let says_itself = extra.iter().any(|flag| flag.starts_with("--stock-check="));
                if stage == Stage::Controllers && self.nodes().is_empty() && !says_itself {
                    command.push("--stock-check=false".to_owned());
                }
                command.extend(extra.iter().map(ToString::to_string));
                let spans = self.span_file(program)?;
                command.extend(spans.as_ref().map(|_| "--spans".to_owned()));
                self.sandbox.start_printing_to(spans, self.control(), program, &command)?;
                std::slice::from_ref(self.control())
            }
        };
        for machine in machines {
            self.until(&format!("{program} is ready"), async || machine.http_get(port, "/readyz").map(drop))
                .await?;
        }
        if stage == Stage::Webhook {
            self.until_webhook_is_called().await?;
        }
        Ok(())
    }

    /// Waits until both of our controllers are in `state`, such as `active` or `stock_runs`.
    pub async fn until_controllers_are(&self, state: &str) -> Result<()> {
        self.until(&format!("the controllers' state is {state}"), async || {
            let count =
                self.metric_of(Stage::Controllers, "podpath_controllers_state", &[&format!("\"{state}\"")])?;
            ensure!(count == 2.0, "that holds for {count} of the two");
            Ok(())
        })
        .await
    }

    /// Stops the stage in good order. The CNI plugin is no daemon, so its binary is taken away too.
    pub fn stop_stage(&self, stage: Stage) -> Result<()> {
        let program = stage.program();
        let labels = match stage {
            Stage::Shim | Stage::Cni => {
                self.nodes().iter().map(|node| format!("{}-{program}", node.name)).collect()
            }
            Stage::Webhook | Stage::Controllers | Stage::Scheduler => vec![program.to_owned()],
        };
        for label in labels {
            let status = self.sandbox.terminate(&label)?;
            ensure!(status.success(), "{label} ended with {status}");
        }
        for node in self.nodes().iter().filter(|_| stage == Stage::Cni) {
            std::fs::remove_file(node.path(CNI_BINARIES).join("podpath-cni"))?;
        }
        Ok(())
    }
}
