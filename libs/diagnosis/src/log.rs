//! Reading a container's log.

use jiff::Timestamp;
use podpath_objects::text::one_line;

use super::words::{clipped, has_any};

const LINES_SHOWN: usize = 6;
const CHARS_SHOWN: usize = 300;
/// The rules read this much of a line.
const CHARS_KEPT: usize = 1000;

const ERRORS: [&str; 5] = ["error", "fatal", "panic", "exception", "[emerg]"];
const FAILURES: [&str; 11] = [
    "fail",
    "denied",
    "refused",
    "cannot ",
    "can't ",
    "unable to",
    "not found",
    "no such",
    "invalid",
    "missing",
    "forbidden",
];
const LOOKUP_FAILURES: [&str; 11] = [
    "no such host",
    "bad address",
    "resolve host",
    "nslookup: can't resolve",
    "server can't find",
    "enotfound",
    "unknownhost",
    "host not found",
    "translate host name",
    "name or service not known",
    "name resolution",
];
const CONNECTION_FAILURES: [&str; 14] = [
    "refused",
    "timed out",
    "timeout",
    "deadline exceeded",
    "unreachable",
    "no route to host",
    "connection reset",
    "failed to connect",
    "can't connect",
    "cannot connect",
    "could not connect",
    "unable to connect",
    "server misbehaving",
    "bad gateway",
];
const LOGIN_FAILURES: [&str; 8] = [
    "authentication failed",
    "access denied for user",
    "wrongpass",
    "noauth",
    "invalid password",
    "invalid credentials",
    "login failed",
    "401 unauthorized",
];

pub struct LogLine {
    pub(crate) time: Option<Timestamp>,
    pub(crate) text: String,
    /// `text` in lower case.
    lower: String,
    /// Whether it tells of a name that was not found, or of a connection that failed.
    pub(crate) is_network_failure: bool,
}

impl LogLine {
    /// The lines of a log that kubelet has put times before. Blank ones are left out.
    pub fn read_all(log: &[u8]) -> Vec<Self> {
        let text = String::from_utf8_lossy(log);
        text.lines().map(Self::read).filter(|line| !line.text.trim().is_empty()).collect()
    }

    fn read(line: &str) -> Self {
        let timed = line.split_once(' ').and_then(|(time, text)| Some((Some(time.parse().ok()?), text)));
        let (time, text) = timed.unwrap_or((None, line));
        let text = clipped(text, CHARS_KEPT);
        let lower = text.to_lowercase();
        // `timeout=5s` is a setting.
        let said = lower.replace("timeout=", "").replace("timeout: ", "").replace("timeout\":", "");
        let is_network_failure = has_any(&said, &LOOKUP_FAILURES) || has_any(&said, &CONNECTION_FAILURES);
        Self { time, text, lower, is_network_failure }
    }

    /// Bounded, and safe for a terminal.
    pub(crate) fn shown(&self) -> String {
        one_line(&clipped(&self.text, CHARS_SHOWN))
    }

    /// The phrases are in lower case.
    pub(crate) fn says(&self, phrases: &[&str]) -> bool {
        has_any(&self.lower, phrases)
    }

    pub(crate) fn is_error(&self) -> bool {
        let denials = ["error=nil", "error=<nil>", "error\":null", "errors=0", "0 errors", "no error"];
        self.says(&ERRORS) && !self.says(&denials) && !self.is_stack_frame()
    }

    pub(crate) fn is_lookup_failure(&self) -> bool {
        self.is_network_failure && self.says(&LOOKUP_FAILURES)
    }

    pub(crate) fn is_login_failure(&self) -> bool {
        self.says(&LOGIN_FAILURES)
    }

    fn is_stack_frame(&self) -> bool {
        let text = self.text.trim_end();
        let is_call =
            text.ends_with(')') && text.split_once('(').is_some_and(|(name, _)| !name.contains(' '));
        let starts = ["at ", "goroutine ", "created by ", "#", "... ", "from "];
        text.starts_with([' ', '\t']) || is_call || starts.iter().any(|start| text.starts_with(start))
    }
}

/// The last lines, and the line with the error if that comes before them.
pub(crate) fn excerpt(log: &[LogLine]) -> (Vec<String>, Option<String>) {
    let first_shown = log.len().saturating_sub(LINES_SHOWN);
    let last =
        |is_meant: &dyn Fn(&LogLine) -> bool| log.iter().rposition(|it| !it.is_stack_frame() && is_meant(it));
    let error = last(&|line| line.is_error() || line.says(&FAILURES)).or_else(|| last(&|_| true));
    let error = error.filter(|position| *position < first_shown).map(|position| log[position].shown());
    (log[first_shown..].iter().map(LogLine::shown).collect(), error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_bounded_and_stays_text() {
        let log = ["early\n".repeat(50), "é".repeat(5000), "\n\x1b[2Jgone\u{202e}\r\n\n".to_owned()].concat();
        let (lines, _) = excerpt(&LogLine::read_all(&[log.as_bytes(), b"\xff"].concat()));
        assert_eq!(lines.len(), LINES_SHOWN);
        assert_eq!(lines[3].chars().count(), CHARS_SHOWN + 1);
        assert_eq!(lines[4..], ["\\u001b[2Jgone\\u202e", "\u{fffd}"]);
    }

    #[test]
    fn the_error_is_found_above_a_stack() {
        let go = "main.handleError(0x1, 0x2)\n\t/src/errors.go:12 +0x1d\n".repeat(12);
        let java = "\tat com.shop.ErrorHandler.run(ErrorHandler.java:3)\n".repeat(25);
        for (log, expected) in [
            (format!("up\npanic: no config\ngoroutine 1 [running]:\n{go}"), Some("panic: no config")),
            (
                format!("Exception: a\n{java}Caused by: IOException: b\n{java}"),
                Some("Caused by: IOException: b"),
            ),
            (format!("up\nthe moon is full\n{java}"), Some("the moon is full")),
            (format!("cannot open db\n{}", "closing\n".repeat(9)), Some("cannot open db")),
            (format!("Traceback:\n{java}KeyError: 'a'\n"), None),
            ("2030-01-01T00:00:00.5Z fine\n".repeat(20), None),
        ] {
            assert_eq!(excerpt(&LogLine::read_all(log.as_bytes())).1.as_deref(), expected, "{log}");
        }
    }
}
