//! A CNI plugin that stands in for bridge, host-local, portmap and loopback, and its node agent.
//!
//! A call is first read into checked values, with nothing touched, and then performed through blocking
//! netlink. There is no runtime, since a process lives for one call.

mod admission;
mod bridge;
mod call;
#[cfg(feature = "node")]
#[doc(hidden)]
pub mod cli;
mod delegate;
mod host_local;
mod iptables;
mod loopback;
mod namespace;
mod netlink;
mod nft;
#[cfg(feature = "node")]
#[doc(hidden)]
pub mod node;
mod portmap;
mod program;
mod protocol;
mod span;

#[doc(hidden)]
pub use self::call::Call;
