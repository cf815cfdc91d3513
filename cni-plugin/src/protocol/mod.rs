//! The CNI protocol: what a call says, and how it is answered.

mod blank;
mod config;
mod environment;
mod error;
mod outcome;
mod version;

pub use self::blank::blank_as_none;
pub use self::config::{Config, versions};
pub use self::environment::{
    Attachment, AttachmentId, Command, hex_digest, is_identifier, is_interface_name,
};
pub use self::error::{Code, Context, Error, Result};
pub use self::outcome::{Address, Dns, Interface, Outcome, Route};
pub use self::version::Version;
