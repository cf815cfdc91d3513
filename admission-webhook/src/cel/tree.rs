//! A compiled expression: every name in it is resolved.

use regex::Regex;
use serde_json::Value;

use super::library::Function;
use super::operators::Operator;

pub(super) enum Node {
    /// Null, a bool, an int, a string, or a list of those.
    Json(Value),
    Uint(u64),
    Double(f64),
    Bytes(Vec<u8>),
    Type(&'static str),
    Pattern(Regex),
    Input(Input),
    /// One of the policy's variables, by position.
    Variable(usize),
    /// A loop's variable, by position from the outermost.
    Local(usize),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    /// `a.b` and `a[b]`, or with `optional`, `a.?b` and `a[?b]`.
    Member {
        of: Box<Node>,
        key: Box<Node>,
        optional: bool,
    },
    Has(Box<Node>, String),
    /// `||` if `decisive` is true, else `&&`.
    Logic {
        decisive: bool,
        sides: Box<[Node; 2]>,
    },
    Conditional(Box<[Node; 3]>),
    /// `or` on an optional, or with `unwrap`, `orValue`.
    Fallback {
        unwrap: bool,
        sides: Box<[Node; 2]>,
    },
    Binary(Operator, Box<[Node; 2]>),
    Call(Function, Vec<Node>),
    Loop(Box<Loop>),
}

impl Node {
    pub(super) fn is_an_object(&self) -> bool {
        matches!(self, Self::Input(Input::Object | Input::OldObject))
    }

    /// Whether this selects, from an object or from its metadata, a field that does not lead to `managedFields`.
    pub(super) fn turns_from_managed_fields(&self) -> bool {
        let is_metadata = |node: &Self| {
            node.selection().is_some_and(|(of, field)| of.is_an_object() && field == "metadata")
        };
        self.selection().is_some_and(|(of, field)| {
            (of.is_an_object() && field != "metadata") || (is_metadata(of) && field != "managedFields")
        })
    }

    /// What a field is taken from, and its name, if that is fixed.
    fn selection(&self) -> Option<(&Self, &str)> {
        match self {
            Self::Member { of, key, .. } if let Self::Json(Value::String(field)) = &**key => {
                Some((of, field))
            }
            Self::Has(of, field) => Some((of, field)),
            _ => None,
        }
    }
}

/// Of a list or map literal. An optional one is left out if it has no value.
pub(super) struct Element {
    pub value: Node,
    pub optional: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Input {
    Object,
    OldObject,
    Request,
    Params,
    Namespace,
}

/// A macro such as `range.all(x, body)`.
pub(super) struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether it binds an index or key, and a value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fold {
    All,
    Exists,
    ExistsOne,
    Filter,
    List,
    Map,
    MapEntries,
    SortBy,
    OptMap,
    OptFlatMap,
}
