//! A level and its version, such as `restricted:v1.25`.

use std::fmt;
use std::str::FromStr;

/// The last minor version of Kubernetes whose checks we know.
pub(crate) const NEWEST_MINOR: u32 = 37;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Privileged,
    Baseline,
    Restricted,
}

const LEVELS: [(&str, Level); 3] =
    [("privileged", Level::Privileged), ("baseline", Level::Baseline), ("restricted", Level::Restricted)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Standard {
    pub level: Level,
    /// A minor version of Kubernetes, or none for the latest.
    pinned: Option<u32>,
    /// The minor version that `latest` stands for.
    latest: u32,
}

impl Standard {
    pub(crate) fn parse(level: &str, version: &str) -> Result<Self, String> {
        let known = LEVELS.iter().find(|(name, _)| *name == level);
        let (_, level) =
            *known.ok_or_else(|| format!("the level {level:?} is not privileged, baseline or restricted"))?;
        let pinned = version.strip_prefix("v1.").and_then(|minor| minor.parse().ok());
        let standard = Self { level, pinned, latest: NEWEST_MINOR };
        if standard.version() == version {
            Ok(standard)
        } else {
            Err(format!("the version {version:?} is neither latest nor such as v1.34"))
        }
    }

    pub(crate) fn level_name(self) -> &'static str {
        LEVELS[self.level as usize].0
    }

    pub(crate) fn version(self) -> String {
        self.pinned.map_or_else(|| "latest".to_owned(), |minor| format!("v1.{minor}"))
    }

    /// As a cluster of this minor version understands it.
    pub(crate) fn in_cluster(self, minor: u32) -> Self {
        Self { latest: minor, ..self }
    }

    pub(crate) fn is_pinned_to_the_unknown(self) -> bool {
        self.pinned.is_some_and(|minor| minor > NEWEST_MINOR)
    }

    pub(crate) fn minor(self) -> u32 {
        self.pinned.unwrap_or(self.latest)
    }
}

impl FromStr for Standard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (level, version) = text.split_once(':').unwrap_or((text, "latest"));
        Self::parse(level, version)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.level_name(), self.version())
    }
}
