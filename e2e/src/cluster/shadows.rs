//! The scheduler and the controllers as shadows, with the rights that the chart gives them.

use anyhow::Result;
use podpath_objects::json::text;

use super::control_plane::path_flag;
use super::{Cluster, Stage, chart, metric};
use crate::host;

pub(super) const ACCOUNT: &str = "podpath-shadow";

#[derive(Clone, Copy, Debug)]
pub enum Shadow {
    Scheduler,
    Controllers,
}

impl Shadow {
    pub const BOTH: [Self; 2] = [Self::Scheduler, Self::Controllers];

    /// Of its daemon on the control plane, and of its stage in the chart.
    pub fn label(self) -> &'static str {
        match self {
            Self::Scheduler => "shadow-scheduler",
            Self::Controllers => "shadow-controllers",
        }
    }

    pub fn admin_port(self) -> u16 {
        9120 + self as u16
    }

    fn stage(self) -> Stage {
        match self {
            Self::Scheduler => Stage::Scheduler,
            Self::Controllers => Stage::Controllers,
        }
    }
}

impl Cluster {
    /// Starts both, and waits until they are ready.
    pub async fn start_shadows(&self, extra: &[&str]) -> Result<()> {
        let rendered = chart::template(&self.tools, "helm", &["--set=shadow.enabled=true", "--no-hooks"])?;
        for object in podpath_manifests::objects(rendered.as_bytes())? {
            if text(&object["kind"]).contains("Role") {
                self.apply(&object.to_string()).await?;
            }
        }
        for shadow in Shadow::BOTH {
            let mut command = vec![
                host::binary(shadow.stage().program())?.display().to_string(),
                path_flag("kubeconfig", &self.kubeconfig_for(ACCOUNT)?),
                format!("--admin-address=127.0.0.1:{}", shadow.admin_port()),
                "--shadow".to_owned(),
            ];
            command.extend(extra.iter().map(ToString::to_string));
            self.sandbox.start(self.control(), shadow.label(), &command)?;
            let is_ready = async || self.control().http_get(shadow.admin_port(), "/readyz").map(drop);
            self.until("the shadow is ready", is_ready).await?;
        }
        Ok(())
    }

    /// How many of its comparisons have had this `result`.
    pub fn comparisons(&self, shadow: Shadow, result: &str) -> Result<f64> {
        let metrics = self.control().http_get(shadow.admin_port(), "/metrics")?;
        Ok(metric(&metrics, "podpath_shadow_comparisons_total", &[&format!("\"{result}\"")]))
    }
}
