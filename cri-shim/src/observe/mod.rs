//! Spans and the audit log. Nothing here changes a call, and nothing here can fail one.

mod directory;
mod method;
mod output;
mod reason;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use jiff::Timestamp;
use podpath_daemon::Metrics;
use podpath_objects::span::{Span, Step, Subject};
use prost::Message;

use self::directory::{Directory, IdKind, Owner};
use self::method::Method;
use self::output::{AuditLine, Output};
use crate::call::code;
use crate::config::Config;
use crate::grpc::Payload;
use crate::messages::{
    ContainerStatus, ContainerStatusResponse, CreateContainerRequest, Id, ImageRequest, RunPodSandboxRequest,
};
use crate::runtime::Runtime;

/// Callers choose names and IDs, so only so much of each is kept.
const MAX_TEXT: usize = 512;

pub(crate) struct Observer {
    directory: Directory,
    output: Output,
}

impl Observer {
    pub(crate) fn new(metrics: &Metrics) -> Arc<Self> {
        Arc::new(Self { directory: Directory::default(), output: Output::start(metrics) })
    }

    /// None for a call that leaves no record.
    pub(crate) fn begin(
        self: &Arc<Self>,
        name: &'static str,
        in_v1: bool,
        config: &Arc<Config>,
        runtime: &Runtime,
        caller: Option<i32>,
    ) -> Option<Box<Observation>> {
        let method = Method::named(name, in_v1)?;
        let is_status = method == Method::ContainerStatus;
        let audited =
            !is_status && config.audit.path.is_some() && !config.audit.omit.iter().any(|omit| omit == name);
        let spanned = config.spans.enabled && (is_status || method.step().is_some());
        (audited || spanned || matches!(method, Method::Remove(_))).then(|| {
            Box::new(Observation {
                observer: self.clone(),
                config: config.clone(),
                runtime: runtime.clone(),
                began: Instant::now(),
                method,
                name,
                audited,
                caller,
                code: "Canceled",
                seen: Seen::default(),
            })
        })
    }

    /// Waits a moment for the calls that were cut off to be recorded, and for all to be written.
    pub(crate) async fn finish(self: Arc<Self>) {
        let deadline = Instant::now() + Duration::from_secs(1);
        while Arc::strong_count(&self) > 1 && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.output.flush();
    }
}

#[derive(Default)]
struct Seen {
    owner: Owner,
    /// Of the sandbox, the container or the pulled image.
    id: String,
    image: String,
    pulled_from: String,
    reason: Option<&'static str>,
    relist_held: Option<Duration>,
}

/// A call in progress. It is recorded when dropped, as cancelled unless a status was seen.
pub(crate) struct Observation {
    observer: Arc<Observer>,
    config: Arc<Config>,
    runtime: Runtime,
    began: Instant,
    method: Method,
    name: &'static str,
    audited: bool,
    caller: Option<i32>,
    code: &'static str,
    seen: Seen,
}

impl Observation {
    pub(crate) async fn see_request(&mut self, body: &mut Payload) {
        let seen = &mut self.seen;
        let kind = match self.method {
            Method::ContainerStatus | Method::Other => return,
            Method::RunSandbox => {
                seen.owner.pod = read::<RunPodSandboxRequest>(body).await.config.metadata.into();
                return;
            }
            Method::CreateContainer => {
                let CreateContainerRequest { config, sandbox_config } = read(body).await;
                seen.owner = Owner { pod: sandbox_config.metadata.into(), container: config.metadata.name };
                seen.image = config.image.name();
                return;
            }
            Method::PullImage | Method::RemoveImage => {
                let ImageRequest { image, sandbox_config } = read(body).await;
                seen.owner.pod = sandbox_config.unwrap_or_default().metadata.into();
                seen.image = image.image;
                return;
            }
            Method::StartContainer => IdKind::Container,
            Method::Remove(kind) | Method::Touch(kind) => kind,
        };
        seen.id = read::<Id>(body).await.id;
        if !seen.id.is_empty() && (self.audited || self.method == Method::StartContainer) {
            seen.owner =
                self.observer.directory.find(kind, &seen.id, &self.runtime).await.unwrap_or_default();
        }
    }

    pub(crate) fn pulls_from(&mut self, name: &str) {
        name.clone_into(&mut self.seen.pulled_from);
    }

