//! What the apiserver makes of a manifest. [`Schemas`] says which fields a kind has, their types, and how lists merge.
//! [`defaults`], [`plugins`] and [`creation`] are the steps that an object then takes, in that order.

pub mod creation;
pub mod defaults;
mod faults;
mod fields;
mod openapi;
pub mod plugins;
mod quantity;

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use podpath_objects::json::{group_and_version, items, text};
use serde::Deserialize;
use serde_json::Value;

pub use self::faults::{Fault, Problem, check_selectors};
use self::fields::Fields;
use self::openapi::{Additional, Document, Schema};

/// The kinds of one OpenAPI document, or of some CustomResourceDefinitions.
#[derive(Default, Deserialize)]
#[serde(from = "Document")]
pub struct Schemas {
    by_name: HashMap<String, Schema>,
    /// By group, version and kind: a name.
    kinds: BTreeMap<[String; 3], String>,
    /// Set where the cluster is not known, and may be of a later version.
    has_newer_fields: bool,
}

impl From<Document> for Schemas {
    fn from(document: Document) -> Self {
        let by_name = document.components.schemas;
        let mut kinds = BTreeMap::new();
        for (name, schema) in &by_name {
            for kind in &schema.kinds {
                kinds.insert([&kind.group, &kind.version, &kind.kind].map(String::clone), name.clone());
            }
        }
        Self { by_name, kinds, has_newer_fields: false }
    }
}

impl Schemas {
    /// Those of Kubernetes 1.34. A cluster test holds the file to what the apiserver serves.
    pub fn built_in() -> &'static Self {
        static BUILT_IN: LazyLock<Schemas> = LazyLock::new(|| Schemas {
            has_newer_fields: true,
            ..serde_json::from_str(include_str!("built_in.json")).unwrap_or_default()
        });
        &BUILT_IN
    }

    /// As against a CRD's. A few of those end in `.k8s.io` too, such as the Gateway API's.
    pub fn is_built_in_group(group: &str) -> bool {
        const DOTTED: &str = "admissionregistration apiextensions apiregistration authentication authorization certificates \
            coordination discovery events flowcontrol.apiserver networking node rbac.authorization resource scheduling storage";
        let short = group.strip_suffix(".k8s.io");
        !group.contains('.') || DOTTED.split(' ').any(|known| Some(known) == short)
    }

    pub fn define(&mut self, definition: &Value) -> serde_json::Result<()> {
        let spec = &definition["spec"];
        for version in items(&spec["versions"]) {
            let Some(schema) = version.pointer("/schema/openAPIV3Schema") else { continue };
            let kind =
                [&spec["group"], &version["name"], &spec["names"]["kind"]].map(|part| text(part).to_owned());
            let schema = Schema { is_embedded_resource: true, ..Schema::deserialize(schema)? };
            self.by_name.insert(kind.join("/"), schema);
            self.kinds.insert(kind.clone(), kind.join("/"));
        }
        Ok(())
    }

    pub fn of_kind(&self, kind: [&str; 3]) -> Option<Shape<'_>> {
        let name = self.kinds.get(&kind.map(str::to_owned))?;
        Some(Shape { name: short_name(name), ..self.shape(self.by_name.get(name)?, false) })
    }

    /// The shape of an object that names its own kind.
    pub fn of(&self, object: &Value) -> Option<Shape<'_>> {
        let (group, version) = group_and_version(object);
        self.of_kind([group, version, text(&object["kind"])])
    }

    /// The versions in which a kind is known.
    pub fn versions<'a>(&'a self, group: &'a str, kind: &'a str) -> impl Iterator<Item = &'a str> {
        let all = self.kinds.keys().filter(move |known| known[0] == group && known[2] == kind);
        all.map(|known| known[1].as_str())
    }

    fn shape<'a>(&'a self, site: &'a Schema, keeps_unknown: bool) -> Shape<'a> {
        let name = site.reference();
        let schema = name.and_then(|name| self.by_name.get(name)).unwrap_or(site);
        Shape {
            schemas: self,
            site,
            schema,
            name: name.map_or("", short_name),
            // The apiserver lets this reach all that is below a field, up to the next named type.
            keeps_unknown: schema.keeps_unknown || keeps_unknown && name.is_none(),
        }
    }
}

