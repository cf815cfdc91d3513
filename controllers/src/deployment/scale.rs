//! Following a change of `spec.replicas` without moving a rollout on.

use std::cmp::Reverse;

use super::draft::{DESIRED_REPLICAS, Draft, MAX_REPLICAS, Set};

impl Draft<'_> {
    /// Whether some set with pods got its size when the Deployment had another.
    pub(super) fn was_scaled(&self) -> bool {
        self.sets.iter().any(|set| self.is_sized_for_other(set))
    }

    fn is_sized_for_other(&self, set: &Set) -> bool {
        set.size > 0 && set.number(DESIRED_REPLICAS).is_some_and(|then| then != self.deployment.spec.replicas)
    }

    pub(super) fn scale(&mut self) {
        let replicas = self.deployment.spec.replicas;
        let active: Vec<_> = (0..self.sets.len()).filter(|set| self.sets[*set].size > 0).collect();
        let is_saturated = |set: &Set| {
            (set.size, set.available_replicas) == (replicas, replicas)
                && set.number(DESIRED_REPLICAS) == Some(replicas)
        };
        match active[..] {
            [] => self.new.or(self.old().pop()).into_iter().for_each(|latest| self.resize(latest, replicas)),
            [only] => self.resize(only, replicas),
            _ if self.new.is_some_and(|new| is_saturated(&self.sets[new])) => {
                self.old().into_iter().for_each(|set| self.resize(set, 0));
            }
            _ if self.deployment.spec.recreates() => {}
            _ => self.scale_in_proportion(active),
        }
        // A set that happens to have the right size already would otherwise look newly scaled for ever.
        for set in 0..self.sets.len() {
            if self.is_sized_for_other(&self.sets[set]) {
                self.stamp(set);
            }
        }
    }

    fn scale_in_proportion(&mut self, mut active: Vec<usize>) {
        let spec = &self.deployment.spec;
        let allowed = if spec.replicas == 0 { 0 } else { spec.max_replicas() };
        let change = allowed - self.total(|set| set.size);
        // The largest comes first. Among equals, growth favours the newer and shrinking takes from the older.
        if change > 0 {
            active.reverse();
        }
        active.sort_by_key(|set| Reverse(self.sets[*set].size));

        let mut left = change;
        let mut sizes = Vec::new();
        for set in active.iter().map(|set| &self.sets[*set]) {
            let fair = self.fair_size(set, allowed) - set.size;
            let share = match (left, change > 0) {
                (0, _) => 0,
                (_, true) => fair.min(left),
                (_, false) => fair.max(left),
            };
            left -= share;
            sizes.push(set.size + share);
        }
        for (set, size) in active.into_iter().zip(sizes) {
            self.resize(set, (size + std::mem::take(&mut left)).max(0));
            self.stamp(set);
        }
    }

    /// The size at which `set` is the same part of `allowed` as it was of the former maximum.
    fn fair_size(&self, set: &Set, allowed: i64) -> i64 {
        match set.number(MAX_REPLICAS).filter(|most| *most > 0).unwrap_or(self.deployment.status.replicas) {
            _ if allowed == 0 => 0,
            0 => set.size,
            former => ((set.size * allowed) as f64 / former as f64).round() as i64,
        }
    }
}
