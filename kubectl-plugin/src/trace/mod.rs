//! `trace KIND/NAME` and `trace POD`.

mod draw;
mod events;
mod evidence;
mod facts;
mod follow;
mod gather;
mod layout;
mod live;
mod progress;
mod readiness;
mod report;
mod savings;
mod step;
mod stuck;
mod svg;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, ensure};
use podpath_objects::duration::parse_duration;

use self::gather::Target;
use crate::cluster::Cluster;
use crate::inquiry::PatienceArgs;
use crate::output::{Format, Report, Verdict, print};
use crate::target::{self, ObjectKind};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A pod's name, or deploy/NAME, rs/NAME, sts/NAME, ds/NAME or job/NAME
    #[arg(value_name = "OBJECT", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// Keep drawing until every pod is ready
    #[arg(short, long)]
    follow: bool,

    /// Stop following after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "follow")]
    timeout: Option<Duration>,

    #[command(flatten)]
    patience: PatienceArgs,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster, format: Format) -> Result<Verdict> {
    let (kind, name) = target::parse(&args.object)?;
    let has_a_rollout = !matches!(kind, ObjectKind::CronJob | ObjectKind::Service);
    ensure!(
        has_a_rollout,
        "a {} has no rollout to draw; `kubectl podpath why {kind}/{name}` tells how it is",
        kind.api().name
    );
    let target = Target { cluster, kind, name, patience: args.patience.get() };
    let trace = if args.follow {
        follow::follow(&target, args.timeout, format).await?
    } else {
        target.trace().await?
    };
    if format == Format::Svg {
        print(&trace.to_svg())?;
    } else {
        format.print(&trace, cluster)?;
    }
    Ok((trace.is_well() && (trace.complete || !args.follow)).into())
}
