//! What goes wrong. Each fault ends by putting back what it took away.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use http::StatusCode;
use nix::sys::signal::Signal;
use tokio::time::sleep;

use super::{Soak, history};
use crate::cluster::{Cluster, Stage, metric};
use crate::host;
use crate::proxy::{self, Proxy};
use crate::wait::eventually;

/// The stages that run as two replicas, behind the proxy.
pub const LED: [Stage; 2] = [Stage::Controllers, Stage::Scheduler];
const TIMEOUT: Duration = Duration::from_secs(3);
const BAD_SPELL: Duration = Duration::from_secs(6);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Its leader, if it has one.
    Kill(Stage),
    /// Its leader, until the other replica has taken over.
    Freeze(Stage),
    RestartApiserver,
    CompactEtcd,
    RestartContainerd,
    DelayReplies,
    DropReplies,
    Throttle,
}

impl Fault {
    pub fn all() -> Vec<Self> {
        let others = [
            Self::RestartApiserver,
            Self::CompactEtcd,
            Self::RestartContainerd,
            Self::DelayReplies,
            Self::DropReplies,
            Self::Throttle,
        ];
        Stage::ALL.map(Self::Kill).into_iter().chain(LED.map(Self::Freeze)).chain(others).collect()
    }
}

/// The proxy, and the fault that it deals out to a third of all requests.
pub struct Weather {
    proxy: Proxy,
    fault: Arc<Mutex<Option<Fault>>>,
}

impl Weather {
    pub fn start(cluster: &Cluster, random: fastrand::Rng) -> Result<Self> {
        let (fault, random) = (Arc::<Mutex<Option<Fault>>>::default(), Mutex::new(random));
        let current = fault.clone();
        let proxy = cluster.proxy(move |_| {
            let mut random = random.lock().unwrap_or_else(PoisonError::into_inner);
            match current.lock().unwrap_or_else(PoisonError::into_inner).filter(|_| random.u8(..3) == 0) {
                Some(Fault::DelayReplies) if random.bool() => {
                    proxy::Fault::Delay(Duration::from_millis(random.u64(..1000)))
                }
                Some(Fault::DelayReplies) => proxy::Fault::DelayReply(TIMEOUT.mul_f32(random.f32() * 1.5)),
                Some(Fault::DropReplies) => proxy::Fault::DropReply,
                Some(Fault::Throttle) => proxy::Fault::Reject(StatusCode::TOO_MANY_REQUESTS),
                _ => proxy::Fault::None,
            }
        })?;
        Ok(Self { proxy, fault })
    }

    fn set(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap_or_else(PoisonError::into_inner) = fault;
    }
}

pub fn replica_label(stage: Stage, replica: u16) -> String {
    format!("{}-{replica}", stage.program())
}

fn admin_port(stage: Stage, replica: u16) -> u16 {
    stage.admin_port() + 100 * (1 + replica)
}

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

    /// Returns the moment from which a leader's last writes may land late, if the fault has one.
    pub(super) async fn inflict(&self, fault: Fault, random: &mut fastrand::Rng) -> Result<Option<Instant>> {
        let (cluster, sandbox) = (self.cluster, self.cluster.sandbox());
        match fault {
            Fault::Kill(stage) if LED.contains(&stage) => {
                self.start_replica(stage, self.leader_among(stage, &[0, 1]).await?)?;
                return Ok(Some(Instant::now()));
            }
            Fault::Freeze(stage) => {
                let leader = self.leader_among(stage, &[0, 1]).await?;
                sandbox.signal(&replica_label(stage, leader), Signal::SIGSTOP)?;
                self.leader_among(stage, &[1 - leader]).await?;
                // The successor gets to work before the old leader wakes.
                sleep(Duration::from_secs(2)).await;
                sandbox.signal(&replica_label(stage, leader), Signal::SIGCONT)?;
                return Ok(Some(Instant::now()));
            }
            Fault::Kill(stage) => cluster.start_stage(stage).await?,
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
        Ok(None)
    }
}
