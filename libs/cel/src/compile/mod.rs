//! From source to tree, with the type of each part. Whatever the apiserver's compiler refuses is refused here.

mod calls;
mod inference;
mod literals;
mod loops;
mod names;
mod paths;
mod protobuf;

use std::collections::HashMap;

use anyhow::{Result, anyhow, bail, ensure};
use cel::common::ast::{Expr, IdedExpr};

use self::inference::Inference;
use crate::environment::Read;
use crate::tree::Node;
use crate::{Environment, Expression, Type};

/// The apiserver's limit.
const MAX_LETTERS: usize = 100_000;
/// The apiserver's is 250, which it counts a little differently.
const MAX_NESTING: u16 = 300;
/// Through all the variables that an expression needs.
const MAX_DEPTH: usize = 5_000;
/// The parser recurses deeply. Only the pages that it touches are ever resident.
const STACK_BYTES: usize = 256 << 20;

impl Environment<'_> {
    /// Refuses what the apiserver's compiler refuses.
    pub fn compile(&self, source: &str) -> Result<Expression> {
        compile(self, source)
    }
}

fn compile(environment: &Environment, source: &str) -> Result<Expression> {
    ensure!(source.chars().count() <= MAX_LETTERS, "longer than {MAX_LETTERS} characters");
    stacker::grow(STACK_BYTES, || {
        let parsed = parse(source)?;
        let mut compiler = Compiler::new(environment, source);
        let whole = compiler.node(&parsed)?;
        compiler.check_literals()?;
        let result = compiler.inference.settled(&whole.of);
        ensure!(!compiler.inference.has_given_up(), "its types are too complex");
        let Compiler { deepest: depth, reads, .. } = compiler;
        Ok(Expression { source: source.to_owned(), result, root: whole.node, depth, reads })
    })
}

fn parse(source: &str) -> Result<IdedExpr> {
    // With no macros declared, they arrive as the calls that they are written as.
    let parser =
        cel::Env::default().parser().enable_ident_escape_syntax(true).max_recursion_depth(MAX_NESTING);
    parser.parse(source).map_err(|failure| {
        if failure.errors.iter().any(|error| format!("{error:?}").to_lowercase().contains("recursion")) {
            return anyhow!("nested more than {MAX_NESTING} deep");
        }
        match failure.errors.first() {
            Some(first) => anyhow!("line {}, column {}: {}", first.pos.0, first.pos.1, first.msg),
            None => anyhow!("not an expression"),
        }
    })
}

/// A part of an expression, compiled.
struct Typed {
    node: Node,
    of: Type,
}

impl Typed {
    fn new(node: Node, of: Type) -> Self {
        Self { node, of }
    }
}

struct Compiler<'a> {
    environment: &'a Environment<'a>,
    inference: Inference,
    locals: Vec<(&'a str, Type)>,
    depth: usize,
    deepest: usize,
    reads: Vec<Read>,
    /// Each group must turn out to be of one type, which is known only at the end.
    alike: Vec<Vec<Type>>,
    /// How many calls of `format` we are inside. Literals there may mix types.
    formats_entered: usize,
    /// Constant format strings, with their literal lists of arguments.
    formats: Vec<(&'a str, &'a [IdedExpr])>,
    /// Of the expressions inside calls of `format`, by id.
    formatted: HashMap<u64, Type>,
}

impl<'a> Compiler<'a> {
    fn new(environment: &'a Environment<'a>, source: &str) -> Self {
        Self {
            environment,
            inference: Inference::new(source.len()),
            locals: Vec::new(),
            depth: 0,
            deepest: 0,
            reads: Vec::new(),
            alike: Vec::new(),
            formats_entered: 0,
            formats: Vec::new(),
            formatted: HashMap::new(),
        }
    }

    fn reach(&mut self, further: usize) -> Result<()> {
        self.deepest = self.deepest.max(self.depth + further);
        ensure!(
            self.deepest <= MAX_DEPTH,
            "nested more than {MAX_DEPTH} deep, with the variables that it needs"
        );
        Ok(())
    }

    fn node(&mut self, parsed: &'a IdedExpr) -> Result<Typed> {
        self.reach(1)?;
        self.depth += 1;
        let mut typed = match &parsed.expr {
            Expr::Literal(literal) => literals::constant(literal),
            Expr::Ident(name) => self.identifier(name)?,
            Expr::Select(select) => match self.qualified_identifier(parsed) {
                Some(named) => named,
                None => self.select(&select.operand, &select.field, false)?,
            },
            Expr::List(list) => self.list(list)?,
            Expr::Map(map) => self.map(&map.entries)?,
            Expr::Struct(literal) => self.structure(literal)?,
            Expr::Call(call) => self.call(call)?,
            Expr::Comprehension(_) | Expr::Unspecified => bail!("not an expression"),
        };
        self.depth -= 1;
        // A literal's parameters stay open, and what it is used for may still widen them.
        if !matches!(parsed.expr, Expr::List(_) | Expr::Map(_) | Expr::Ident(_)) {
            typed.of = self.inference.resolved(&typed.of);
        }
        if self.formats_entered > 0 {
            self.formatted.insert(parsed.id, typed.of.clone());
        }
        Ok(typed)
    }

    fn expect(&mut self, parsed: &'a IdedExpr, wanted: &Type) -> Result<Node> {
        let Typed { node, of } = self.node(parsed)?;
        ensure!(self.inference.assign(&of, wanted), "expected type '{wanted}' but found '{of}'");
        Ok(node)
    }
}
