//! What goes wrong.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use http::StatusCode;

use super::drains::Mover;
use crate::cluster::{Cluster, Stage};
use crate::proxy::{self, Proxy};

/// The stages that run as two replicas, behind the proxy.
pub(super) const LED: [Stage; 2] = [Stage::Controllers, Stage::Scheduler];
pub(super) const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    /// Its leader, if it has one.
    Kill(Stage),
    /// Its leader, until the other replica has taken over.
    Freeze(Stage),
    /// In a rollout that has traffic.
    ControllerManager(Outage),
    /// The scheduler's leader, while it binds a gang and again while it evicts it.
    KillAmidGangs,
    /// Of the node whose pod has traffic.
    Drain(Mover),
    RestartApiserver,
    CompactEtcd,
    RestartContainerd,
    DelayReplies,
    DropReplies,
    Throttle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Outage {
    Frozen,
    Restarted,
}

impl Fault {
    pub(super) fn all() -> Vec<Self> {
        let others = [
            Self::ControllerManager(Outage::Frozen),
            Self::ControllerManager(Outage::Restarted),
            Self::KillAmidGangs,
            Self::Drain(Mover::Lives),
            Self::Drain(Mover::IsKilled),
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
pub(super) struct Weather {
    pub proxy: Proxy,
    fault: Arc<Mutex<Option<Fault>>>,
}

impl Weather {
    pub(super) fn start(cluster: &Cluster, random: fastrand::Rng) -> Result<Self> {
        let fault = Arc::<Mutex<Option<Fault>>>::default();
        let random = Mutex::new(random);
        let current = fault.clone();
        let proxy = cluster.proxy(move |request| {
            if *current.lock().unwrap_or_else(PoisonError::into_inner) == Some(Fault::KillAmidGangs)
                && super::gangs::is_held_up(request)
            {
                return proxy::Fault::Hang;
            }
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

    pub(super) fn set(&self, fault: Option<Fault>) {
        *self.fault.lock().unwrap_or_else(PoisonError::into_inner) = fault;
    }
}

pub(super) fn replica_label(stage: Stage, replica: u16) -> String {
    format!("{}-{replica}", stage.program())
}

pub(super) fn admin_port(stage: Stage, replica: u16) -> u16 {
    stage.admin_port() + 100 * (1 + replica)
}
