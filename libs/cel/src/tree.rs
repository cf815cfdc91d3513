//! A compiled expression: every name and function in it is resolved.

use serde_json::Value;

use crate::go::timestamp::Timestamp;
use crate::library::Overload;
use crate::operators::Operator;
use crate::re2::Pattern;

pub(crate) enum Node {
    /// Any constant that JSON can hold.
    Json(Value),
    Uint(u64),
    Double(f64),
    Bytes(Vec<u8>),
    Duration(i64),
    Timestamp(Timestamp),
    Type(String),
    Pattern(Box<Pattern>),
    /// Another constant, which costs nothing however it is built.
    Constant(Box<Node>),
    Input(usize),
    Variable(usize),
    /// The first so many variables, as a map.
    Variables(usize),
    /// A loop's variable, by position from the outermost.
    Local(usize),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Struct(String, Vec<(String, Element)>),
    Path(Box<Path>),
    /// `has()` of a path.
    Has(Box<Path>),
    Not(Box<Node>),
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
    HasValue(Box<Node>),
    Binary {
        operator: Operator,
        /// Whether the types leave one overload.
        is_typed: bool,
        sides: Box<[Node; 2]>,
    },
    Call(Box<Call>),
    Loop(Box<Loop>),
    /// `cel.bind`: a value, and what sees it as the next local.
    Bind(Box<[Node; 2]>),
}

impl Node {
    /// The apiserver evaluates these as it compiles.
    pub(crate) fn is_constant(&self) -> bool {
        matches!(
            self,
            Self::Json(_)
                | Self::Uint(_)
                | Self::Double(_)
                | Self::Bytes(_)
                | Self::Duration(_)
                | Self::Timestamp(_)
                | Self::Type(_)
                | Self::Constant(_)
        )
    }

    /// Whether it starts with a name. The apiserver does not charge for that name in a branch or an index.
    pub(crate) fn is_named(&self) -> bool {
        match self {
            Self::Input(_) | Self::Variable(_) | Self::Variables(_) | Self::Local(_) => true,
            Self::Path(path) => path.root.is_named(),
            _ => false,
        }
    }
}

/// A chain such as `a.b[c].?d`. After an optional step, all that follow are optional.
pub(crate) struct Path {
    pub root: Node,
    pub steps: Vec<Step>,
}

pub(crate) struct Step {
    pub key: Node,
    pub optional: bool,
}

/// Of a literal. An optional one is left out if it has no value.
pub(crate) struct Element {
    pub value: Node,
    pub optional: bool,
}

pub(crate) struct Call {
    /// Those that the arguments' types allow. The first that admits their values is called.
    pub overloads: Vec<&'static Overload>,
    /// A method's target comes first.
    pub arguments: Vec<Node>,
}

/// A macro such as `range.all(x, body)`.
pub(crate) struct Loop {
    pub fold: Fold,
    pub range: Node,
    /// Whether it binds an index or key, and a value.
    pub pairs: bool,
    pub filter: Option<Node>,
    pub body: Node,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fold {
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
