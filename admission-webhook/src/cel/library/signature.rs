//! How a library says which calls are its own.

#[derive(PartialEq)]
pub(super) struct Signature<'a> {
    pub name: &'a str,
    pub is_method: bool,
    /// Without a method's receiver.
    pub arguments: usize,
}

/// Called as `name(a, b)`.
pub(super) const fn function(name: &str, arguments: usize) -> Signature<'_> {
    Signature { name, is_method: false, arguments }
}

/// Called as `receiver.name(a, b)`.
pub(super) const fn method(name: &str, arguments: usize) -> Signature<'_> {
    Signature { name, is_method: true, arguments }
}
