//! A CRI proxy between kubelet and containerd.
//!
//! Calls pass as HTTP/2 frames. The few that [`observe`] tells of are also read, and [`images`] edits image
//! names in place, so fields and methods that this program has never heard of arrive intact.

mod batched;
mod call;
pub mod config;
mod grpc;
mod images;
pub mod install;
pub mod listener;
mod messages;
mod observe;
pub mod proxy;
mod relay;
mod relist;
mod runtime;
mod stream;
mod upstream;
