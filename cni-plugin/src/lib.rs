//! A CNI plugin that stands in for bridge, host-local, portmap and loopback. The node agent, in `agent/`, shares its
//! netlink client and its half of the policy gate.
//!
//! A call is first read into checked values, with nothing touched, and then performed through blocking
//! netlink. There is no runtime, since a process lives for one call.

pub mod bridge;
mod call;
mod delegate;
mod host_local;
mod iptables;
mod loopback;
pub mod namespace;
pub mod netlink;
pub mod nft;
pub mod policy_gate;
mod portmap;
pub mod program;
pub mod protocol;
mod span;

pub use self::call::Call;
pub use self::host_local::first_host;
