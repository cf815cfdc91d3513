//! The CNI protocol: what a call says, and how it is answered.

mod blank;
mod config;
mod environment;
mod error;
mod outcome;
mod version;

pub(crate) use self::blank::blank_as_none;
pub(crate) use self::config::{Config, versions};
pub(crate) use self::environment::{Attachment, AttachmentId, Command, is_interface_name};
pub use self::environment::{hex_digest, is_identifier};
pub(crate) use self::error::{Code, Error};
pub use self::error::{Context, Result};
pub(crate) use self::outcome::{Address, Dns, Interface, Outcome, Route};
pub use self::version::Version;
