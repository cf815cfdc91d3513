//! Constants, lists, maps and structs.

use anyhow::{Context, Result, bail, ensure};
use cel::common::ast::{EntryExpr, Expr, IdedEntryExpr, IdedExpr, ListExpr, LiteralValue, StructExpr};
use serde_json::Value;

use super::{Compiler, Typed};
use crate::Type;
use crate::library::printf::{Piece, pieces};
use crate::tree::{Element, Node};

pub(super) fn constant(literal: &LiteralValue) -> Typed {
    match literal {
        LiteralValue::Null => Typed::new(Node::Json(Value::Null), Type::Null),
        LiteralValue::Boolean(truth) => Typed::new(Node::Json((*truth.inner()).into()), Type::Bool),
        LiteralValue::Int(number) => Typed::new(Node::Json((*number.inner()).into()), Type::Int),
        LiteralValue::String(text) => Typed::new(Node::Json(text.inner().into()), Type::String),
        LiteralValue::UInt(number) => Typed::new(Node::Uint(*number.inner()), Type::Uint),
        LiteralValue::Double(number) => Typed::new(Node::Double(*number.inner()), Type::Double),
        LiteralValue::Bytes(bytes) => Typed::new(Node::Bytes(bytes.inner().to_vec()), Type::Bytes),
    }
}

/// The elements, keys or values of one literal.
#[derive(Default)]
struct Column {
    types: Vec<Type>,
    has_computed: bool,
}

impl<'a> Compiler<'a> {
    pub(super) fn list(&mut self, list: &'a ListExpr) -> Result<Typed> {
        let mut column = Column::default();
        let mut elements = Vec::new();
        for (index, item) in list.elements.iter().enumerate() {
            let optional = list.optional_indices.binary_search(&index).is_ok();
            elements.push(self.element(item, optional, &mut column)?);
        }
        let node = match elements.iter().map(as_json).collect::<Option<Value>>() {
            Some(json) => Node::Json(json),
            None if column.has_computed => Node::List(elements),
            None => Node::Constant(Node::List(elements).into()),
        };
        Ok(Typed::new(node, Type::list(self.common_type(column))))
    }

    pub(super) fn map(&mut self, parsed: &'a [IdedEntryExpr]) -> Result<Typed> {
        let mut keys = Column::default();
        let mut values = Column::default();
        let mut entries = Vec::new();
        for entry in parsed {
            let EntryExpr::MapEntry(entry) = &entry.expr else { bail!("not a map") };
            let key = self.element(&entry.key, false, &mut keys)?.value;
            entries.push((key, self.element(&entry.value, entry.optional, &mut values)?));
        }
        let json_entry = |(key, value): &(Node, Element)| match key {
            Node::Json(Value::String(key)) => Some((key.clone(), as_json(value)?)),
            _ => None,
        };
        let node = match entries.iter().map(json_entry).collect() {
            Some(json) => Node::Json(Value::Object(json)),
            None if keys.has_computed || values.has_computed => Node::Map(entries),
            None => Node::Constant(Node::Map(entries).into()),
        };
        Ok(Typed::new(node, Type::map(self.common_type(keys), self.common_type(values))))
    }

    pub(super) fn structure(&mut self, literal: &'a StructExpr) -> Result<Typed> {
        let name = literal.type_name.trim_start_matches('.');
        if let Some(message) = name.strip_prefix("google.protobuf.") {
            return self.well_known(message, &literal.entries);
        }
        let of = self.patch_type(name).with_context(|| format!("undeclared reference to '{name}'"))?;
        let fields = self.fields(&of, &literal.entries)?;
        Ok(Typed::new(Node::Struct(name.to_owned(), fields), of))
    }

    pub(super) fn fields(
        &mut self,
        of: &Type,
        entries: &'a [IdedEntryExpr],
    ) -> Result<Vec<(String, Element)>> {
        let Type::Struct(declared) = of else { bail!("'{of}' has no fields") };
        let mut fields = Vec::new();
        for entry in entries {
            let EntryExpr::StructField(entry) = &entry.expr else { bail!("not a struct") };
            let name = &entry.field;
            let wanted = declared.field(name).with_context(|| format!("undefined field '{name}'"))?;
            let mut column = Column::default();
            fields.push((name.clone(), self.element(&entry.value, entry.optional, &mut column)?));
            let given = &column.types[0];
            ensure!(
                self.inference.assign(&wanted, given),
                "expected type of field '{name}' is '{wanted}' but provided type is '{given}'"
            );
        }
        Ok(fields)
    }

    fn element(&mut self, parsed: &'a IdedExpr, optional: bool, column: &mut Column) -> Result<Element> {
        let typed = self.node(parsed)?;
        column.has_computed |= !typed.node.is_constant();
        column.types.push(match typed.of {
            Type::Optional(inner) if optional => (*inner).clone(),
            of if optional && of != Type::Dyn => {
                bail!("expected type 'optional_type({of})' but found '{of}'")
            }
            of => of,
        });
        Ok(Element { value: typed.node, optional })
    }

    fn common_type(&mut self, column: Column) -> Type {
        let joined =
            column.types.iter().cloned().reduce(|earlier, later| self.inference.join(&earlier, &later));
        if self.formats_entered == 0 {
            self.alike.push(column.types);
        }
        joined.unwrap_or_else(|| self.inference.fresh())
    }

    /// The rules that need every type to be known.
    pub(super) fn check_literals(&self) -> Result<()> {
        for group in &self.alike {
            let mut types = group.iter().map(|of| self.inference.settled(of));
            if let Some(first) = types.next()
                && let Some(other) = types.find(|other| *other != first)
            {
                bail!("expected type '{first}' but found '{other}': a literal may not mix types");
            }
        }
        self.formats.iter().try_for_each(|(format, arguments)| self.check_format(format, arguments))
    }

    fn check_format(&self, format: &str, arguments: &[IdedExpr]) -> Result<()> {
        let mut arguments = arguments.iter();
        for piece in pieces(format) {
            if let Piece::Clause(clause) = piece? {
                let argument = arguments.next().context("too few arguments supplied to string.format")?;
                self.check_formatted(argument, &|of| clause.takes(of))?;
            }
        }
        ensure!(arguments.next().is_none(), "too many arguments supplied to string.format");
        Ok(())
    }

    fn check_formatted(&self, argument: &IdedExpr, takes: &dyn Fn(&Type) -> bool) -> Result<()> {
        let of = self.formatted.get(&argument.id).map_or(Type::Dyn, |of| self.inference.settled(of));
        ensure!(of == Type::Dyn || takes(&of), "this clause of string.format cannot be used on {of}");
        let mut parts = Vec::new();
        match &argument.expr {
            Expr::List(list) => parts.extend(&list.elements),
            Expr::Map(map) => {
                for entry in &map.entries {
                    if let EntryExpr::MapEntry(entry) = &entry.expr {
                        parts.extend([&entry.key, &entry.value]);
                    }
                }
            }
            _ => {}
        }
        parts.into_iter().try_for_each(|part| self.check_formatted(part, takes))
    }
}

fn as_json(element: &Element) -> Option<Value> {
    match element {
        Element { value: Node::Json(json), optional: false } => Some(json.clone()),
        _ => None,
    }
}
