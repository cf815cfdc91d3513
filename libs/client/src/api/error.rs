//! How a request fails.

use std::io::ErrorKind;
use std::time::Duration;

use http::StatusCode;
use kube::client::AuthError;
use kube::core::Status;
use kube::runtime::watcher;

/// Why a request failed. [`Error::is_ambiguous`] says whether it may have taken effect all the same.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The apiserver, or something in front of it, answered with an error.
    #[error("{}", .0.message)]
    Status(Box<Status>),
    /// The term of leadership is over, so the write was not sent.
    #[error("not sent: this process no longer leads")]
    NotLeader,
    /// The deadline passed.
    #[error("no reply from the apiserver within {0:?}")]
    Timeout(Duration),
    /// The connection failed.
    #[error("cannot reach the apiserver: {0}")]
    Transport(String),
    /// The reply is not what was asked for.
    #[error("cannot read the apiserver's reply: {0}")]
    Reply(#[from] serde_json::Error),
}

impl Error {
    pub(super) fn from_reply(code: StatusCode, body: &[u8]) -> Self {
        let json = podpath_protobuf::reply::status(body);
        let status = serde_json::from_slice::<Status>(json.as_deref().unwrap_or(body))
            .ok()
            .filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| {
            let text = String::from_utf8_lossy(&body[..body.len().min(256)]);
            Status::failure(&format!("{code}: {}", text.trim()), "")
        });
        Self::Status(status.with_code(code.as_u16()).boxed())
    }

    /// What the apiserver answered, if it did.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) => Some(status),
            _ => None,
        }
    }

    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// There is no such object, or no such kind.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A create found its name taken.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// The caller lacks the right.
    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// A precondition on the object's version or UID did not hold.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists()
    }

    /// Whether the write may have taken effect, or may yet, in spite of this error.
    pub fn is_ambiguous(&self) -> bool {
        match self {
            Self::Status(status) => status.code >= 500,
            Self::NotLeader => false,
            Self::Timeout(_) | Self::Transport(_) | Self::Reply(_) => true,
        }
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        let cause = match error {
            kube::Error::Api(status) => return Self::Status(status),
            kube::Error::SerdeError(error) => return Self::Reply(error),
            kube::Error::Service(cause) => match cause.downcast::<Self>() {
                Ok(ours) => return *ours,
                Err(cause) => anyhow::Error::from_boxed(cause),
            },
            error => anyhow::Error::new(error),
        };
        Self::Transport(describe(&cause))
    }
}

/// Only the innermost cause says what happened: "connection refused", "invalid peer certificate".
pub(super) fn describe(error: &anyhow::Error) -> String {
    match error.chain().find_map(|cause| cause.downcast_ref::<AuthError>()) {
        // kube would quote what the program printed.
        Some(AuthError::AuthExecRun { cmd, out }) => {
            format!("the auth provider's {cmd} ended with {}", out.status)
        }
        Some(other) => other.to_string(),
        None => error.root_cause().to_string(),
    }
}

/// Whether the peer hung up on a request, as against never being reached.
pub(super) fn is_cut_off(error: &kube::Error) -> bool {
    std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source()).any(|cause| {
        let kind = cause.downcast_ref().map(std::io::Error::kind);
        matches!(kind, Some(ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof))
            || cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
    })
}

impl From<watcher::Error> for Error {
    fn from(error: watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(error)
            | watcher::Error::WatchStartFailed(error)
            | watcher::Error::WatchFailed(error) => error.into(),
            watcher::Error::WatchError(status) => Self::Status(status),
            watcher::Error::NoResourceVersion => Self::Transport(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_is_no_status_keeps_its_code_and_text() {
        let error = Error::from_reply(StatusCode::BAD_GATEWAY, b"upstream is down\n");
        assert_eq!(error.to_string(), "502 Bad Gateway: upstream is down");
        assert!(error.is_ambiguous());
    }

    #[test]
    fn the_two_kinds_of_409_are_told_apart() {
        let reply = |reason| format!(r#"{{"message": "m", "reason": "{reason}"}}"#);
        let exists = Error::from_reply(StatusCode::CONFLICT, reply("AlreadyExists").as_bytes());
        let stale = Error::from_reply(StatusCode::CONFLICT, reply("Conflict").as_bytes());
        assert!(exists.is_already_exists() && !exists.is_conflict() && !exists.is_ambiguous());
        assert!(stale.is_conflict() && !stale.is_already_exists());
    }
}
