//! The keys of the JSON that we write, and of the configs that we read, from serde's attributes.

use heck::{ToKebabCase, ToLowerCamelCase, ToSnakeCase};
use syn::{Attribute, Expr, ExprLit, Fields, Item, Lit, Meta};

use crate::source::{Workspace, arguments_of, derives};

/// All that these write is Kubernetes' own objects, or is read by the same build.
const NOT_FOR_USERS: [&str; 2] = ["podpath_controllers", "podpath_e2e"];

pub(crate) fn keys(workspace: &Workspace) -> Vec<String> {
    let mut lines = Vec::new();
    for (module, items) in &workspace.modules {
        let package = &module[0];
        if NOT_FOR_USERS.contains(&package.as_str()) {
            continue;
        }
        let is_config = module.iter().any(|name| name == "config");
        let is_seen = |attributes: &[Attribute]| {
            derives(attributes).iter().any(|name| name == "Serialize" || is_config && name == "Deserialize")
        };
        for item in items {
            let (name, keys) = match item {
                Item::Struct(it) if is_seen(&it.attrs) => (&it.ident, of_fields(&it.fields, &it.attrs)),
                Item::Enum(it) if is_seen(&it.attrs) => (&it.ident, of_variants(it)),
                _ => continue,
            };
            lines.extend(keys.iter().map(|key| format!("json {package} {name}.{key}")));
        }
    }
    lines
}

fn of_variants(choice: &syn::ItemEnum) -> Vec<String> {
    let mut keys = Vec::new();
    for variant in &choice.variants {
        let Some(name) = key(variant.ident.to_string(), &variant.attrs, &choice.attrs) else { continue };
        keys.extend(of_fields(&variant.fields, &variant.attrs).iter().map(|key| format!("{name}.{key}")));
        keys.push(name);
    }
    keys
}

fn of_fields(fields: &Fields, container: &[Attribute]) -> Vec<String> {
    let of_field = |field: &syn::Field| key(field.ident.as_ref()?.to_string(), &field.attrs, container);
    fields.iter().filter_map(of_field).collect()
}

fn key(name: String, own: &[Attribute], container: &[Attribute]) -> Option<String> {
    let is_set = |flag: &str| arguments_of(own, "serde").iter().any(|meta| meta.path().is_ident(flag));
    if is_set("skip") {
        return None;
    }
    if is_set("flatten") {
        return Some(format!("({name}, flattened)"));
    }
    if let Some(renamed) = setting(own, "rename") {
        return Some(renamed);
    }
    let name = name.trim_start_matches("r#");
    Some(match setting(container, "rename_all").as_deref() {
        None => name.to_owned(),
        Some("camelCase") => name.to_lower_camel_case(),
        Some("kebab-case") => name.to_kebab_case(),
        Some("snake_case") => name.to_snake_case(),
        Some("lowercase") => name.to_lowercase(),
        Some(other) => format!("({name}, in {other})"),
    })
}

fn setting(attributes: &[Attribute], name: &str) -> Option<String> {
    arguments_of(attributes, "serde").into_iter().find_map(|meta| match meta {
        Meta::NameValue(pair) if pair.path.is_ident(name) => match pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => Some(text.value()),
            _ => None,
        },
        _ => None,
    })
}
