//! When to prompt a pod, and what its start showed. Each time counts from when its containers were all running.

use std::time::Duration;

/// kubelet syncs a pod at most once for each time that it lists the runtime's containers.
const LEAST_GAP: Duration = Duration::from_secs(1);
/// How many gaps between prompts span the time in which the siblings became ready.
const GAPS_IN_A_WINDOW: u32 = 5;
/// A pod that is ready this soon after a prompt passed that prompt's probe.
const ANSWER_TIME: Duration = Duration::from_millis(1500);
/// A pod that passes its first prompt may have been able to for this long. Its siblings are asked that much earlier.
const HEAD_START: Duration = Duration::from_secs(3);

/// A program could not pass its probe at `after`, and did at `by`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Window {
    pub after: Duration,
    pub by: Duration,
}

/// The probing of one run of a pod's containers.
#[derive(Debug)]
pub(crate) struct Probing {
    /// When the startup probes had passed. kubelet probes then, and once in each period from then on.
    pub began: Duration,
    pub delay: Duration,
    pub period: Duration,
    pub prompts: Vec<Duration>,
}

/// How a pod became ready.
#[derive(Debug, PartialEq)]
pub(crate) struct Arrival {
    pub window: Window,
    /// How much later kubelet's own period would have found it, at the least.
    pub saved: Duration,
}

impl Probing {
    /// The prompts span the siblings' window evenly, and come ever more rarely after it.
    pub(crate) fn next_prompt(&self, siblings: Window) -> Duration {
        let first = siblings.after.max(self.delay).max(self.began + LEAST_GAP);
        let Some(&last) = self.prompts.last() else { return first };
        let expected_by = siblings.by.max(first);
        let gap = match last.checked_sub(expected_by) {
            Some(overdue) => overdue / 3,
            None => (expected_by - first) / GAPS_IN_A_WINDOW,
        };
        last + gap.min(self.period / 2).max(LEAST_GAP)
    }

    pub(crate) fn arrival(&self, ready: Duration) -> Arrival {
        let last_period = ready.saturating_sub(self.period);
        match self.prompts[..] {
            [.., last] if ready <= last + ANSWER_TIME => {
                let before = self.prompts.iter().rev().nth(1).copied();
                let after = before.unwrap_or(last.saturating_sub(HEAD_START)).max(last_period.min(last));
                let saved = self.own_probe_from(after.max(self.delay)).saturating_sub(ready);
                Arrival { window: Window { after, by: last }, saved }
            }
            _ => {
                let after = last_period.max(self.prompts.last().copied().unwrap_or_default());
                Arrival { window: Window { after, by: ready }, saved: Duration::ZERO }
            }
        }
    }

    /// The first of kubelet's periodic probes that would have come at `time` or later, with no prompt.
    fn own_probe_from(&self, time: Duration) -> Duration {
        let periods = time.saturating_sub(self.began).div_duration_f64(self.period).ceil().max(1.0);
        self.began + self.period.mul_f64(periods)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(count: f64) -> Duration {
        Duration::from_secs_f64(count)
    }

    fn window([after, by]: [f64; 2]) -> Window {
        Window { after: seconds(after), by: seconds(by) }
    }

    fn probing(began: f64, delay: f64, prompts: &[f64]) -> Probing {
        let prompts = prompts.iter().copied().map(seconds).collect();
        Probing { began: seconds(began), delay: seconds(delay), period: seconds(10.0), prompts }
    }

    #[test]
    fn prompts_follow_the_delay_and_the_siblings() {
        #[rustfmt::skip]
        let cases = [
            ("nothing is known", 0.0, 0.0, [0.0, 0.0], [1.0, 2.0, 3.0, 4.0, 5.0, 6.3, 8.1, 10.5]),
            ("a delay", 0.0, 15.0, [2.0, 3.0], [15.0, 16.0, 17.0, 18.0, 19.0, 20.3, 22.1, 24.5]),
            ("a startup probe", 20.0, 5.0, [0.0, 0.0], [21.0, 22.0, 23.0, 24.0, 25.0, 26.3, 28.1, 30.5]),
            ("slow siblings", 0.0, 0.0, [30.0, 31.0], [30.0, 31.0, 32.0, 33.0, 34.0, 35.0, 36.3, 38.1]),
            ("siblings that were not prompted", 0.0, 0.0, [20.0, 30.0], [20.0, 22.0, 24.0, 26.0, 28.0, 30.0, 31.0, 32.0]),
        ];
        for (case, began, delay, siblings, expected) in cases {
            let mut probing = probing(began, delay, &[]);
            for _ in expected {
                probing.prompts.push(probing.next_prompt(window(siblings)));
            }
            let found: Vec<_> =
                probing.prompts.iter().map(|it| (it.as_secs_f64() * 10.0).round() / 10.0).collect();
            assert_eq!(found, expected, "{case}");
        }
    }

    #[test]
    fn a_saving_is_claimed_only_where_a_prompt_beat_the_period() {
        #[rustfmt::skip]
        let cases: [(_, _, &[f64], _, _, _); 7] = [
            ("the second prompt", 0.0, &[1.0, 2.0], 2.5, [1.0, 2.0], 7.5),
            ("the first prompt", 0.0, &[25.0], 25.5, [22.0, 25.0], 4.5),
            ("as its delay ended", 15.0, &[15.0], 15.5, [12.0, 15.0], 4.5),
            ("a period ended between two prompts", 0.0, &[9.0, 11.0], 11.5, [9.0, 11.0], 0.0),
            ("kubelet's own probe", 0.0, &[1.0, 2.0], 12.0, [2.0, 12.0], 0.0),
            ("long after the prompts", 0.0, &[1.0], 41.0, [31.0, 41.0], 0.0),
            ("before any prompt", 0.0, &[], 0.5, [0.0, 0.5], 0.0),
        ];
        for (case, delay, prompts, ready, found, saved) in cases {
            let expected = Arrival { window: window(found), saved: seconds(saved) };
            assert_eq!(probing(0.0, delay, prompts).arrival(seconds(ready)), expected, "{case}");
        }
    }
}
