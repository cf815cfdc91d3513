//! Which nodes are still to be warmed with one set of images, and when to give up. There is no I/O here.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use podpath_objects::uid::Uid;

use super::puller::DEADLINE;
use super::status::{Outcome, Puller};
use super::warning::Warning;
use super::workload::Workload;

/// The pause after a request has failed, or a rule has held the next puller back.
pub(super) const RETRY: Duration = Duration::from_secs(5);
/// After so many nodes, the fault is taken to be the image's and not theirs.
const MAX_FAILURES: usize = 3;
/// A puller that no kubelet has begun by then has no scheduler, or a dead node.
const PATIENCE: Duration = Duration::from_secs(60);
/// A quota counts the pullers that have gone a little late. One that is still short after this long is short by others.
const QUOTA_LAG: Duration = Duration::from_secs(15);
/// A round that has had no puller at work for this long ends.
const LONGEST_STALL: Duration = Duration::from_secs(1800);

/// It lives in memory alone. After a restart the nodes pull again, and find that they have every layer.
pub(super) struct Round {
    pub workload: Arc<Workload>,
    /// How many pods the workload had at the start.
    pub pods: usize,
    /// None until the nodes have been chosen.
    waiting: Option<VecDeque<String>>,
    /// By node.
    at_work: HashMap<String, Errand>,
    visited: HashSet<String>,
    /// Pullers that have been counted, and that the watch still shows.
    ended: HashSet<Uid>,
    failed_once: HashSet<String>,
    failures: usize,
    last_at_work: Instant,
    paused_until: Instant,
    /// Why the last attempt to send a puller came to nothing.
    obstacle: Option<String>,
    /// For the caller to take and tell of.
    pub outcomes: Vec<Outcome>,
    pub warnings: Vec<Warning>,
}

struct Errand {
    since: Instant,
    was_seen: bool,
}

