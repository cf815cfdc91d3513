//! Why a pod or a node stays.

use std::fmt;

use podpath_objects::object::Reference;
use podpath_rules::amount;
use podpath_scheduler_core::model::{Resource, Text};
use podpath_scheduler_core::reason::Reason;

use super::facts::SAFE_TO_EVICT;

/// What keeps a node.
#[derive(Clone, Debug)]
pub enum Cause {
    Pod(Reference, Hold),
    Annotation(&'static str),
    ControlPlane,
    NotReady,
    /// It is cordoned, and has no pod to move.
    AlreadyFree,
    Headroom(Resource, u8),
    LastNode,
    NotTried,
}

/// What keeps a pod on its node.
#[derive(Clone, Debug)]
pub enum Hold {
    Annotation(&'static str),
    Bare,
    Job,
    /// Of this kind, which may not make the pod again.
    OtherController(Box<str>),
    Gang,
    /// In the volume of this name.
    LocalData(Box<str>),
    Budget(Box<str>),
    TwoBudgets,
    NamesItsNode,
    ToleratesCordon,
    OtherScheduler(Text),
    NeededNearby,
    NodeNotReady,
    /// With the commonest reasons first.
    NoNode(Vec<Reason>),
    /// It would land on nodes with other taints, and take their headroom.
    TakesHeadroom,
    NoBetterNode,
}

impl Cause {
    /// A name that stays the same between releases.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Annotation(_) | Self::Pod(_, Hold::Annotation(_)) => "annotation",
            Self::ControlPlane => "control-plane",
            Self::NotReady | Self::Pod(_, Hold::NodeNotReady) => "not-ready",
            Self::AlreadyFree => "already-free",
            Self::Headroom(..) | Self::LastNode | Self::Pod(_, Hold::TakesHeadroom) => "headroom",
            Self::NotTried => "not-tried",
            Self::Pod(_, Hold::Bare) => "bare-pod",
            Self::Pod(_, Hold::Job) => "job",
            Self::Pod(_, Hold::OtherController(_)) => "other-controller",
            Self::Pod(_, Hold::Gang) => "gang",
            Self::Pod(_, Hold::LocalData(_)) => "local-data",
            Self::Pod(_, Hold::Budget(_) | Hold::TwoBudgets) => "budget",
            Self::Pod(_, Hold::NamesItsNode | Hold::ToleratesCordon) => "comes-back",
            Self::Pod(_, Hold::OtherScheduler(_)) => "other-scheduler",
            Self::Pod(_, Hold::NoNode(_) | Hold::NoBetterNode | Hold::NeededNearby) => "no-node",
        }
    }

    /// False if a plan might have done more, had it known more or searched on.
    pub fn is_judged(&self) -> bool {
        !matches!(self, Self::NotTried | Self::Pod(_, Hold::OtherScheduler(_)))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(pod, hold) => write!(f, "the pod {pod} {hold}"),
            Self::Annotation(name) => write!(f, "it has the annotation {name}"),
            Self::ControlPlane => f.write_str("it runs the control plane"),
            Self::NotReady => f.write_str("it is not ready"),
            Self::AlreadyFree => f.write_str("it is cordoned and empty, so it can be removed as it is"),
            Self::Headroom(resource, percent) => {
                let resource =
                    if *resource == Resource::Pods { "pod slots" } else { amount::name(resource.name()) };
                match percent {
                    0 => write!(f, "the other nodes would run out of {resource}"),
                    _ => {
                        write!(f, "the other nodes would have less than {percent}% of their {resource} free")
                    }
                }
            }
            Self::LastNode => f.write_str("it is the last node with no taint"),
            Self::NotTried => f.write_str("the search ended at its limit first"),
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Annotation(name) => write!(f, "has the annotation {name}"),
            Self::Bare => f.write_str("has no controller to make it again"),
            Self::Job => f.write_str("belongs to a Job, and would lose its work"),
            Self::OtherController(kind) => write!(f, "belongs to a {kind}, which may not make it again"),
            Self::Gang => f.write_str("belongs to a gang"),
            Self::LocalData(volume) => {
                write!(f, "would lose the data in its volume {volume} ({SAFE_TO_EVICT}: \"true\" lets it go)")
            }
            Self::Budget(name) => write!(f, "has the budget {name}, which allows no disruption"),
            Self::TwoBudgets => f.write_str("has two disruption budgets, and such a pod cannot be evicted"),
            Self::NamesItsNode => f.write_str("would come back, since its template names the node"),
            Self::ToleratesCordon => f.write_str("may come back, since it tolerates a cordon"),
            Self::OtherScheduler(name) => write!(f, "is placed by {name}, whose profile is not known"),
            Self::NeededNearby => {
                f.write_str("is the only one nearby that others' required affinity selects")
            }
            Self::NodeNotReady => f.write_str("is on a node that is not ready"),
            Self::NoNode(reasons) if reasons.is_empty() => f.write_str("would find no node"),
            Self::NoNode(reasons) => {
                write!(
                    f,
                    "would find no node: {}",
                    Vec::from_iter(reasons.iter().map(Reason::to_string)).join(", ")
                )
            }
            Self::TakesHeadroom => f.write_str("would take the headroom of nodes with other taints"),
            Self::NoBetterNode => f.write_str("may land on a node that is no better"),
        }
    }
}
