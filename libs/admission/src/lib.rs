//! Serving admission reviews: TLS and HTTP, certificates that rotate, and the registration with the apiserver.
//!
//! A program implements [`server::Handler`] for its verdicts, and [`registration::Webhooks`] for what it is to be called
//! for. It then calls [`reconciler::start`], and hands the acceptor from that to [`server::serve`].
//! Where only the holder of a Lease can answer, it uses [`leader`] in their place.

mod certificates;
mod flags;
pub mod leader;
pub mod reconciler;
pub mod registration;
pub mod review;
pub mod server;

pub use self::flags::ServingArgs;
