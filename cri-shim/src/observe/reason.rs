//! Why a call failed, in words from a fixed list.
//!
//! The runtime's own message may quote a command, a variable or a signed URL, and so a Secret's value.

/// What to look for in the message, in lower case, and the reason that it gives. The first match counts.
const REASONS: [(&str, &str); 19] = [
    ("executable file not found", "executable file not found"),
    ("exec format error", "exec format error"),
    ("no space left on device", "no space left on device"),
    ("toomanyrequests", "too many requests"),
    ("too many requests", "too many requests"),
    ("unauthorized", "unauthorized"),
    ("authorization failed", "unauthorized"),
    ("access denied", "unauthorized"),
    ("no match for platform", "no image for this platform"),
    ("x509", "certificate not trusted"),
    ("no such host", "no such host"),
    ("connection refused", "connection refused"),
    ("failed to setup network", "failed to set up the network"),
    ("error mounting", "error mounting a volume"),
    ("no such file or directory", "no such file or directory"),
    ("permission denied", "permission denied"),
    ("timeout", "timed out"),
    ("deadline exceeded", "timed out"),
    ("not found", "not found"),
];

pub(super) fn of(message: &str) -> Option<&'static str> {
    let message = message.to_ascii_lowercase();
    REASONS.iter().find(|(sign, _)| message.contains(sign)).map(|(_, reason)| *reason)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reason_has_no_word_of_the_message_itself() {
        for (message, reason) in [
            (
                r#"exec: "mysql -phush": executable file not found in $PATH"#,
                Some("executable file not found"),
            ),
            (r#"exec: "/hush": stat /hush: no such file or directory"#, Some("no such file or directory")),
            (r#"Get "https://s3.example/b?sig=hush": i/o timeout"#, Some("timed out")),
            ("docker.io/library/missing:latest: not found", Some("not found")),
            ("401 Unauthorized", Some("unauthorized")),
            (r#"invalid environment variable "KEY=hush""#, None),
        ] {
            assert_eq!(super::of(message), reason, "{message}");
        }
    }
}
