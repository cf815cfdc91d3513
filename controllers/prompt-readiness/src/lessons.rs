//! How long each workload's pods have taken to become ready.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::pod::Family;
use crate::timing::Window;

/// Nothing tells of a workload's end, so past this many the half that taught us longest ago is forgotten.
const MOST_WORKLOADS: usize = 20_000;
/// Of each workload.
const PODS_REMEMBERED: usize = 4;
/// Prompts that follow no lesson serve a pod well for this long. A mere hint must point later to be worth following.
const REACH_WITHOUT_A_LESSON: Duration = Duration::from_secs(8);
/// A status that tells of a longer start more likely tells of a pod that has been unready since.
const LONGEST_START: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct Lessons {
    by_workload: HashMap<u64, Lesson>,
    taught: u64,
}

struct Lesson {
    /// Whose pods were watched as they started. None if the window was read from a status.
    revision: Option<u64>,
    windows: VecDeque<Window>,
    /// Its place among all that were taught.
    number: u64,
}

impl Lessons {
    /// When the latest siblings became ready. What another revision did, or a status says, is only a hint.
    pub(crate) fn window_for(&self, family: Family) -> Option<Window> {
        let lesson = self.by_workload.get(&family.workload)?;
        let after = lesson.windows.iter().map(|window| window.after).min()?;
        let by = lesson.windows.iter().map(|window| window.by).max()?;
        let is_followed = lesson.revision == Some(family.revision) || after >= REACH_WITHOUT_A_LESSON;
        is_followed.then_some(Window { after, by })
    }

    /// From a pod that was watched as it started.
    pub(crate) fn learn(&mut self, family: Family, window: Window) {
        let known = self.by_workload.remove(&family.workload);
        let of_revision = known.filter(|lesson| lesson.revision == Some(family.revision));
        let mut windows = of_revision.map(|lesson| lesson.windows).unwrap_or_default();
        windows.truncate(PODS_REMEMBERED - 1);
        windows.push_front(window);
        self.store(family.workload, Some(family.revision), windows);
    }

    /// From a pod that was ready when it was first seen. The quickest of those counts, until one is watched.
    pub(crate) fn learn_from_status(&mut self, family: Family, took: Duration, period: Duration) {
        let is_better = self.by_workload.get(&family.workload).is_none_or(|lesson| {
            lesson.revision.is_none() && lesson.windows.iter().all(|window| took < window.by)
        });
        if is_better && took <= LONGEST_START {
            self.store(
                family.workload,
                None,
                [Window { after: took.saturating_sub(period), by: took }].into(),
            );
        }
    }

    fn store(&mut self, workload: u64, revision: Option<u64>, windows: VecDeque<Window>) {
        self.taught += 1;
        self.by_workload.insert(workload, Lesson { revision, windows, number: self.taught });
        if self.by_workload.len() > MOST_WORKLOADS {
            let oldest_kept = self.taught - MOST_WORKLOADS as u64 / 2;
            self.by_workload.retain(|_, lesson| lesson.number > oldest_kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: Family = Family { workload: 1, revision: 1 };
    const NEW: Family = Family { workload: 1, revision: 2 };

    fn window(after: u64, by: u64) -> Window {
        Window { after: Duration::from_secs(after), by: Duration::from_secs(by) }
    }

    #[test]
    fn a_revisions_own_pods_outweigh_every_hint() {
        let mut lessons = Lessons::default();
        for took in [5000, 31, 41] {
            lessons.learn_from_status(OLD, Duration::from_secs(took), Duration::from_secs(10));
        }
        assert_eq!(lessons.window_for(NEW), Some(window(21, 31)));
        lessons.learn(OLD, window(24, 25));
        assert_eq!(lessons.window_for(NEW), Some(window(24, 25)));

        lessons.learn(NEW, window(0, 10));
        lessons.learn_from_status(OLD, Duration::from_secs(1), Duration::from_secs(10));
        lessons.learn(NEW, window(3, 4));
        assert_eq!([NEW, OLD].map(|family| lessons.window_for(family)), [Some(window(0, 10)), None]);
        for _ in 1..PODS_REMEMBERED {
            lessons.learn(NEW, window(4, 5));
        }
        assert_eq!(lessons.window_for(NEW), Some(window(3, 5)));
    }

    #[test]
    fn workloads_that_come_and_go_are_forgotten() {
        let mut lessons = Lessons::default();
        for workload in 0..3 * MOST_WORKLOADS as u64 {
            lessons.learn(Family { workload, ..OLD }, window(1, 2));
            assert!(lessons.by_workload.len() <= MOST_WORKLOADS);
            assert!(lessons.window_for(Family { workload, ..OLD }).is_some());
        }
    }
}
