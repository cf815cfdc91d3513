//! Which nodes are still to be warmed with one set of images.

use std::collections::VecDeque;

/// After so many nodes, the fault is taken to be the image's and not theirs.
const MAX_FAILURES: usize = 3;

/// It lives in memory alone. After a restart the nodes pull again, and find that they have every layer.
#[derive(Clone)]
pub(super) struct Round {
    pub digest: String,
    /// How many pods the workload had at the start.
    pub pods: usize,
    waiting: VecDeque<String>,
    failures: usize,
    has_sent: bool,
}

impl Round {
    pub(super) fn new(digest: String, pods: usize, nodes: Vec<String>) -> Self {
        Self { digest, pods, waiting: nodes.into(), failures: 0, has_sent: false }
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
