//! The two strategies that move pods from the old ReplicaSets to the new one.
//!
//! A set that was told to shrink keeps its pods for a while, and its status may be older than its spec.
//! So each step is taken only on statuses that tell of the present specs, and counts pods at their worst.

use super::draft::{Draft, Set};

impl Draft<'_> {
    pub(super) fn roll(&mut self) {
        let replicas = self.deployment.spec.replicas;
        let Some(new) = self.new else { return self.create_new(self.room().min(replicas)) };
        let size = self.sets[new].size;
        let wanted = if size < replicas { (size + self.room()).min(replicas) } else { replicas };
        if wanted != size {
            self.resize(new, wanted);
        } else if self.is_observed() {
            self.shrink_old(new);
        }
    }

    pub(super) fn recreate(&mut self) {
        let old = self.old();
        old.iter().for_each(|set| self.resize(*set, 0));
        let may_have_pods = |Set { stored, .. }: &Set| {
            stored.status.replicas > 0
                || !stored.is_observed()
                || (self.inputs.pods_of)(stored).iter().any(|pod| !pod.has_ended())
        };
        if self.resizes() || old.iter().any(|set| may_have_pods(&self.sets[*set])) {
            return;
        }
        match self.new {
            Some(new) => self.resize(new, self.deployment.spec.replicas),
            None => self.create_new(self.deployment.spec.replicas),
        }
    }

    /// A set that is being deleted gets no more pods, and may never report again.
    fn is_observed(&self) -> bool {
        self.sets
            .iter()
            .all(|set| set.stored.is_observed() || set.stored.metadata.deletion_timestamp.is_some())
    }

    /// How many more pods maxSurge allows.
    fn room(&self) -> i64 {
        if !self.is_observed() {
            return 0;
        }
        let mut taken = self.total(|set| set.size.max(set.stored.status.replicas));
        if self.inputs.surge_counts_terminating {
            let pods = self.sets.iter().flat_map(|set| (self.inputs.pods_of)(set.stored));
            taken += pods.filter(|pod| pod.is_terminating()).count() as i64;
        }
        (self.deployment.spec.max_replicas() - taken).max(0)
    }

    /// Takes from the old sets, oldest first: pods that serve nobody, then those that can be spared.
    fn shrink_old(&mut self, new: usize) {
        let min_available = self.deployment.spec.min_available();
        let starting = self.sets[new].size - self.sets[new].available();
        let budget = self.total(|set| set.size) - starting - min_available;
        self.take_from_old(budget, |set| set.size - set.available());
        self.take_from_old(self.total(|set| set.available()) - min_available, |set| set.size);
    }

    fn take_from_old(&mut self, mut budget: i64, at_most: impl Fn(&Set) -> i64) {
        for set in self.old() {
            let taken = at_most(&self.sets[set]).min(budget).max(0);
            self.resize(set, self.sets[set].size - taken);
            budget -= taken;
        }
    }
}
