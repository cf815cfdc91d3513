//! Whether a relist is worth holding, from the calls that start pods. There is no I/O here.

use std::time::Duration;

use tokio::time::Instant;

/// kubelet takes no notice of a status that is older than the end of its own sync of the pod. Within this time
/// it has ended that, or has gone on to the pod's next container.
pub(super) const AFTER_A_START: Duration = Duration::from_millis(20);
/// kubelet's time between two other steps. If none follows, the pod is pulling or has failed.
const BETWEEN_STEPS: Duration = Duration::from_millis(150);
/// kubelet looks at a new pod's volumes every 300 ms, and most are ready at its second look.
const VOLUME_WAIT: Duration = Duration::from_millis(350);
/// With more calls at once, some pod has always just started, and a hold would only make that one wait.
const CROWD: usize = 3;

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Pass,
    HoldUntil(Instant),
    /// Until a call ends.
    Hold,
}

#[derive(Default)]
pub(super) struct Starts {
    running: usize,
    /// When the pod of the last call that ended counts as no longer starting.
    settles: Option<Instant>,
    /// That call started a container, which no relist has shown yet.
    has_started: bool,
    /// No hold until the next relist has passed.
    is_spoilt: bool,
    /// From when a relist is being held, and until when at most.
    pub held: Option<(Instant, Instant)>,
}

impl Starts {
    /// A pod came so long ago. Its sandbox may be about to be asked for.
    pub(super) fn expect_sandbox(&mut self, since: Option<Duration>, now: Instant) {
        let left = since.and_then(|since| VOLUME_WAIT.checked_sub(since));
        if let Some(left) = left.filter(|_| !self.has_started) {
            self.settles = self.settles.max(Some(now + left));
        }
    }

    pub(super) fn begin(&mut self, now: Instant) {
        // An earlier pod is waiting for this very relist.
        let has_news = self.has_started && self.settles.is_some_and(|time| time <= now);
        self.running += 1;
        self.has_started = false;
        self.is_spoilt |= has_news || self.running > CROWD;
    }

    pub(super) fn end(&mut self, has_started: bool, now: Instant) {
        self.running = self.running.saturating_sub(1);
        self.has_started = has_started;
        self.settles = Some(now + if has_started { AFTER_A_START } else { BETWEEN_STEPS });
    }

    pub(super) fn verdict(&self, now: Instant) -> Verdict {
        if self.is_spoilt {
            return Verdict::Pass;
        }
        if self.running > 0 {
            return Verdict::Hold;
        }
        self.settles.filter(|time| *time > now).map_or(Verdict::Pass, Verdict::HoldUntil)
    }

    /// Calls that outlast one relist are slow or many, so the next is not held for them.
    pub(super) fn relisted(&mut self, now: Instant) {
        self.held = None;
        self.has_started = false;
        self.settles = self.settles.filter(|time| *time > now);
        self.is_spoilt = self.running > 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `(` begins a call, `)` ends one, `]` ends a start, `|` is a relist, `+` a pod's folder, and each `.` takes 10 ms.
    fn after(story: &str) -> (Verdict, Instant) {
        let mut starts = Starts::default();
        let mut now = Instant::now();
        for sign in story.chars() {
            match sign {
                '(' => starts.begin(now),
                ')' | ']' => starts.end(sign == ']', now),
                '+' => starts.expect_sandbox(Some(Duration::ZERO), now),
                '|' => starts.relisted(now),
                _ => now += Duration::from_millis(10),
            }
        }
        (starts.verdict(now), now)
    }

    #[test]
    fn a_relist_is_held_only_while_it_has_nothing_to_tell_and_soon_will() {
        for (rule, story, is_held) in [
            ("an idle node", "", false),
            ("a new pod waits for its volumes", "+..", true),
            ("they are slow", &format!("+{}", ".".repeat(35)), false),
            ("it comes just after another has started", "(.]...+", false),
            ("a sandbox is being made", "(", true),
            ("between two steps", "(.)..", true),
            ("the pod is pulling", "(.)................", false),
            ("kubelet has not ended its sync", "(.)(.)(.].", true),
            ("now it has", "(.)(.)(.]..", false),
            ("the pod's second container", "(.)(.)(.].(", true),
            ("another pod has started, and waits to be seen", "(.]...(", false),
            ("that one has been seen", "(.]...|.(", true),
            ("a few pods at once", "(((", true),
            ("a crowd", "(((())", false),
            ("a call that outlasted a relist", "(..|..", false),
            ("the next pod after that", "(..|..]...|.(", true),
        ] {
            assert_eq!(after(story).0 != Verdict::Pass, is_held, "{rule}");
        }
        let (verdict, now) = after("(.]");
        assert_eq!(verdict, Verdict::HoldUntil(now + AFTER_A_START));
    }
}
