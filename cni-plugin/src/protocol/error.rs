//! Errors, with the specification's codes.

use std::fmt::Display;

use serde_json::{Value, json};

use super::Version;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    IncompatibleVersion = 1,
    Unsupported = 2,
    BadEnvironment = 4,
    Io = 5,
    Undecodable = 6,
    BadConfig = 7,
    OwnNamespace = 8,
    /// What the stock plugins give for nearly every failure of their own.
    Failed = 999,
}

#[derive(Debug, PartialEq)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn unsupported(feature: impl Display) -> Self {
        Self::new(Code::Unsupported, format!("podpath-cni does not support {feature}"))
    }

    pub fn to_json(&self, version: Option<Version>) -> Value {
        json!({"cniVersion": version.unwrap_or(Version::NEWEST).as_str(), "code": self.code as u32, "msg": self.message})
    }
}

pub trait Context<T> {
    /// Completes "cannot ...".
    fn cannot(self, action: impl Display) -> Result<T>;
}

impl<T> Context<T> for std::io::Result<T> {
    fn cannot(self, action: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(Code::Failed, format!("cannot {action}: {error}")))
    }
}
