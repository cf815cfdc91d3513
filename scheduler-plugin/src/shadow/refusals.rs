//! Would we have refused the pods that their scheduler refuses?
//!
//! Stock may be about to try again, or to bind another pod to the same room. So we differ only if one node would have
//! taken the pod for twice our patience, without a break.

use std::time::Instant;

use podpath_daemon::shadow::Outcome;
use podpath_objects::uid::Uid;
use podpath_scheduler_core::model::{Pod, Text};
use podpath_scheduler_core::reason::Rule;

use super::judge::{Judge, has_empty_spread_selector, has_only_negative_namespace_selector};
use super::records::Pending;

/// Its scheduler's words. A gang's refusal is about more than the one pod.
fn refusal(pod: &Pod) -> Option<&str> {
    let condition = pod.unscheduled.as_ref().filter(|condition| condition.reason == "Unschedulable")?;
    (!pod.terminating && pod.group().is_none()).then_some(&condition.message)
}

impl Judge {
    pub(super) fn see_pending(&mut self, pod: Pod, now: Instant) {
        let uid = pod.metadata.uid;
        let is_new = self.pending.get(&uid).is_none_or(|known| refusal(&known.pod) != refusal(&pod));
        let is_refused = refusal(&pod).is_some();
        let first =
            || Pending { pod: pod.clone(), first_seen: now, next_look: None, is_fresh: false, dispute: None };
        let pending = self.pending.entry(uid).or_insert_with(first);
        pending.pod = pod;
        if is_new {
            pending.is_fresh = is_refused;
            pending.next_look = is_refused.then_some(now);
        }
        if !is_refused {
            self.end_dispute(uid, Outcome::Race);
        } else if is_new && self.listed_since.is_some() {
            self.look_at(uid, now);
        }
    }

    /// Says when the pod was first seen, if it was pending.
    pub(super) fn stop_waiting(&mut self, uid: Uid) -> Option<Instant> {
        self.end_dispute(uid, Outcome::Race);
        Some(self.pending.remove(&uid)?.first_seen)
    }

    /// Room may have opened since, which stock has not noticed.
    pub(super) fn look_at_refusals(&mut self, now: Instant) {
        let is_due = |pending: &Pending| pending.next_look.is_some_and(|time| time <= now);
        let due: Vec<Uid> =
            self.pending.iter().filter(|(_, pending)| is_due(pending)).map(|(uid, _)| *uid).collect();
        for uid in due {
            self.look_at(uid, now);
        }
    }

    fn look_at(&mut self, uid: Uid, now: Instant) {
        let Some(pod) = self.pending.get(&uid).filter(|it| it.dispute.is_none()).map(|it| it.pod.clone())
        else {
            return;
        };
        let decision = self.profiles[self.profile_for(&pod)].decide(&pod, &mut self.state);
        let Some(pending) = self.pending.get_mut(&uid) else { return };
        pending.next_look = Some(now + self.patience);
        match decision {
            Ok(placement) => {
                pending.dispute = Some((self.state.host(placement.node).node.metadata.name.clone(), now));
                self.disputed.insert(uid);
            }
            Err(diagnosis) if std::mem::take(&mut pending.is_fresh) => {
                self.tell(
                    Outcome::Same,
                    &pod,
                    refusal(&pod).unwrap_or_default().to_owned(),
                    diagnosis.to_string(),
                );
            }
            Err(_) => {}
        }
    }

    /// Those about `only` that node, or all.
    pub(super) fn check_disputes(&mut self, only: Option<&Text>, now: Instant) {
        for uid in self.disputed.clone() {
            let Some(Pending { pod, dispute: Some((node, since)), is_fresh, .. }) = self.pending.get(&uid)
            else {
                continue;
            };
            if only.is_some_and(|only| only != node) {
                continue;
            }
            let has_lasted = now - *since >= 2 * self.patience;
            // Stock is not woken when the pod whose anti-affinity was in the way leaves. Its message is all that it tells.
            let sleeps_on = !is_fresh
                && refusal(pod).is_some_and(|words| words.contains(Rule::ExistingPodsAntiAffinity.message()));
            let is_deliberate =
                sleeps_on || has_only_negative_namespace_selector(pod) || has_empty_spread_selector(pod);
            // Its condition stays as it was while its volumes are being made, or its devices prepared.
            let may_have_a_node =
                pod.nominated_node.is_some() || self.state.storage.claims_of(pod).any(|claim| !claim.bound);
            let pod = pod.clone();
            let node = node.clone();
            let still_fits = self.objections(&pod, &node).is_some_and(|objections| objections.is_empty());
            if !still_fits || may_have_a_node {
                self.end_dispute(uid, Outcome::Race);
            } else if has_lasted {
                self.end_dispute(uid, if is_deliberate { Outcome::Deliberate } else { Outcome::Different });
            }
        }
    }

    fn end_dispute(&mut self, uid: Uid, outcome: Outcome) {
        self.disputed.remove(&uid);
        let Some(pending) = self.pending.get_mut(&uid) else { return };
        let Some((node, _)) = pending.dispute.take() else { return };
        let was_fresh = std::mem::take(&mut pending.is_fresh);
        if outcome != Outcome::Race {
            pending.next_look = None;
        } else if !was_fresh {
            return;
        }
        let pod = pending.pod.clone();
        self.tell(outcome, &pod, refusal(&pod).unwrap_or_default().to_owned(), format!("it fits on {node}"));
    }
}
