//! The file that `--config` names.

mod reload;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use podpath_objects::quantity::Quantity;
use serde::Deserialize;

pub use self::reload::Live;
use crate::images::Rules;

const MIN_AUDIT_SIZE: i64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub(crate) spans: Spans,
    pub(crate) audit: Audit,
    pub(crate) images: Images,
    pub(crate) start: Start,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Spans {
    pub enabled: bool,
    pub directory: PathBuf,
}

impl Default for Spans {
    fn default() -> Self {
        Self { enabled: true, directory: podpath_objects::span::DIRECTORY.into() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Audit {
    /// Without one there is no audit log.
    pub path: Option<PathBuf>,
    max_size: Option<Quantity>,
    pub omit: Vec<String>,
}

impl Audit {
    /// Of each of the two files.
    pub(crate) fn file_limit(&self) -> u64 {
        self.max_size.map_or(20 << 20, |size| size.units().unsigned_abs()) / 2
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Images {
    pub rewrite: Rules,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Start {
    pub prompt_relist: bool,
}

impl Config {
    /// From YAML or JSON.
    pub(crate) fn parse(content: &[u8]) -> Result<Self> {
        let mut documents = podpath_manifests::settings(content)?;
        let config: Self = match &mut documents[..] {
            [] => Self::default(),
            [document] => serde_path_to_error::deserialize(document.take())?,
            _ => bail!("it holds {} documents, and must hold one", documents.len()),
        };
        for (key, path) in
            [("spans.directory", Some(&config.spans.directory)), ("audit.path", config.audit.path.as_ref())]
        {
            ensure!(path.is_none_or(|path| path.is_absolute()), "{key}: must be an absolute path");
        }
        let audit = &config.audit;
        ensure!(
            audit.max_size.is_none_or(|size| size.units() >= MIN_AUDIT_SIZE),
            "audit.maxSize: must be at least 64Ki"
        );
        ensure!(
            audit.path.is_some() || *audit == Audit::default(),
            "audit.path: is missing, so nothing would be audited"
        );
        Ok(config)
    }
}

/// The file's content, unparsed.
pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    podpath_manifests::read(path, podpath_manifests::SETTINGS_MIB)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_as_people_save_them() {
        let plain = "audit:\n  path: /a\n  maxSize: 1Mi\nimages:\n  rewrite:\n  - {from: docker.io/, to: m.example/hub}\n";
        let expected = Config::parse(plain.as_bytes()).unwrap();
        assert_eq!(expected.audit.file_limit(), 512 << 10);
        for text in [
            &format!("\u{feff}---\n# A comment\n---\n{plain}spans:\n---\n").replace('\n', "\r\n"),
            r#"{"audit": {"path": "/a", "maxSize": 1048576}, "images": {"rewrite": [{"from": "docker.io", "to": "m.example/hub/"}]}}"#,
        ] {
            assert_eq!(Config::parse(text.as_bytes()).unwrap(), expected, "{text}");
        }
        for empty in ["", "# nothing\n", "{}", "images:\n  rewrite:\n"] {
            assert_eq!(Config::parse(empty.as_bytes()).unwrap(), Config::default(), "{empty:?}");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let rule = |from: &str| format!("images: {{rewrite: [{{from: '{from}', to: m.example}}]}}");
        for (text, complaint) in [
            ("start: {promptrelist: true}", "unknown field `promptrelist`"),
            ("audits: {}", "unknown field `audits`"),
            ("audit: {path: log}", "audit.path: must be an absolute path"),
            ("audit: {maxSize: 1Mi}", "audit.path: is missing"),
            ("audit: {path: /a, maxSize: 10m}", "audit.maxSize: must be at least 64Ki"),
            ("audit: {path: /a, maxSize: 10MB}", "audit.maxSize: \"10MB\" is not a quantity"),
            ("spans: {}\n---\nspans: {}", "2 documents"),
            (&rule("library/"), "images.rewrite[0].from: \"library/\" must start with a registry"),
            (&rule("https://a.example"), "is a URL"),
            (&rule("docker.io/library/*"), "no tag, digest or wildcard"),
            (&rule("docker.io/nginx:1"), "no tag, digest or wildcard"),
            ("images: {rewrite: [{from: a.b, to: c.d}, {from: a.b/, to: e.f}]}", "two rules are from a.b"),
        ] {
            let error = format!("{:#}", Config::parse(text.as_bytes()).unwrap_err());
            assert!(error.contains(complaint), "{text}: {error}");
        }
    }
}
