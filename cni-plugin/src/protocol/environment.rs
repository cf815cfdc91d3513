//! The `CNI_*` variables.

use std::path::PathBuf;

use super::{Code, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Add,
    Del,
    Check,
    Status,
    Gc,
    Version,
}

impl Command {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Ok(match variable("CNI_COMMAND").unwrap_or_default().as_str() {
            "ADD" => Self::Add,
            "DEL" => Self::Del,
            "CHECK" => Self::Check,
            "STATUS" => Self::Status,
            "GC" => Self::Gc,
            "VERSION" => Self::Version,
            other => return Err(Error::new(Code::BadEnvironment, format!("unknown CNI_COMMAND {other:?}"))),
        })
    }
}

/// One interface of one container.
#[derive(Debug)]
pub struct Attachment {
    pub container: String,
    pub interface: String,
    /// Empty in a DEL whose namespace is gone.
    pub namespace: PathBuf,
    /// The pairs in `CNI_ARGS`.
    pub arguments: Vec<(String, String)>,
}

impl Attachment {
    pub fn read(command: Command, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let checked = |name: &str, is_valid: &dyn Fn(&str) -> bool| match variable(name).unwrap_or_default() {
            value if is_valid(&value) => Ok(value),
            value => {
                Err(Error::new(Code::BadEnvironment, format!("{name} is missing or invalid: {value:?}")))
            }
        };
        let pairs = |text: &str| -> Option<Vec<(String, String)>> {
            let pairs = text.split(';').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
            pairs.map(|pair| pair.map(|(key, value)| (key.to_owned(), value.to_owned()))).collect()
        };
        Ok(Self {
            container: checked("CNI_CONTAINERID", &is_identifier)?,
            interface: checked("CNI_IFNAME", &is_interface_name)?,
            namespace: checked("CNI_NETNS", &|path| command == Command::Del || !path.is_empty())?.into(),
            arguments: pairs(&checked("CNI_ARGS", &|text| pairs(text).is_some())?).unwrap_or_default(),
        })
    }
}

/// The rule for container IDs and network names. It also keeps them inside the data folder.
pub(super) fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

pub fn is_interface_name(text: &str) -> bool {
    (1..=15).contains(&text.len())
        && !matches!(text, "." | "..")
        && !text.contains(|c: char| c.is_whitespace() || "/:\0".contains(c))
}
