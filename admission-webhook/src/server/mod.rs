//! Answers the apiserver's reviews.

mod handler;
mod job;

pub(crate) use self::handler::Handler;