impl Round {
    pub(super) fn new(workload: Arc<Workload>, now: Instant) -> Self {
        Self {
            workload,
            pods: 0,
            waiting: None,
            at_work: HashMap::new(),
            visited: HashSet::new(),
            ended: HashSet::new(),
            failed_once: HashSet::new(),
            failures: 0,
            last_at_work: now,
            paused_until: now,
            obstacle: None,
            outcomes: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(super) fn lacks_its_nodes(&self) -> bool {
        self.waiting.is_none()
    }

    pub(super) fn choose(&mut self, pods: usize, mut nodes: Vec<String>) {
        // An earlier leader's pullers count, unless they failed.
        nodes.retain(|node| !self.visited.contains(node));
        self.pods = pods;
        self.waiting = Some(nodes.into());
    }

    pub(super) fn next_node(&self) -> Option<&str> {
        self.waiting.as_ref()?.front().map(String::as_str)
    }

    pub(super) fn at_work(&self) -> usize {
        self.at_work.len()
    }

    fn has_more_to_send(&self) -> bool {
        self.lacks_its_nodes() || self.next_node().is_some()
    }

    /// Whether it would send a puller now, if `most` may be at work.
    pub(super) fn would_send(&self, most: usize, now: Instant) -> bool {
        self.has_more_to_send() && self.at_work() < most && now >= self.paused_until
    }

    pub(super) fn is_over(&self) -> bool {
        !self.has_more_to_send() && self.at_work.is_empty()
    }

    /// Whether the puller is this round's, and still has something to do.
    pub(super) fn needs(&self, puller: &Puller) -> bool {
        puller.round == self.workload.template.digest
            && puller.reference.namespace == self.workload.reference.namespace
            && !self.ended.contains(&puller.reference.uid)
    }

    /// The node has its puller.
    pub(super) fn note_sent(&mut self, node: &str, now: Instant) {
        self.pass_over(node);
        self.obstacle = None;
        self.at_work.insert(node.to_owned(), Errand { since: now, was_seen: false });
    }

    pub(super) fn pass_over(&mut self, node: &str) {
        self.visited.insert(node.to_owned());
        if let Some(waiting) = &mut self.waiting {
            waiting.retain(|other| other != node);
        }
    }

    /// Takes in all of the workload's pullers, as the watch shows them.
    pub(super) fn take_stock(&mut self, pullers: &[Puller], now: Instant) {
        if !self.at_work.is_empty() {
            self.last_at_work = now;
        }
        self.ended.retain(|uid| pullers.iter().any(|puller| puller.reference.uid == *uid));
        let ours: Vec<_> = pullers.iter().filter(|puller| self.needs(puller)).collect();
        let is_lost = |node: &String, errand: &mut Errand| {
            ours.iter().all(|puller| puller.node != *node)
                && (errand.was_seen || now > errand.since + PATIENCE)
        };
        self.outcomes.extend(self.at_work.extract_if(is_lost).map(|_| Outcome::Skipped));
        for puller in ours {
            if let Some(outcome) = self.outcome_of(puller, now) {
                self.ended.insert(puller.reference.uid);
                self.at_work.remove(&puller.node);
                self.record(&puller.node, outcome);
            }
        }
        if self.has_more_to_send() && self.at_work.is_empty() && now > self.last_at_work + LONGEST_STALL {
            let why = self.obstacle.as_deref().unwrap_or("other workloads' pulls have kept it waiting");
            self.fail(Warning::skipped(format!(
                "Not pulling ahead after {} minutes, since {why}",
                LONGEST_STALL.as_secs() / 60
            )));
        }
    }

    fn outcome_of(&mut self, puller: &Puller, now: Instant) -> Option<Outcome> {
        if !self.at_work.contains_key(&puller.node) {
            self.note_sent(&puller.node, now);
        }
        let errand = self.at_work.get_mut(&puller.node)?;
        errand.was_seen = true;
        let age = now.duration_since(errand.since);
        // The kubelet that should end it at its deadline may be gone.
        let late = (age > DEADLINE + PATIENCE).then(Outcome::too_slow);
        let unbegun = (!puller.has_begun && age > PATIENCE).then_some(Outcome::Skipped);
        puller.outcome.clone().or(unbegun).or(late)
    }

    fn record(&mut self, node: &str, outcome: Outcome) {
        if let Outcome::Failed(cause) = &outcome {
            // Each node gets a second try, since kubelet may not have had a new Secret yet.
            if self.failures < MAX_FAILURES && self.failed_once.insert(node.to_owned()) {
                self.visited.remove(node);
                self.waiting.iter_mut().for_each(|waiting| waiting.push_front(node.to_owned()));
                return;
            }
            self.warnings.push(Warning::failed(format!("Cannot pull ahead on {node}: {cause}")));
            self.failures += 1;
            if self.failures >= MAX_FAILURES {
                self.stop_sending();
            }
        }
        self.outcomes.push(outcome);
    }

    /// A quota or a budget allows no further puller. That may be only because of this round's own.
    pub(super) fn note_held_back(&mut self, why: String, now: Instant) {
        let has_sent = !self.visited.is_empty() || !self.failed_once.is_empty();
        if self.at_work.is_empty() && (!has_sent || now >= self.last_at_work + QUOTA_LAG) {
            return self.fail(Warning::skipped(format!("Not pulling ahead, since {why}")));
        }
        self.pause(why, now);
    }

    pub(super) fn pause(&mut self, why: String, now: Instant) {
        self.obstacle = Some(why);
        self.paused_until = now + RETRY;
    }

    pub(super) fn fail(&mut self, warning: Warning) {
        self.warnings.push(warning);
        self.stop_sending();
    }

    /// Those that are at work go on.
    pub(super) fn stop_sending(&mut self) {
        self.waiting = Some(VecDeque::new());
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::object::Kind;
    use serde_json::json;

    use super::*;
    use crate::read;
    use crate::workload::sighting;

    /// With the nodes a to d, of which the first has been sent its puller.
    fn begun() -> (Round, Instant) {
        let now = Instant::now();
        let mut round = Round::new(sighting(Kind::DEPLOYMENT, json!({})).opted_in.unwrap().into(), now);
        round.choose(1, ["a", "b", "c", "d"].map(String::from).into());
        round.note_sent("a", now);
        (round, now)
    }

    fn puller(round: &Round, node: &str, uid: &str, outcome: Option<Outcome>) -> Puller {
        let mut puller: Puller = read(&json!({"metadata": {"namespace": "shop", "uid": uid}}));
        puller.round = round.workload.template.digest.clone();
        puller.node = node.into();
        puller.has_begun = true;
        puller.outcome = outcome;
        puller
    }

    #[test]
    fn every_puller_comes_to_an_end() {
        let round = begun().0;
        let working = puller(&round, "a", "1", None);
        let unscheduled = Puller { has_begun: false, ..working.clone() };
        let pulled = puller(&round, "a", "1", Some(Outcome::Pulled));
        #[rustfmt::skip]
        let cases = [
            ("not seen yet", vec![(1, None)], 1, vec![]),
            ("never seen", vec![(61, None)], 0, vec![Outcome::Skipped]),
            ("evicted", vec![(1, Some(&working)), (2, None)], 0, vec![Outcome::Skipped]),
            ("no scheduler", vec![(61, Some(&unscheduled))], 0, vec![Outcome::Skipped]),
            ("a long pull", vec![(1700, Some(&working))], 1, vec![]),
            ("its node has died", vec![(1900, Some(&working))], 0, vec![]),
            ("counted once", vec![(1, Some(&pulled)), (2, Some(&pulled)), (3, None)], 0, vec![Outcome::Pulled]),
        ];
        for (case, sightings, at_work, outcomes) in cases {
            let (mut round, began) = begun();
            for (seconds, puller) in sightings {
                round.take_stock(&Vec::from_iter(puller.cloned()), began + Duration::from_secs(seconds));
            }
            assert_eq!((round.at_work(), round.outcomes), (at_work, outcomes), "{case}");
        }
    }

    #[test]
    fn each_node_is_tried_twice_until_three_have_failed() {
        let (mut round, now) = begun();
        let mut tried = vec!["a".to_owned()];
        while let Some(node) = tried.last().filter(|_| !round.is_over()) {
            let failed = puller(&round, node, &tried.len().to_string(), Some(Outcome::Failed("no".into())));
            round.take_stock(&[failed], now);
            if let Some(next) = round.next_node().map(str::to_owned) {
                round.note_sent(&next, now);
                tried.push(next);
            }
        }
        assert_eq!((tried.concat().as_str(), round.outcomes.len()), ("aabbcc", 3));
    }

    #[test]
    fn a_round_that_cannot_go_on_ends_and_says_why() {
        type Attempt = fn(&mut Round, Instant);
        let cases: [(Attempt, _, _); 3] = [
            (|round, now| round.note_held_back("the quota is full".into(), now), 15, "the quota is full"),
            (|round, now| round.pause("a webhook is down".into(), now), 1805, "a webhook is down"),
            (|_, _| {}, 1805, "other workloads' pulls have kept it waiting"),
        ];
        for (attempt, seconds, why) in cases {
            let (mut round, began) = begun();
            round.take_stock(&[puller(&round, "a", "1", Some(Outcome::Pulled))], began);
            let ended = (0..1000).map(|turn| RETRY * turn).find(|after| {
                round.take_stock(&[], began + *after);
                if round.would_send(1, began + *after) {
                    attempt(&mut round, began + *after);
                }
                round.is_over()
            });
            assert_eq!(ended, Some(Duration::from_secs(seconds)), "{why}");
            assert!(matches!(&round.warnings[..], [warning] if warning.message.ends_with(why)), "{why}");
        }
    }

    #[test]
    fn an_earlier_leaders_puller_is_taken_over() {
        let (begun, now) = begun();
        let mut round = Round::new(begun.workload.clone(), now);
        let of_other_images = Puller { round: "other".into(), ..puller(&round, "b", "2", None) };
        round.take_stock(&[puller(&round, "a", "1", None), of_other_images.clone()], now);
        round.choose(1, vec!["a".into(), "b".into()]);
        assert_eq!(
            (round.at_work(), round.next_node(), round.needs(&of_other_images)),
            (1, Some("b"), false)
        );
    }
}
