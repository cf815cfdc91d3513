//! Counts and times each call by its method and by how it ended.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use http::HeaderMap;
use podpath_daemon::Metrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

/// gRPC's status codes, in the order of their numbers.
const CODES: [&str; 17] = [
    "OK",
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
];
const ENDLESS: &str = "GetContainerEvents";
/// Callers choose the method's name, so only so many become labels.
const MAX_METHODS: usize = 128;

type Label = (&'static str, &'static str);

pub(crate) struct Calls {
    counts: Family<[Label; 2], Counter>,
    durations: Family<[Label; 1], Histogram>,
    /// Calls that will end by themselves.
    running: AtomicUsize,
    methods: Mutex<HashSet<&'static str>>,
}

impl Calls {
    pub(crate) fn new(metrics: &Metrics) -> Arc<Self> {
        let counts = metrics.register("cri_calls", "CRI calls, by method and gRPC status", Family::default());
        let buckets = (|| Histogram::new(exponential_buckets(0.00025, 4.0, 11))) as fn() -> Histogram;
        let help = "How long CRI calls took, by method";
        let durations =
            metrics.register("cri_call_duration_seconds", help, Family::new_with_constructor(buckets));
        Arc::new(Self { counts, durations, running: AtomicUsize::new(0), methods: Mutex::default() })
    }

    pub(crate) fn begin(self: &Arc<Self>, path: &str) -> Call {
        let method = self.label(path);
        self.running.fetch_add((method != ENDLESS).into(), Ordering::Relaxed);
        Call { calls: self.clone(), method, code: "Canceled", began: Instant::now() }
    }

    pub(crate) fn are_over(&self) -> bool {
        self.running.load(Ordering::Relaxed) == 0
    }

    fn label(&self, path: &str) -> &'static str {
        let name = path.rsplit('/').next().unwrap_or_default();
        let mut methods = self.methods.lock().unwrap_or_else(PoisonError::into_inner);
        let plain = (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if plain && methods.len() < MAX_METHODS && !methods.contains(name) {
            methods.insert(name.to_owned().leak());
        }
        methods.get(name).copied().unwrap_or("other")
    }
}

/// A call in progress. It is counted when dropped, as cancelled unless a status was seen.
pub(crate) struct Call {
    calls: Arc<Calls>,
    method: &'static str,
    code: &'static str,
    began: Instant,
}

impl Call {
    /// Notes the status, if these headers or trailers hold one.
    pub(crate) fn observe(&mut self, headers: &HeaderMap) {
        self.code = code(headers).unwrap_or(self.code);
    }

    pub(crate) fn method(&self) -> &'static str {
        self.method
    }
}

/// The name of the status in these headers or trailers, if they hold one.
pub(crate) fn code(headers: &HeaderMap) -> Option<&'static str> {
    let number = headers.get("grpc-status")?.to_str().ok().and_then(|number| number.parse::<usize>().ok());
    Some(number.and_then(|number| CODES.get(number)).unwrap_or(&"Unknown"))
}

impl Drop for Call {
    fn drop(&mut self) {
        self.calls.running.fetch_sub((self.method != ENDLESS).into(), Ordering::Relaxed);
        self.calls.counts.get_or_create(&[("method", self.method), ("code", self.code)]).inc();
        let seconds = self.began.elapsed().as_secs_f64();
        self.calls.durations.get_or_create(&[("method", self.method)]).observe(seconds);
        tracing::debug!(method = self.method, code = self.code, seconds, "passed a call on");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_by_method_and_status_with_bounded_labels() {
        let metrics = Metrics::default();
        let calls = Calls::new(&metrics);
        let not_found = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 5.into())]);
        calls.begin("/runtime.v1.RuntimeService/ContainerStatus").observe(&not_found);
        drop(calls.begin("/x/quo\"te"));
        (0..1000).for_each(|number| drop(calls.begin(&format!("/x/Method{number}"))));
        let text = metrics.encode().unwrap();
        assert!(text.contains("podpath_cri_calls_total{method=\"ContainerStatus\",code=\"NotFound\"} 1\n"));
        assert!(text.contains("podpath_cri_calls_total{method=\"other\",code=\"Canceled\"} 874\n"));
    }
}