    pub(crate) fn see_held_relist(&mut self, held: Option<Duration>) {
        self.seen.relist_held = held;
    }

    /// Notes the status, if these headers or trailers hold one.
    pub(crate) fn see_status(&mut self, headers: &HeaderMap) {
        self.code = code(headers).unwrap_or(self.code);
        if let Some(status) = tonic::Status::from_header_map(headers).filter(|_| self.method.step().is_some())
        {
            self.seen.reason = reason::of(status.message());
        }
    }

    pub(crate) async fn see_reply(&mut self, body: &mut Payload) {
        match self.method {
            Method::PullImage => self.seen.id = read::<Id>(body).await.id,
            Method::RunSandbox | Method::CreateContainer => {
                self.seen.id = read::<Id>(body).await.id;
                if !self.seen.id.is_empty() {
                    self.observer.directory.insert(&self.seen.id, self.seen.owner.clone());
                }
            }
            Method::ContainerStatus => self.tell_of_exit(read::<ContainerStatusResponse>(body).await.status),
            _ => {}
        }
    }

    fn tell_of_exit(&self, status: ContainerStatus) {
        let Some((start, end)) = status.run() else { return };
        let owner = Owner { pod: status.pod(), container: status.metadata.name };
        let time = |nanos: i64| Timestamp::from_nanosecond(nanos.into()).unwrap_or_default();
        if self.observer.directory.mark_ended(&status.id, &owner) {
            let cause = (status.exit_code != 0)
                .then(|| format!("exit code {} ({})", status.exit_code, status.reason));
            let span = Span::between(Step::ContainerRun, owner.pod, time(start), time(end));
            let span = span.with("container", owner.container).failed(cause);
            self.observer.output.span(self.config.spans.directory.clone(), span);
        }
    }

    fn write_span(&self, step: Step) {
        let Seen { owner, id, image, pulled_from, reason, relist_held } = &self.seen;
        let cause = (self.code != "OK").then(|| {
            reason.map_or_else(|| self.code.to_owned(), |reason| format!("{}: {reason}", self.code))
        });
        let span = Span::since(step, owner.pod.clone(), self.began)
            .with("container", &owner.container)
            .with("image", image)
            .with("pulledFrom", pulled_from)
            .with("relistHeldMs", relist_held.map(|held| held.as_millis().to_string()).unwrap_or_default())
            .failed(cause);
        let observer = self.observer.clone();
        let directory = self.config.spans.directory.clone();
        if step != Step::ImagePull || id.is_empty() {
            return observer.output.span(directory, span);
        }
        let runtime = self.runtime.clone();
        let id = id.clone();
        tokio::spawn(async move {
            let size = runtime.image(&id).await.ok().flatten().map(|image| image.size.to_string());
            observer.output.span(directory, span.with("bytes", size.unwrap_or_default()));
        });
    }

    fn write_audit_line(&self) {
        let Seen { owner, id, image, pulled_from, .. } = &self.seen;
        let audit = &self.config.audit;
        let Some(path) = audit.path.clone() else { return };
        let line = AuditLine {
            time: Timestamp::now(),
            method: self.name,
            code: self.code,
            duration_ms: self.began.elapsed().as_micros() as f64 / 1e3,
            caller_pid: self.caller,
            pod: Some(&owner.pod).filter(|pod| **pod != Subject::default()),
            container: &owner.container,
            id,
            image,
            pulled_from,
        };
        self.observer.output.audit(path, audit.file_limit(), &line);
    }
}

impl Drop for Observation {
    fn drop(&mut self) {
        let Seen { owner: Owner { pod, container }, id, image, pulled_from, .. } = &mut self.seen;
        for text in [&mut pod.namespace, &mut pod.name, &mut pod.uid, container, id, image, pulled_from] {
            text.truncate(text.floor_char_boundary(MAX_TEXT));
        }
        if self.audited {
            self.write_audit_line();
        }
        if let Some(step) = self.method.step().filter(|_| self.config.spans.enabled) {
            self.write_span(step);
        }
        if matches!(self.method, Method::Remove(_)) && self.code == "OK" {
            self.observer.directory.remove(&self.seen.id);
        }
    }
}

/// What cannot be read counts as empty.
async fn read<M: Message + Default>(body: &mut Payload) -> M {
    body.hold().await.and_then(|message| M::decode(message).ok()).unwrap_or_default()
}
