//! Following the config file, and keeping the last good one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use podpath_daemon::Metrics;
use prometheus_client::metrics::gauge::Gauge;

use super::{Config, read};

const POLL: Duration = Duration::from_millis(500);

/// The configuration in force.
#[derive(Clone, Default)]
pub struct Live(Arc<RwLock<Arc<Config>>>);

impl Live {
    pub(crate) fn get(&self) -> Arc<Config> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Loads `path` and follows it. A bad file stops the start only if no good one has ever been seen.
    pub fn follow(path: PathBuf, metrics: &Metrics) -> Result<Self> {
        let help = "1 if the config file is the one in force, 0 if it was refused";
        let valid = metrics.register("cri_config_valid", help, Gauge::default());
        let follower = Follower { live: Self::default(), valid, path };
        let content = follower.read();
        if let Err(error) = follower.load(&content) {
            let kept = read(&last_good(&follower.path)).and_then(|content| Config::parse(&content));
            let Ok(kept) = kept else { return Err(error) };
            follower.live.set(kept);
            report(&error);
        }
        let live = follower.live.clone();
        std::thread::Builder::new().spawn(move || follower.run(content))?;
        Ok(live)
    }

    fn set(&self, config: Config) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(config);
    }
}

/// The file's content, or why it cannot be read.
type Content = Result<Vec<u8>, String>;

struct Follower {
    live: Live,
    valid: Gauge,
    path: PathBuf,
}

impl Follower {
    fn run(&self, mut judged: Content) {
        let mut previous = judged.clone();
        loop {
            std::thread::sleep(POLL);
            let content = self.read();
            // Only what was read twice counts, since a file in the middle of being saved may look whole.
            if content == previous && content != judged {
                self.load(&content).unwrap_or_else(|error| report(&error));
                judged = content.clone();
            }
            previous = content;
        }
    }

    fn read(&self) -> Content {
        read(&self.path).map_err(|error| format!("{error:#}"))
    }

    fn load(&self, content: &Content) -> Result<()> {
        let content = content.as_ref().map_err(|error| anyhow::anyhow!("{error}"));
        let loaded = content.and_then(|content| {
            // An editor or a full disk can leave a file empty, which would turn the audit log off.
            let had_settings = || read(&last_good(&self.path)).is_ok_and(|kept| !kept.is_empty());
            ensure!(!content.is_empty() || !had_settings(), "the file is empty; write {{}} for the defaults");
            self.live.set(Config::parse(content)?);
            tracing::info!(path = ?self.path, "loaded the config");
            if let Err(error) = podpath_objects::file::replace(&last_good(&self.path), content, 0o600) {
                tracing::warn!(%error, "cannot keep a copy of the config, so a bad one would stop the next start");
            }
            Ok(())
        });
        self.valid.set(loaded.is_ok().into());
        loaded.with_context(|| format!("--config {}", self.path.display()))
    }
}

/// On disk, so that a mistake in the file does not keep the node down after a reboot.
fn last_good(path: &Path) -> PathBuf {
    path.with_added_extension("last-good")
}

fn report(error: &anyhow::Error) {
    tracing::error!(error = format!("{error:#}"), "keeping the last good config");
}
