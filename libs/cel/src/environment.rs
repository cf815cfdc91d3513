//! What an expression may name, and what compiling it gives.

use crate::Type;
use crate::tree::Node;

#[derive(Clone, Copy, Default)]
pub struct Environment<'a> {
    pub inputs: &'a [Input],
    /// The fields of `variables`, if that may be named.
    pub variables: Option<&'a [Variable]>,
    /// `Object{..}`, `JSONPatch{..}` and `jsonpatch.escapeKey`, as in a mutation.
    pub has_patches: bool,
    /// `cel.bind`, as in a device selector.
    pub has_bind: bool,
}

/// A value that the caller gives.
#[derive(Clone)]
pub struct Input {
    /// May have dots.
    pub name: &'static str,
    /// Among the values of a [`crate::Scope`].
    pub position: usize,
    pub of: Type,
}

/// An expression with a name, which is evaluated at most once in a scope.
pub struct Variable {
    pub name: String,
    pub expression: Expression,
}

pub struct Expression {
    pub source: String,
    pub result: Type,
    pub(crate) root: Node,
    /// Counted through the variables that it names, since evaluation recurses through them.
    pub(crate) depth: usize,
    pub(crate) reads: Vec<Read>,
}

/// One mention of an input, and the fields that are then selected by name.
pub(crate) struct Read {
    pub input: usize,
    pub fields: Vec<String>,
}

impl Expression {
    /// False if each mention of the input turns away from `fields`. Variables answer for themselves.
    pub fn may_read(&self, input: usize, fields: &[&str]) -> bool {
        let is_on_the_way = |read: &Read| read.fields.iter().zip(fields).all(|(named, field)| named == field);
        self.reads.iter().any(|read| read.input == input && is_on_the_way(read))
    }
}
