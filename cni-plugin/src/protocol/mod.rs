//! The CNI protocol: what a call says, and how it is answered.

mod config;
mod environment;
mod error;
mod outcome;

pub use self::config::{Config, Version, blank_as_none, versions};
pub use self::environment::{
    Attachment, AttachmentId, Command, hex_digest, is_identifier, is_interface_name,
};
pub use self::error::{Code, Context, Error, Result};
pub use self::outcome::{Address, Dns, Interface, Outcome, Route};
