//! What an error from the apiserver proves.
//!
//! An admission webhook may deny a request with any code and any reason. Only the start of the message is the
//! apiserver's own.

use super::Error;

impl Error {
    /// The apiserver itself says that the object has changed or gone since it was seen.
    pub fn is_overtaken(&self) -> bool {
        matches!(self.own_reason(), Some("Conflict" | "NotFound"))
    }

    /// The apiserver itself says that an object of this name exists.
    pub fn is_name_taken(&self) -> bool {
        self.own_reason() == Some("AlreadyExists")
    }

    fn own_reason(&self) -> Option<&str> {
        let status = self.status().filter(|status| !status.message.starts_with("admission webhook "))?;
        Some(&status.reason)
    }
}

#[cfg(test)]
mod tests {
    use kube::core::Status;

    use super::*;

    #[test]
    fn a_code_alone_proves_nothing() {
        let denial = r#"admission webhook "guard.example.com" denied the request: not now"#;
        for (code, reason, message, expected) in [
            (409, "Conflict", "Operation cannot be fulfilled", (true, false)),
            (404, "NotFound", r#"pods "a" not found"#, (true, false)),
            (409, "AlreadyExists", r#"pods "a" already exists"#, (false, true)),
            (409, "Conflict", denial, (false, false)),
            (404, "NotFound", denial, (false, false)),
            (409, "AlreadyExists", denial, (false, false)),
            (404, "", "404 Not Found: no route", (false, false)),
        ] {
            let error = Error::Status(Status::failure(message, reason).with_code(code).boxed());
            assert_eq!((error.is_overtaken(), error.is_name_taken()), expected, "{code} {message}");
        }
    }
}
