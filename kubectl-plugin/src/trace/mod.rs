//! `trace deploy/NAME` and `trace POD`.

mod draw;
mod evidence;
mod facts;
mod follow;
mod gather;
mod layout;
mod live;
mod progress;
mod report;
mod savings;
mod step;
mod stuck;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::Result;
use podpath_kit::daemon::parse_duration;

use self::gather::Target;
use crate::cluster::{Cluster, named_object};
use crate::output::{Format, Report, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// deploy/NAME, or a pod's name
    #[arg(value_name = "OBJECT", required = true, num_args = 1..=2)]
    object: Vec<String>,

    /// Keep drawing until every pod is ready
    #[arg(short, long)]
    follow: bool,

    /// Stop following after this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "follow")]
    timeout: Option<Duration>,
}

pub(crate) async fn run(args: &Args, cluster: &Cluster, format: Format) -> Result<bool> {
    let (kind, name) = named_object(&args.object)?;
    let target = Target { cluster, kind, name };
    let trace = if args.follow {
        follow::follow(&target, args.timeout, format).await?
    } else {
        target.trace().await?
    };
    if format == Format::Svg {
        print(&trace.to_svg())?;
    } else {
        format.print(&trace)?;
    }
    Ok(trace.is_well() && (trace.complete || !args.follow))
}
