//! The Deployment and ReplicaSet controllers, against real apiservers.
//!
//! Most clusters here have no nodes. A test then writes the pod statuses that it wants the controllers to see.

mod conformance;
mod differential;
mod faults;
mod mirror;
mod nodes;
mod reports;
mod rollouts;
mod space;
mod takeover;
mod webhook;

/// Runs the scenarios side by side, each in a namespace named after it.
macro_rules! scenarios {
    ($cluster:expr, $($scenario:ident),+ $(,)?) => {{
        let mirror = crate::mirror::Mirror::start($cluster);
        tokio::try_join!($(Box::pin(async {
            let space = crate::space::Space::new($cluster, &mirror, &stringify!($scenario).replace('_', "-")).await?;
            anyhow::Context::context($scenario(&space).await, stringify!($scenario))
        })),+).map(drop)
    }};
}
pub(crate) use scenarios;
