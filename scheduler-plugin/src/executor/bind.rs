//! Binding a pod, and finding out for certain what came of it.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use podpath_client::api::{Error, Request};
use podpath_objects::backoff::{Backoff, jitter};
use podpath_objects::object::{Version, format_time};
use podpath_objects::span::{Span, Step};
use podpath_objects::watched::Watched;
use podpath_scheduler_core::model::{Header, Pod, Text};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use serde_json::value::RawValue;

use super::binding::{Binding, Verdict};
use super::report::{condition, patch_status};
use super::{Executor, SCHEDULED, complain, is_gone};
use crate::planner::{ExtendedStatus, Outcome, Report};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), limit: Duration::from_secs(5) };

/// Waits a little longer each time.
#[derive(Default)]
pub(super) struct Pauses(u32);

impl Pauses {
    pub(super) async fn take(&mut self) {
        self.0 = self.0.saturating_add(1);
        tokio::time::sleep(jitter(RETRY.delay(self.0))).await;
    }
}

#[derive(Deserialize)]
struct PatchedPod {
    metadata: Header,
    status: PatchedStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PatchedStatus {
    extended_resource_claim_status: Option<IgnoredAny>,
}

impl Executor<'_> {
    pub(super) async fn bind(&self, pod: &Pod, version: Version, node: &Text) -> Outcome {
        let began = Instant::now();
        let mut binding = Binding { pod, node, version, races: 0, in_doubt: false };
        if let Err(error) = self.send_binding(&mut binding).await {
            let recovered =
                self.while_stalled(pod.group().is_none(), self.recover(&mut binding, error)).await;
            if let Err(outcome) = recovered {
                return outcome;
            }
        }
        tracing::debug!(pod = %pod.reference(), %node, "bound");
        podpath_span_export::emit(|| {
            Span::since(Step::Bind, pod.reference().into(), began).with("node", node)
        });
        self.record(pod, pod, SCHEDULED, format!("Successfully assigned {} to {node}", pod.reference()));
        Outcome::BindingEnded(pod.metadata.uid)
    }

    /// Tells the kubelet which claim serves the pod's extended resources. Hands back the version to bind.
    pub(super) async fn name_extended_claim(
        &self,
        pod: &Pod,
        version: Version,
        status: &ExtendedStatus,
    ) -> Result<Version, String> {
        let patch = async |version: Option<Version>| {
            let status = json!({"extendedResourceClaimStatus": status});
            let mut patch = json!({"metadata": {"uid": pod.metadata.uid}, "status": status});
            if let Some(version) = version {
                patch["metadata"]["resourceVersion"] = json!(version);
            }
            let request = Request::merge_patch(pod.reference().path() + "/status", &patch);
            self.general.fetch::<PatchedPod>(&request).await
        };
        // If the pod has changed, the Binding for its old version finds out whether that matters.
        let patched = match patch(Some(version)).await {
            Err(error) if error.is_conflict() => patch(None).await.map(|it| (version, it.status)),
            patched => patched.map(|it| (it.metadata.resource_version, it.status)),
        };
        match patched {
            Ok((version, PatchedStatus { extended_resource_claim_status: Some(_) })) => Ok(version),
            Ok(_) => Err("the apiserver drops status.extendedResourceClaimStatus; \
                          it needs the feature gate DRAExtendedResource"
                .into()),
            Err(error) => Err(format!("cannot name the claim of the pod's extended resources: {error}")),
        }
    }

    async fn send_binding(&self, binding: &mut Binding<'_>) -> Result<(), Error> {
        let lane = if binding.pod.group().is_some() { &self.gang_binder } else { &self.binder };
        lane.send(&binding.request().query("fieldManager", self.field_manager)).await.inspect_err(|error| {
            complain(binding.pod, "cannot bind", error);
            binding.in_doubt |= error.is_ambiguous();
        })
    }

    /// Goes on until we have bound the pod, or it is certain that we will not.
    async fn recover(&self, binding: &mut Binding<'_>, mut error: Error) -> Result<(), Outcome> {
        let pod = binding.pod;
        let mut pauses = Pauses::default();
        loop {
            let failure = Report::binding_failed(&error);
            let sent = binding.version;
            let not_bound = |error| Outcome::NotBound { pod: pod.metadata.uid, sent, error };
            let current = match self.read_again(pod).await {
                Ok(current) => current,
                // It was plainly refused, so its room need not wait for the read to work.
                Err(_) if !binding.in_doubt => return Err(not_bound(Some(failure))),
                Err(error) => {
                    complain(pod, "cannot read a pod whose Binding is in doubt", &error);
                    pauses.take().await;
                    continue;
                }
            };
            let verdict = binding.judge(current.as_ref(), error.is_conflict());
            tracing::debug!(pod = %pod.reference(), error = error.to_string(), ?verdict, "a Binding failed");
            match verdict {
                Verdict::Bound => return Ok(()),
                Verdict::Moot => return Err(Outcome::BindingEnded(pod.metadata.uid)),
                Verdict::Outdated => return Err(not_bound(None)),
                Verdict::Failed => return Err(not_bound(Some(failure))),
                Verdict::Fence => {
                    if let Some(current) = &current
                        && self.fence(current, pod, &failure).await
                    {
                        return Err(not_bound(Some(failure)));
                    }
                    // The status may never be ours to write, and the Binding holding would settle it too.
                }
                Verdict::Repeat => {}
                Verdict::Resend(version) => {
                    binding.version = version;
                    binding.races += 1;
                }
            }
            if binding.in_doubt {
                pauses.take().await;
            }
            match self.send_binding(binding).await {
                Ok(()) => return Ok(()),
                Err(again) => error = again,
            }
        }
    }

    async fn read_again(&self, pod: &Pod) -> Result<Option<Pod>, Error> {
        match self.general.fetch::<Box<RawValue>>(&Request::get(pod.reference().path())).await {
            Err(error) if is_gone(&error) => Ok(None),
            read => Ok(Some(Pod::read_or_salvage(read?.get())?)),
        }
    }

    /// Writes `failure` into the pod's status. True if that gave the pod a new version.
    async fn fence(&self, current: &Pod, decided: &Pod, failure: &str) -> bool {
        let version = current.metadata.resource_version;
        let mut condition = condition(current, &Report::new(decided, Report::ERROR, failure.into(), None));
        // The patch must change something, even if the last binding failed in the same way.
        condition["lastProbeTime"] = json!(format_time(Timestamp::now()));
        let patched = patch_status(&self.general, current, Some(version), json!({"conditions": [condition]}));
        patched.await.is_ok_and(|patched| patched != version)
    }
}
