//! Making a fault happen. Each ends by putting back what it took away.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use tokio::time::sleep;

use super::faults::{Fault, LED, TIMEOUT, admin_port, replica_label};
use super::{Soak, history};
use crate::cluster::{Stage, metric};
use crate::host;
use crate::wait::eventually;

const BAD_SPELL: Duration = Duration::from_secs(6);

impl Soak<'_> {
    pub(super) fn start_replica(&self, stage: Stage, replica: u16) -> Result<()> {
        let command = [
            &host::binary(stage.program())?.display().to_string(),
            &self.cluster.kubeconfig_flag(&self.weather.proxy)?,
            &format!("--admin-address=127.0.0.1:{}", admin_port(stage, replica)),
            &format!("--kube-api-timeout={TIMEOUT:?}"),
            "--leader-elect-lease-duration=6s",
            "--leader-elect-renew-deadline=4s",
            "--leader-elect-retry-period=1s",
        ];
        self.cluster.sandbox().start(self.cluster.control(), &replica_label(stage, replica), &command)
    }

    async fn leader_among(&self, stage: Stage, replicas: &[u16]) -> Result<u16> {
        let leads = |replica: &&u16| {
            let metrics = self.cluster.control().http_get(admin_port(stage, **replica), "/metrics");
            metrics.is_ok_and(|metrics| metric(&metrics, "podpath_leader", &[]) == 1.0)
        };
        eventually(&format!("{} has a leader", stage.program()), async || {
            replicas.iter().find(leads).copied().context("it has none")
        })
        .await
    }

    /// Returns the moment of its death.
    pub(super) async fn kill_leader(&self, stage: Stage) -> Result<Range<Instant>> {
        let leader = self.leader_among(stage, &[0, 1]).await?;
        let before = Instant::now();
        self.start_replica(stage, leader)?;
        Ok(before..Instant::now())
    }

    /// Returns the times at whose ends a leader's last writes may land late, or another scheduler's go unreviewed.
    pub(super) async fn inflict(
        &self,
        fault: Fault,
        random: &mut fastrand::Rng,
    ) -> Result<Vec<Range<Instant>>> {
        let cluster = self.cluster;
        let sandbox = self.cluster.sandbox();
        match fault {
            Fault::Kill(stage) if LED.contains(&stage) => {
                return Ok(vec![self.kill_leader(stage).await?]);
            }
            Fault::KillAmidGangs => return self.kill_amid_gangs().await,
            Fault::Freeze(stage) => {
                let leader = self.leader_among(stage, &[0, 1]).await?;
                let frozen = Instant::now();
                sandbox.signal(&replica_label(stage, leader), Signal::SIGSTOP)?;
                self.leader_among(stage, &[1 - leader]).await?;
                // The successor gets to work before the old leader wakes.
                sleep(Duration::from_secs(2)).await;
                sandbox.signal(&replica_label(stage, leader), Signal::SIGCONT)?;
                // A review that a frozen scheduler does not answer is let through after its timeout.
                let unreviewed = (stage == Stage::Scheduler).then(|| frozen..frozen + Duration::from_secs(2));
                return Ok(unreviewed.into_iter().chain([Instant::now()..Instant::now()]).collect());
            }
            Fault::Kill(stage) => cluster.start_stage(stage).await?,
            Fault::ControllerManager(outage) => {
                let goes_first = random.bool();
                self.under_traffic(async || self.roll_through(outage, goes_first).await).await?;
            }
            Fault::Drain(mover) => self.under_traffic(async || self.drain_served(mover).await).await?,
            Fault::RestartApiserver => cluster.start_apiserver().await?,
            Fault::CompactEtcd => {
                let relists = || {
                    LED.iter()
                        .flat_map(|stage| [0, 1].map(|replica| sandbox.log(&replica_label(*stage, replica))))
                        .map(|log| {
                            log.map(|log| {
                                log.matches("listing again").count() + log.matches("leading").count()
                            })
                        })
                        .sum::<Result<usize>>()
                };
                // With the apiserver goes its cache, which would otherwise still serve the old revisions.
                sandbox.kill("kube-apiserver")?;
                let before = relists()?;
                history::compact(cluster.control())?;
                cluster.start_apiserver().await?;
                eventually("the stages list again", async || {
                    ensure!(relists()? > before);
                    Ok(())
                })
                .await?;
            }
            Fault::RestartContainerd => {
                cluster.start_containerd(random.choice(cluster.nodes()).context("no node")?)?
            }
            Fault::DelayReplies | Fault::DropReplies | Fault::Throttle => {
                self.weather.set(Some(fault));
                sleep(BAD_SPELL).await;
                self.weather.set(None);
            }
        }
        Ok(Vec::new())
    }
}
