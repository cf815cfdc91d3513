//! The CNI protocol: what a call says, and how it is answered.

mod blank;
mod config;
mod environment;
mod error;
mod outcome;
mod version;

pub(crate) use self::blank::blank_as_none;
pub(crate) use self::config::{Config, versions};
pub(crate) use self::environment::{
    Attachment, AttachmentId, Command, hex_digest, is_identifier, is_interface_name,
};
pub(crate) use self::error::{Code, Context, Error, Result};
pub(crate) use self::outcome::{Address, Dns, Interface, Outcome, Route};
pub(crate) use self::version::Version;
