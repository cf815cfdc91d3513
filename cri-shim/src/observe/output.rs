//! Writes spans and audit lines on threads of their own, so that no call waits for a disk.

use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use podpath_daemon::Metrics;
use podpath_objects::outbox::Outbox;
use podpath_objects::span::{Span, Subject};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde::Serialize;

const QUEUE: usize = 2048;

/// A line of the audit log. What has no field here cannot reach it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AuditLine<'a> {
    pub time: Timestamp,
    pub method: &'a str,
    pub code: &'a str,
    pub duration_ms: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller_pid: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<&'a Subject>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub container: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub id: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub image: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub pulled_from: &'a str,
}

type Write = Box<dyn FnOnce() -> io::Result<()> + Send>;

/// One kind of output, with a count of what it lost.
struct Lane {
    outbox: Option<Outbox<Write>>,
    lost: Counter,
}

impl Lane {
    fn start(output: &'static str, lost: &Family<[(&'static str, &'static str); 1], Counter>) -> Self {
        let lost = lost.get_or_create(&[("output", output)]).clone();
        let failed = lost.clone();
        let mut is_failing = false;
        let outbox = Outbox::start(QUEUE, move |write: Write| {
            let outcome = write();
            if let Err(error) = &outcome {
                failed.inc();
                if !is_failing {
                    tracing::warn!(output, %error, "losing lines until they can be written again");
                }
            }
            is_failing = outcome.is_err();
        });
        Self { outbox: outbox.ok(), lost }
    }

    fn post(&self, write: Write) {
        if !self.outbox.as_ref().is_some_and(|outbox| outbox.post(write)) {
            self.lost.inc();
        }
    }
}

pub(super) struct Output {
    spans: Lane,
    audit: Lane,
}

impl Output {
    pub(super) fn start(metrics: &Metrics) -> Self {
        let help = "Spans and audit lines that could not be written, by output";
        let lost = metrics.register("cri_lost_lines", help, Family::default());
        Self { spans: Lane::start("spans", &lost), audit: Lane::start("audit", &lost) }
    }

    pub(super) fn span(&self, directory: PathBuf, span: Span) {
        self.spans.post(Box::new(move || within(&directory, || span.append_in(&directory))));
    }

    pub(super) fn audit(&self, path: PathBuf, limit: u64, line: &AuditLine) {
        let line = [serde_json::to_vec(line).unwrap_or_default(), b"\n".into()].concat();
        self.audit.post(Box::new(move || {
            within(path.parent().unwrap_or(&path), || {
                podpath_objects::file::append(&path, &line, limit, 0o600)
            })
        }));
    }

    pub(super) fn flush(&self) {
        [&self.audit, &self.spans].iter().filter_map(|lane| lane.outbox.as_ref()).for_each(Outbox::flush);
    }
}

/// Makes `folder` if `write` misses it.
fn within(folder: &Path, write: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match write() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            std::fs::create_dir_all(folder).and_then(|()| write())
        }
        outcome => outcome,
    }
}
