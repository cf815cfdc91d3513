//! The flags of leader election.

use std::time::Duration;

use anyhow::ensure;
use podpath_objects::duration::parse_duration;
use podpath_objects::object::is_name;

/// The flags of leader election.
#[derive(Clone, Debug, clap::Args)]
pub struct LeaseArgs {
    /// Act only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", default_value_t = true, default_missing_value = "true", num_args = 0..=1,
          require_equals = true, action = clap::ArgAction::Set)]
    pub leader_elect: bool,

    /// The Lease's namespace
    #[arg(long, value_name = "NAMESPACE", default_value = "kube-system", value_parser = parse_namespace)]
    pub leader_elect_resource_namespace: String,

    /// How long a candidate must see the Lease unchanged before it takes over
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    pub leader_elect_lease_duration: Duration,

    /// How long the leader goes on acting after its last renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub leader_elect_renew_deadline: Duration,

    /// The pause between attempts to take or renew the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = parse_duration)]
    pub leader_elect_retry_period: Duration,
}

fn parse_namespace(text: &str) -> Result<String, &'static str> {
    if is_name(text) && !text.contains('.') {
        Ok(text.to_owned())
    } else {
        Err("expected lower-case letters, digits and dashes")
    }
}

impl LeaseArgs {
    pub(super) fn check(&self) -> anyhow::Result<()> {
        ensure!(
            self.leader_elect_renew_deadline < self.leader_elect_lease_duration,
            "--leader-elect-renew-deadline must be shorter than --leader-elect-lease-duration"
        );
        ensure!(
            self.leader_elect_retry_period < self.leader_elect_renew_deadline,
            "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline"
        );
        Ok(())
    }
}
