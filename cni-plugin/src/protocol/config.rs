//! The JSON on standard input.

use std::io::Read;

use podpath_objects::text::decode;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::version::{VERSIONS, Version};
use super::{AttachmentId, Code, Error, Outcome, Result, is_identifier};

const MAX_BYTES: u64 = 16 << 20;

/// The answer to VERSION, whose input has a version and nothing else.
pub(crate) fn versions(input: impl Read) -> Value {
    let version = Config::read(input).map_or_else(|(version, _)| version, |config| config.version);
    json!({"cniVersion": version.0, "supportedVersions": VERSIONS})
}

#[derive(Debug)]
pub struct Config {
    pub version: Version,
    pub network: String,
    /// As it came, for other plugins and for `prevResult`.
    pub original: Value,
    /// Go's decoder ignores case and nulls, and runtimes rely on that. So keys are lower case here.
    folded: Value,
}

impl Config {
    /// An error comes with the version to give it in.
    pub(crate) fn read(input: impl Read) -> Result<Self, (Version, Error)> {
        let early = |code, message: String| (Version::NEWEST, Error::new(code, message));
        let mut text = Vec::new();
        let read = input.take(MAX_BYTES + 1).read_to_end(&mut text);
        if read.map_err(|error| early(Code::Io, format!("cannot read the config: {error}")))? as u64
            > MAX_BYTES
        {
            return Err(early(Code::BadConfig, "the config is larger than 16 MiB".into()));
        }
        let original: Value = serde_json::from_str(&decode(&text))
            .map_err(|error| early(Code::Undecodable, format!("the config is not JSON: {error}")))?;
        let folded = fold(&original);
        let asked =
            folded.get("cniversion").filter(|version| *version != "").cloned().unwrap_or(VERSIONS[0].into());
        let version = VERSIONS.into_iter().find(|known| asked == *known).map(Version).ok_or_else(|| {
            early(
                Code::IncompatibleVersion,
                format!("cniVersion {asked} is not one of {}", VERSIONS.join(", ")),
            )
        })?;
        match folded["name"].as_str().filter(|name| is_identifier(name) && name.len() <= 255) {
            Some(name) => Ok(Self { version, network: name.to_owned(), original, folded }),
            None => Err((
                version,
                Error::bad_config(format!("the network's name is missing or invalid: {}", folded["name"])),
            )),
        }
    }

    /// The value at `key`, such as `ipam.dataDir`; null if there is none.
    fn value(&self, key: &str) -> &Value {
        key.to_lowercase().split('.').fold(&self.folded, |value, step| &value[step])
    }

    /// The value at `key` as `T`, whose own keys must be lower case; its default if there is none.
    pub(crate) fn get<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T> {
        let parsed = Option::deserialize(self.value(key))
            .map_err(|error| Error::bad_config(format!("{key}: {error}")));
        parsed.map(Option::unwrap_or_default)
    }

    /// Refuses the first of `keys` that is set to anything but its zero value.
    pub(crate) fn refuse(&self, keys: &[&str]) -> Result<()> {
        let zeroes = [json!(null), json!(false), json!(0), json!(""), json!([])];
        match keys.iter().find(|key| !zeroes.contains(self.value(key))) {
            Some(key) => Err(Error::new(
                Code::Unsupported,
                format!("podpath-cni does not support {key}: {}", self.value(key)),
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn previous(&self) -> Result<Option<Outcome>> {
        let given = self.original.get("prevResult").filter(|previous| !previous.is_null());
        given
            .map(Outcome::from_json)
            .transpose()
            .map_err(|error| Error::new(Code::Undecodable, format!("prevResult: {error}")))
    }

    /// What a GC must keep. Without the key it is refused, since it would remove everything.
    pub(crate) fn valid_attachments(&self) -> Result<Vec<AttachmentId>> {
        const KEYS: [&str; 2] = ["cni.dev/valid-attachments", "cni.dev/attachments"];
        let key = KEYS.into_iter().find(|key| self.original.get(key).is_some());
        let key = key.ok_or_else(|| Error::bad_config(format!("GC needs {}", KEYS[0])))?;
        let valid = Option::deserialize(&self.folded[key])
            .map_err(|error| Error::bad_config(format!("{key}: {error}")));
        valid.map(Option::unwrap_or_default)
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
