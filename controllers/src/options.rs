//! The flags that are the controllers' own.

use std::time::Duration;

use clap::ArgAction::Set;
use clap::ValueEnum;
use podpath_objects::duration::parse_duration;
use podpath_objects::object::Kind;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Options {
    /// The controllers to run. All but deployment and replicaset work beside stock's, and share a second process
    #[arg(long, value_delimiter = ',', default_value = "deployment,replicaset")]
    pub(crate) controllers: Vec<Choice>,

    /// Stand by while kube-controller-manager runs the same controller
    #[arg(long, value_name = "BOOL", default_value_t = true, action = Set)]
    pub(crate) stock_check: bool,

    /// How long kube-controller-manager must ignore a probe before its controller counts as off
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub(crate) stock_check_silence: Duration,

    /// When scaling down, keep pods spread as the template's topologySpreadConstraints ask
    #[arg(long, value_name = "BOOL", default_value_t = true, action = Set)]
    pub(crate) spread_scale_down: bool,

    /// Make a rolling update wait for terminating pods, so that they too stay within maxSurge
    #[arg(long, value_name = "BOOL", default_value_t = false, action = Set)]
    pub(crate) surge_counts_terminating: bool,

    /// Delete a pod that gets a Service's traffic only when the EndpointSlices will follow
    #[arg(long, value_name = "BOOL", default_value_t = true, action = Set)]
    pub(crate) wait_for_endpoints: bool,

    #[command(flatten)]
    pub(crate) prompt_readiness: podpath_prompt_readiness::Options,

    #[command(flatten)]
    pub(crate) pull_ahead: podpath_pull_ahead::Options,

    #[command(flatten)]
    pub(crate) moves: podpath_move::Options,
}

impl Options {
    pub(crate) fn runs(&self, controller: Controller) -> bool {
        self.controllers.contains(&match controller {
            Controller::Deployment => Choice::Deployment,
            Controller::ReplicaSet => Choice::ReplicaSet,
        })
    }

    /// Each once, however often the flag names it.
    pub(crate) fn chosen(&self) -> impl Iterator<Item = Controller> {
        Controller::ALL.into_iter().filter(|controller| self.runs(*controller))
    }

    /// The name of the first that works beside stock's controllers, and not in their place.
    pub(crate) fn beside_stock(&self) -> Option<String> {
        let first =
            self.controllers.iter().find(|it| !matches!(it, Choice::Deployment | Choice::ReplicaSet))?;
        Some(first.to_possible_value()?.get_name().to_owned())
    }

    pub(crate) fn needs_deployments(&self) -> bool {
        self.runs(Controller::Deployment)
    }

    pub(crate) fn needs_endpoints(&self) -> bool {
        self.runs(Controller::ReplicaSet) && self.wait_for_endpoints
    }

    pub(crate) fn needs_nodes(&self) -> bool {
        self.runs(Controller::ReplicaSet) && self.spread_scale_down
    }
}

/// A word of `--controllers`.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Choice {
    Deployment,
    #[value(name = "replicaset")]
    ReplicaSet,
    PromptReadiness,
    PullAhead,
    Move,
}

/// One of the two that stand in for stock's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Controller {
    Deployment,
    ReplicaSet,
}

impl Controller {
    pub(crate) const ALL: [Self; 2] = [Self::Deployment, Self::ReplicaSet];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Deployment => "deployment",
            Self::ReplicaSet => "replicaset",
        }
    }

    /// What stock calls it, in Events and in `--controllers`.
    pub(crate) fn stock_name(self) -> &'static str {
        match self {
            Self::Deployment => "deployment-controller",
            Self::ReplicaSet => "replicaset-controller",
        }
    }

    pub(crate) fn kind(self) -> Kind {
        match self {
            Self::Deployment => Kind::DEPLOYMENT,
            Self::ReplicaSet => Kind::REPLICA_SET,
        }
    }
}
