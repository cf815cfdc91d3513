//! The `CNI_*` variables.

use std::fmt::Write;
use std::path::PathBuf;

use serde::Deserialize;
use sha2::{Digest, Sha512};

use super::{Code, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Command {
    Add,
    Del,
    Check,
    Status,
    Gc,
    Version,
}

impl Command {
    pub(crate) fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let name = variable("CNI_COMMAND").unwrap_or_default();
        let all = [Self::Add, Self::Del, Self::Check, Self::Status, Self::Gc, Self::Version];
        let known = all.into_iter().find(|command| command.name() == name);
        known.ok_or_else(|| Error::new(Code::BadEnvironment, format!("unknown CNI_COMMAND {name:?}")))
    }

    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

/// One interface of one container.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct AttachmentId {
    #[serde(rename = "containerid")]
    pub container: String,
    #[serde(rename = "ifname")]
    pub interface: String,
}

impl AttachmentId {
    /// Names what the attachment has in the kernel, so that it is found with no record and no namespace.
    pub(crate) fn key(&self, network: &str, digits: usize) -> String {
        hex_digest(&format!("{network}/{}/{}", self.container, self.interface), digits)
    }
}

/// The first `digits` of the SHA-512 of `text`.
pub fn hex_digest(text: &str, digits: usize) -> String {
    let mut hex = String::new();
    Sha512::digest(text).iter().take(digits.div_ceil(2)).for_each(|byte| _ = write!(hex, "{byte:02x}"));
    hex.truncate(digits);
    hex
}

#[derive(Debug)]
pub(crate) struct Attachment {
    pub id: AttachmentId,
    /// May be empty in a DEL.
    pub namespace: PathBuf,
    arguments: String,
}

impl Attachment {
    pub(crate) fn read(command: Command, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let checked = |name: &str, is_valid: &dyn Fn(&str) -> bool| match variable(name).unwrap_or_default() {
            value if is_valid(&value) => Ok(value),
            value => {
                Err(Error::new(Code::BadEnvironment, format!("{name} is missing or invalid: {value:?}")))
            }
        };
        Ok(Self {
            id: AttachmentId {
                container: checked("CNI_CONTAINERID", &is_identifier)?,
                interface: checked("CNI_IFNAME", &is_interface_name)?,
            },
            namespace: checked("CNI_NETNS", &|path| command == Command::Del || !path.is_empty())?.into(),
            arguments: variable("CNI_ARGS").unwrap_or_default(),
        })
    }

    /// The value of `key` in `CNI_ARGS`, all of which must be well formed.
    pub(crate) fn argument(&self, key: &str) -> Result<Option<&str>> {
        let bad = |why: String| Error::new(Code::BadEnvironment, format!("CNI_ARGS: {why}"));
        let mut found = None;
        let mut unknown = None;
        let mut ignore_unknown = false;
        for pair in self.arguments.split(';').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=').filter(|(_, value)| !value.contains('=')) {
                None => return Err(bad(format!("{pair:?} is not KEY=VALUE"))),
                Some(("IgnoreUnknown", value)) => {
                    ignore_unknown = value == "1" || value.eq_ignore_ascii_case("true")
                }
                Some((name, value)) if name == key => found = Some(value).filter(|value| !value.is_empty()),
                Some(("IP" | "MAC", _)) => {}
                Some((name, _)) => unknown = Some(name),
            }
        }
        match unknown.filter(|_| !ignore_unknown) {
            Some(name) => Err(bad(format!("unknown key {name:?}, and IgnoreUnknown is not set"))),
            None => Ok(found),
        }
    }

    pub(crate) fn sandbox(&self) -> Option<String> {
        Some(self.namespace.display().to_string())
    }
}

/// The rule for container IDs and network names. It also keeps a name inside the folder that it is put in.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

pub(crate) fn is_interface_name(text: &str) -> bool {
    (1..=15).contains(&text.len())
        && !matches!(text, "." | "..")
        && !text.contains(|c: char| c.is_whitespace() || "/:%\0".contains(c))
}
