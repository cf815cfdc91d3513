//! A CRI proxy between kubelet and containerd.
//!
//! Calls pass as HTTP/2 frames and are never decoded, so fields and methods that this program has never
//! heard of arrive intact, at any size.

pub mod call;
pub mod listener;
pub mod proxy;
pub mod upstream;
