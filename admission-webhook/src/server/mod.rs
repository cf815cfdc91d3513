//! Answers the apiserver's reviews.

mod handler;
mod job;
mod relabel;

pub(crate) use self::handler::Handler;
