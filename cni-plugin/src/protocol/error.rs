//! Errors, with the specification's codes.
//!
//! containerd takes a failed DEL whose message says "not found" for a success, so none of ours does.

use std::fmt::Display;

use serde_json::{Value, json};

use super::Version;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Code {
    IncompatibleVersion = 1,
    Unsupported = 2,
    BadEnvironment = 4,
    Io = 5,
    Undecodable = 6,
    BadConfig = 7,
    OwnNamespace = 8,
    TryAgainLater = 11,
    NotAvailable = 50,
    /// What the stock plugins give for nearly every failure of their own.
    Failed = 999,
}

#[derive(Debug, PartialEq)]
pub struct Error {
    pub code: u64,
    pub message: String,
}

impl Error {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code: code as u64, message: message.into() }
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(Code::Failed, message)
    }

    pub(crate) fn bad_config(message: impl Into<String>) -> Self {
        Self::new(Code::BadConfig, message)
    }

    pub(crate) fn to_json(&self, version: Version) -> Value {
        json!({"cniVersion": version.as_str(), "code": self.code, "msg": self.message})
    }
}

pub trait Context<T> {
    /// Completes "cannot ...".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T> Context<T> for std::io::Result<T> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Error::failed(format!("cannot {action}: {error}")))
    }
}
