//! Tells what an ADD did, on a node that collects spans.

use std::time::Instant;

use podpath_objects::span::{DIRECTORY, Span, Step, Subject};

use crate::protocol::{Attachment, Outcome, Result};

/// The plugin never makes the folder, so on a node without it this writes nothing.
pub(crate) fn added(attachment: &Attachment, began: Instant, outcome: &Result<Outcome>) {
    let argument = |key| attachment.argument(key).ok().flatten().unwrap_or_default();
    let pod = Subject::new(argument("K8S_POD_NAMESPACE"), argument("K8S_POD_NAME"), argument("K8S_POD_UID"));
    if pod.name.is_empty() {
        return;
    }
    let addresses: Vec<_> =
        outcome.iter().flat_map(|outcome| &outcome.ips).map(|ip| ip.address.addr().to_string()).collect();
    let span = Span::since(Step::CniAdd, pod, began).with("addresses", addresses.join(","));
    let _ = span.failed(outcome.as_ref().err().map(|error| &error.message)).append_in(DIRECTORY.as_ref());
}
