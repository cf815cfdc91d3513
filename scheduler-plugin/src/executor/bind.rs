//! Binding a pod, and finding out for certain what came of it.
//!
//! A Binding names the pod's version, so it can take effect only while the pod is unchanged. One that got
//! no clear answer may still be on its way. It is made harmless by changing the pod, and only then is the
//! pod's room given back.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use podpath_kit::api::{Error, Request};
use podpath_kit::backoff::{Backoff, jitter};
use podpath_kit::object::{Version, format_time};
use podpath_kit::span::{self, Span, Step};
use serde_json::json;

use super::report::{condition, patch_status};
use super::{Executor, SCHEDULED, complain};
use crate::core::model::{Pod, Text};
use crate::planner::{Outcome, Report};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };
/// A pod that changes this often under its Binding, in ways that do not matter, is bound whatever its
/// version. Such a Binding cannot be made harmless, so once in doubt it is repeated until it holds.
const MAX_RACES: u32 = 3;

struct Binding<'a> {
    pod: &'a Pod,
    node: &'a Text,
    version: Version,
    races: u32,
    in_doubt: bool,
    began: Instant,
}

impl Binding<'_> {
    fn is_versioned(&self) -> bool {
        self.races < MAX_RACES
    }

    fn request(&self) -> Request {
        let pod = self.pod.reference();
        let version = self.is_versioned().then_some(self.version);
        let metadata = json!({"name": pod.name, "uid": pod.uid, "resourceVersion": version});
        let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": &**self.node}});
        Request::post(pod.path() + "/binding", &binding)
    }

    fn dead(&self, error: Option<String>) -> Next {
        Next::End(Outcome::NotBound { pod: self.pod.metadata.uid, sent: self.version, error })
    }
}

enum Next {
    End(Outcome),
    Send,
    Look,
}

impl Executor<'_> {
    pub(super) async fn bind(&self, pod: &Pod, version: Version, node: &Text) -> Outcome {
        let mut binding = Binding { pod, node, version, races: 0, in_doubt: false, began: Instant::now() };
        let Err(mut error) = self.send_binding(&mut binding).await else { return self.bound(&binding) };
        self.stalled.set(self.stalled.get() + 1);
        self.stall.notify_one();
        let mut pauses = 0u32;
        let outcome = loop {
            let next = self.look(&mut binding, &error).await.unwrap_or(Next::Look);
            if matches!(next, Next::Look) || (matches!(next, Next::Send) && binding.in_doubt) {
                pauses = pauses.saturating_add(1);
                tokio::time::sleep(jitter(RETRY.delay(pauses))).await;
            }
            match next {
                Next::End(outcome) => break outcome,
                Next::Look => {}
                Next::Send => match self.send_binding(&mut binding).await {
                    Ok(()) => break self.bound(&binding),
                    Err(again) => error = again,
                },
            }
        };
        self.stalled.set(self.stalled.get() - 1);
        outcome
    }

    async fn send_binding(&self, binding: &mut Binding<'_>) -> Result<(), Error> {
        self.binder.send(&binding.request()).await.inspect_err(|error| {
            complain(binding.pod, "cannot bind", error);
            binding.in_doubt |= error.is_ambiguous();
        })
    }

    /// Reads the pod, to see what to do after `error`.
    async fn look(&self, binding: &mut Binding<'_>, error: &Error) -> Result<Next, Error> {
        let pod = binding.pod;
        let current = match self.general.fetch::<Pod>(&Request::get(pod.reference().path())).await {
            Ok(current) if current.metadata.uid == pod.metadata.uid => current,
            Err(error) if !error.is_not_found() => return Err(error),
            _ => return Ok(Next::End(Outcome::Settled)),
        };
        let (version, failure) = (current.metadata.resource_version, Report::binding_failed(error));
        let lost_race = binding.is_versioned() && version != binding.version && error.is_conflict();
        Ok(match &current.node_name {
            Some(node) if node == binding.node && binding.in_doubt => Next::End(self.bound(binding)),
            Some(_) => Next::End(Outcome::Settled),
            None if current.terminating => Next::End(Outcome::Settled),
            None if binding.in_doubt && !binding.is_versioned() => Next::Send,
            None if binding.in_doubt && version == binding.version => {
                let mut condition =
                    condition(&current, &Report::new(pod, Report::ERROR, failure.as_str().into(), None));
                // The patch must change something, even if the last binding failed in the same way.
                condition["lastProbeTime"] = json!(format_time(Timestamp::now()));
                let patched =
                    patch_status(&self.general, pod, Some(version), json!({"conditions": [condition]}))
                        .await?;
                if patched == version { Next::Look } else { binding.dead(Some(failure)) }
            }
            None if lost_race && current.is_like(pod) => {
                (binding.version, binding.races) = (version, binding.races + 1);
                Next::Send
            }
            None => binding.dead((!lost_race).then_some(failure)),
        })
    }

    fn bound(&self, Binding { pod, node, began, .. }: &Binding) -> Outcome {
        span::emit(|| Span::since(Step::Bind, pod.reference().into(), *began).with("node", node));
        self.record(pod, pod, SCHEDULED, format!("Successfully assigned {} to {node}", pod.reference()));
        Outcome::Settled
    }
}
