//! Which nodes are still to be warmed with one set of images.

use std::collections::{HashSet, VecDeque};

/// After so many nodes, the fault is taken to be the image's and not theirs.
const MAX_FAILURES: usize = 3;

/// It lives in memory alone. After a restart the nodes pull again, and find that they have every layer.
#[derive(Clone)]
pub(super) struct Round {
    pub digest: String,
    /// How many pods the workload had at the start.
    pub pods: usize,
    waiting: VecDeque<String>,
    failed_once: HashSet<String>,
    failures: usize,
    has_sent: bool,
}

impl Round {
    pub(super) fn new(digest: String, pods: usize, nodes: Vec<String>) -> Self {
        Self {
            digest,
            pods,
            waiting: nodes.into(),
            failed_once: HashSet::new(),
            failures: 0,
            has_sent: false,
        }
    }

    pub(super) fn next_node(&self) -> Option<&str> {
        self.waiting.front().map(String::as_str)
    }

    /// The node has, or has had, its puller.
    pub(super) fn tick_off(&mut self, node: &str) {
        self.waiting.retain(|other| other != node);
        self.has_sent = true;
    }

    pub(super) fn has_sent(&self) -> bool {
        self.has_sent
    }

    /// Gives each node a second try, since kubelet may not have had a new Secret yet. False after that.
    pub(super) fn try_again(&mut self, node: &str) -> bool {
        let is_first = self.failures < MAX_FAILURES && self.failed_once.insert(node.to_owned());
        if is_first {
            self.waiting.push_front(node.to_owned());
        }
        is_first
    }

    pub(super) fn note_failure(&mut self) {
        self.failures += 1;
        if self.failures >= MAX_FAILURES {
            self.give_up();
        }
    }

    pub(super) fn give_up(&mut self) {
        self.waiting.clear();
    }
}
