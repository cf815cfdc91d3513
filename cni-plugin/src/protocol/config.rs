//! The JSON on standard input.

use std::io::Read;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::environment::is_identifier;
use super::{Code, Error, Result};

const MAX_BYTES: u64 = 16 << 20;
const VERSIONS: [&str; 4] = ["0.3.0", "0.3.1", "0.4.0", "1.0.0"];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(&'static str);

impl Version {
    pub const V1: Self = Self("1.0.0");
    pub const NEWEST: Self = Self(VERSIONS[VERSIONS.len() - 1]);

    pub fn as_str(self) -> &'static str {
        self.0
    }
}

/// The answer to VERSION.
pub fn versions() -> Value {
    json!({"cniVersion": Version::NEWEST.0, "supportedVersions": VERSIONS})
}

#[derive(Debug)]
pub struct Config {
    pub version: Version,
    pub network: String,
    /// `prevResult`, as it came.
    pub previous: Option<Value>,
    /// Go's decoder ignores case and nulls, and runtimes rely on that. So keys are lower case here.
    folded: Value,
}

impl Config {
    pub fn read(input: impl Read) -> Result<Self> {
        let mut text = Vec::new();
        let read = input.take(MAX_BYTES + 1).read_to_end(&mut text);
        if read.map_err(|error| Error::new(Code::Io, format!("cannot read the config: {error}")))? as u64
            > MAX_BYTES
        {
            return Err(Error::new(Code::BadConfig, "the config is larger than 16 MiB"));
        }
        let original: Value = serde_json::from_slice(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text))
            .map_err(|error| Error::new(Code::Undecodable, format!("the config is not JSON: {error}")))?;
        let folded = fold(&original);
        let asked = folded["cniversion"].as_str().unwrap_or("0.1.0");
        let version = VERSIONS.into_iter().find(|known| *known == asked).map(Version).ok_or_else(|| {
            Error::new(
                Code::IncompatibleVersion,
                format!("cniVersion {asked:?} is not one of {}", VERSIONS.join(", ")),
            )
        })?;
        let network =
            folded["name"].as_str().filter(|name| is_identifier(name)).map(str::to_owned).ok_or_else(
                || {
                    Error::new(
                        Code::BadConfig,
                        format!("the network's name is missing or invalid: {}", folded["name"]),
                    )
                },
            )?;
        Ok(Self {
            version,
            network,
            previous: original.get("prevResult").filter(|value| !value.is_null()).cloned(),
            folded,
        })
    }

    /// The config as `T`, whose keys must be lower case.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.folded)
            .map_err(|error| Error::new(Code::BadConfig, format!("bad config: {error}")))
    }

    /// Refuses the first of `keys`, such as `ipam.resolvConf`, that is set to anything but its zero value.
    pub fn refuse(&self, keys: &[&str]) -> Result<()> {
        let is_set = |key: &&&str| {
            let value = key.to_lowercase().split('.').fold(&self.folded, |value, step| &value[step]);
            ![json!(null), json!(false), json!(0), json!(""), json!([]), json!({})].contains(value)
        };
        keys.iter().find(is_set).map_or(Ok(()), |key| Err(Error::unsupported(key)))
    }
}

fn fold(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.to_lowercase(), fold(value)))
            .collect(),
        Value::Array(items) => items.iter().map(fold).collect(),
        other => other.clone(),
    }
}
