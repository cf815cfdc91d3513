//! Which node is probed next, and what its answers show. There is no I/O here.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::ops::Bound::{Excluded, Unbounded};

const AT_ONCE: usize = 16;
/// A node that does not answer at all may be down, or behind a firewall. That says nothing of pods' packets.
const SILENT_ROUNDS: u8 = 4;
const ROUNDS_TO_DOUBT: u8 = 3;
const ROUNDS_TO_GIVE_UP: u8 = 8;

#[derive(Default)]
struct Trial {
    has_answered: bool,
    silent_rounds: u8,
    /// Those in which the node answered, and had not got the packet between pods' addresses.
    lost_rounds: u8,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Round {
    /// The address of each node to probe, and one in its pod range.
    pub probes: Vec<(IpAddr, IpAddr)>,
    /// Our own routes should be looked at, lest a missing one be taken for the network's doing.
    pub has_doubt: bool,
    pub blocked: Vec<IpAddr>,
}

#[derive(Default)]
pub(super) struct Trials {
    /// For each node that has a direct route, an address in its pod range.
    peers: BTreeMap<IpAddr, IpAddr>,
    untried: VecDeque<IpAddr>,
    running: BTreeMap<IpAddr, Trial>,
    /// The node that was last tried again. All take turns, so that the cost does not grow with their number.
    cursor: Option<IpAddr>,
}

impl Trials {
    pub(super) fn add(&mut self, node: IpAddr, pod_address: IpAddr) {
        if self.peers.insert(node, pod_address).is_none() {
            self.untried.push_back(node);
        }
    }

    pub(super) fn set(&mut self, peers: BTreeMap<IpAddr, IpAddr>) {
        self.peers.retain(|node, _| peers.contains_key(node));
        self.running.retain(|node, _| peers.contains_key(node));
        self.untried.retain(|node| peers.contains_key(node));
        peers.into_iter().for_each(|(node, pod_address)| self.add(node, pod_address));
    }

    pub(super) fn pod_address_of(&self, node: IpAddr) -> Option<IpAddr> {
        self.peers.get(&node).copied()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.running.is_empty() && self.untried.is_empty()
    }

    pub(super) fn hear_answer(&mut self, node: IpAddr) {
        self.running.entry(node).and_modify(|trial| trial.has_answered = true);
    }

    pub(super) fn hear_arrival(&mut self, node: IpAddr) {
        self.running.remove(&node);
    }

    pub(super) fn next_round(&mut self) -> Round {
        let mut round = Round::default();
        if self.is_idle() {
            let later = self.peers.range((self.cursor.map_or(Unbounded, Excluded), Unbounded));
            self.cursor = later.chain(&self.peers).next().map(|(node, _)| *node);
            self.untried.extend(self.cursor);
        }
        self.running.retain(|node, trial| {
            if std::mem::take(&mut trial.has_answered) {
                trial.lost_rounds += 1;
                round.has_doubt |= trial.lost_rounds == ROUNDS_TO_DOUBT;
            } else {
                trial.silent_rounds += 1;
            }
            round.blocked.extend((trial.lost_rounds == ROUNDS_TO_GIVE_UP).then_some(*node));
            trial.lost_rounds < ROUNDS_TO_GIVE_UP && trial.silent_rounds < SILENT_ROUNDS
        });
        while self.running.len() < AT_ONCE
            && let Some(node) = self.untried.pop_front()
        {
            self.running.entry(node).or_default();
        }
        round.probes =
            self.running.keys().filter_map(|node| Some((*node, self.pod_address_of(*node)?))).collect();
        round
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(number: u8) -> IpAddr {
        [192, 0, 2, number].into()
    }

    #[test]
    fn only_a_node_that_answers_and_never_gets_pods_packets_is_blocked() {
        // What comes back in each round, over and over: nothing, an answer, or word of the arrival too.
        for (rounds, is_blocked) in
            [("-", false), ("A", false), ("a", true), ("aaaaaaaA", false), ("aaa-", true), ("a-", false)]
        {
            let mut trials = Trials::default();
            trials.add(node(1), node(101));
            let mut blocked = Vec::new();
            let mut has_doubted = false;
            for heard in rounds.chars().cycle().take(40) {
                let round = trials.next_round();
                has_doubted |= round.has_doubt;
                assert!(has_doubted || round.blocked.is_empty());
                blocked.extend(round.blocked);
                if heard != '-' {
                    trials.hear_answer(node(1));
                }
                if heard == 'A' {
                    trials.hear_arrival(node(1));
                }
            }
            assert_eq!(blocked.contains(&node(1)), is_blocked, "{rounds}");
        }
    }

    #[test]
    fn new_nodes_are_tried_a_few_at_a_time_and_then_one_by_one_again() {
        let mut trials = Trials::default();
        trials.set((0..20).map(|number| (node(number), node(100 + number))).collect());
        let mut sizes = Vec::new();
        let mut tried = Vec::new();
        for _ in 0..23 {
            let probes = trials.next_round().probes;
            sizes.push(probes.len());
            probes.iter().for_each(|(node, _)| trials.hear_arrival(*node));
            tried.extend(probes.into_iter().map(|(node, _)| node));
        }
        assert_eq!(sizes[..4], [16, 4, 1, 1]);
        assert_eq!(tried, (0..20).cycle().take(41).map(node).collect::<Vec<_>>());
    }
}
