//! A CRI proxy between kubelet and containerd.
//!
//! Calls pass as HTTP/2 frames. The few that [`observe`] tells of are also read, and [`images`] edits image
//! names in place, so fields and methods that this program has never heard of arrive intact.

mod batched;
mod call;
#[doc(hidden)]
pub mod config;
mod grpc;
mod images;
#[doc(hidden)]
pub mod install;
#[doc(hidden)]
pub mod listener;
mod messages;
mod observe;
#[doc(hidden)]
pub mod proxy;
mod relay;
mod relist;
mod runtime;
mod stream;
mod upstream;
