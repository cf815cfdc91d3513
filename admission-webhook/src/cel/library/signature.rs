//! How a library says which calls are its own.

#[derive(PartialEq)]
pub struct Signature<'a> {
    pub name: &'a str,
    pub is_method: bool,
    /// Without a method's receiver.
    pub arguments: usize,
}

/// Called as `name(a, b)`.
pub const fn function(name: &str, arguments: usize) -> Signature<'_> {
    Signature { name, is_method: false, arguments }
}

/// Called as `receiver.name(a, b)`.
pub const fn method(name: &str, arguments: usize) -> Signature<'_> {
    Signature { name, is_method: true, arguments }
}