const QUANTITY: &str = "api.resource.Quantity";
const INT_OR_STRING: &str = "util.intstr.IntOrString";

fn short_name(name: &str) -> &str {
    name.rmatch_indices('.').nth(2).map_or(name, |(dot, _)| &name[dot + 1..])
}

/// One place in an object.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    schemas: &'a Schemas,
    /// Where it is used, which may overrule the type that it refers to.
    site: &'a Schema,
    schema: &'a Schema,
    /// Such as `core.v1.Probe`. Empty for a type that has no name.
    name: &'a str,
    keeps_unknown: bool,
}

pub enum Merging<'a> {
    /// It can only be replaced whole.
    Atomic,
    /// The schema does not describe it, and it is replaced whole.
    Untyped,
    Set,
    ByKeys(&'a [String]),
}

impl<'a> Shape<'a> {
    /// Of an object whose kind we have no schema for. It has metadata, as all do.
    pub fn of_unknown_kind() -> Self {
        static UNKNOWN: LazyLock<Schema> =
            LazyLock::new(|| Schema { is_embedded_resource: true, keeps_unknown: true, ..Schema::default() });
        Schemas::built_in().shape(&UNKNOWN, true)
    }

    /// Of an object that names its own kind, where no cluster tells its schema.
    pub fn built_in(object: &Value) -> Self {
        Schemas::built_in().of(object).unwrap_or_else(Self::of_unknown_kind)
    }

    fn untyped(self) -> Self {
        static ANYTHING: LazyLock<Schema> = LazyLock::new(Schema::default);
        self.schemas.shape(&ANYTHING, true)
    }

    /// None if the schema has no such field.
    pub fn field(self, name: &str) -> Option<Self> {
        if self.schema.is_embedded_resource && matches!(name, "apiVersion" | "kind" | "metadata") {
            return Schemas::built_in().of_kind(["", "v1", "ConfigMap"])?.field(name);
        }
        if let Some(field) = self.schema.properties.get(name) {
            return Some(self.schemas.shape(field, self.keeps_unknown));
        }
        match &self.schema.additional_properties {
            Some(Additional::Of(values)) => Some(self.schemas.shape(values, self.keeps_unknown)),
            Some(Additional::Any(true)) => Some(self.untyped()),
            _ if self.schemas.has_newer_fields && Fields::of(self.name).newer.contains(&name) => {
                Some(self.untyped())
            }
            _ => (self.keeps_unknown || self.schema.properties.is_empty()).then(|| self.untyped()),
        }
    }

    /// Whether the schema lists the field by name, unlike a key of a map.
    pub fn declares(self, name: &str) -> bool {
        self.schema.properties.contains_key(name) || self.schema.is_embedded_resource && name == "metadata"
    }

    pub fn item(self) -> Self {
        match &self.schema.items {
            Some(items) => self.schemas.shape(items, self.keeps_unknown),
            None => self.untyped(),
        }
    }

    pub fn default(self) -> Option<&'a Value> {
        self.site.default.as_ref()
    }

    pub fn is_atomic_object(self) -> bool {
        self.site.map_type.as_deref().or(self.schema.map_type.as_deref()) == Some("atomic")
    }

    pub fn merging(self) -> Merging<'a> {
        let list = self.schema;
        let is_merged = list.patch_strategy.as_deref().is_some_and(|strategy| strategy.contains("merge"));
        match (list.list_type.as_deref(), &list.patch_merge_key) {
            _ if list.items.is_none() => Merging::Untyped,
            (Some("map"), _) => Merging::ByKeys(&list.list_map_keys),
            (Some("set"), _) => Merging::Set,
            (None, Some(key)) if is_merged => Merging::ByKeys(std::slice::from_ref(key)),
            (None, None) if is_merged => Merging::Set,
            _ => Merging::Atomic,
        }
    }
}
