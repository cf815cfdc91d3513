//! The workspace's modules, parsed, and what a name in one of them stands for.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use syn::punctuated::Punctuated;
use syn::{Attribute, Ident, Item, Meta, Token, UseTree, Visibility};

/// A module or an item, from its crate's name on.
pub(crate) type Name = Vec<String>;

#[derive(Default)]
pub(crate) struct Workspace {
    /// Without tests.
    pub modules: BTreeMap<Name, Vec<Item>>,
    pub libraries: Vec<String>,
    pub programs: Vec<String>,
}

/// One name that a `use` brings in.
pub(crate) struct Import {
    pub name: String,
    pub path: Name,
    pub is_public: bool,
}

impl Workspace {
    pub(crate) fn read(root: &Path) -> Result<Self> {
        let mut workspace = Self::default();
        let root = glob::Pattern::escape(&root.to_string_lossy());
        for manifest in glob::glob(&format!("{root}/*/Cargo.toml"))? {
            workspace.add_package(&manifest?)?;
        }
        Ok(workspace)
    }

    fn add_package(&mut self, manifest: &Path) -> Result<()> {
        let table: toml::Table = read(manifest)?.parse()?;
        let package = table.get("package").and_then(|package| package.get("name")?.as_str());
        let package = package.with_context(|| format!("{} names no package", manifest.display()))?;
        if package == env!("CARGO_PKG_NAME") {
            return Ok(());
        }
        let name = package.replace('-', "_");
        let source = manifest.with_file_name("src");
        let has_library = source.join("lib.rs").exists();
        if has_library {
            self.add_file(vec![name.clone()], &source.join("lib.rs"), &source)?;
            self.libraries.push(name.clone());
        }
        if source.join("main.rs").exists() {
            let module = if has_library { vec![name, "main".into()] } else { vec![name] };
            self.add_file(module, &source.join("main.rs"), &source)?;
            self.programs.push(package.to_owned());
        }
        for program in fs::read_dir(source.join("bin")).into_iter().flatten() {
            self.programs.extend(program?.path().file_stem().map(|stem| stem.to_string_lossy().into_owned()));
        }
        Ok(())
    }

    fn add_file(&mut self, module: Name, file: &Path, children: &Path) -> Result<()> {
        let parsed = syn::parse_file(&read(file)?).with_context(|| file.display().to_string())?;
        self.add_module(module, parsed.items, children)
    }

    fn add_module(&mut self, module: Name, mut items: Vec<Item>, children: &Path) -> Result<()> {
        items.retain(|item| !is_for_tests(item));
        for item in &mut items {
            let Item::Mod(child) = item else { continue };
            let name = joined(&module, &child.ident);
            let folder = children.join(child.ident.to_string());
            match child.content.take() {
                Some((_, items)) => self.add_module(name, items, &folder)?,
                None if folder.join("mod.rs").exists() => {
                    self.add_file(name, &folder.join("mod.rs"), &folder)?
                }
                None => self.add_file(name, &folder.with_extension("rs"), &folder)?,
            }
        }
        self.modules.insert(module, items);
        Ok(())
    }

    pub(crate) fn items(&self, module: &[String]) -> &[Item] {
        self.modules.get(module).map_or(&[], Vec::as_slice)
    }

    /// The item that is defined under this very name. A function may share its name with a module.
    pub(crate) fn item(&self, name: &[String]) -> Option<&Item> {
        let (own, module) = name.split_last()?;
        let mut defined = self.items(module).iter().filter(|item| !matches!(item, Item::Mod(_)));
        defined.find(|item| declared(item).is_some_and(|(ident, _)| ident == own))
    }

    pub(crate) fn imports(&self, module: &[String]) -> Vec<Import> {
        let mut imports = Vec::new();
        for item in self.items(module) {
            if let Item::Use(it) = item {
                flatten(&it.tree, &[], is_public(&it.vis), &mut imports);
            }
        }
        imports
    }

    /// Where what `module` calls `path` is defined. What is not ours is left as it is written.
    pub(crate) fn resolve(&self, module: &[String], path: &[String]) -> Name {
        let mut at = module.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => at.truncate(1),
                "super" => drop(at.pop()),
                "self" => {}
                _ => match self.look_up(&at, segment) {
                    Some(found) => at = found,
                    None if index == 0 => at = vec![segment.clone()],
                    None => at.push(segment.clone()),
                },
            }
        }
        at
    }

    fn look_up(&self, module: &[String], name: &str) -> Option<Name> {
        let own = joined(module, name);
        if self.modules.contains_key(&own) || self.item(&own).is_some() {
            return Some(own);
        }
        let import = self.imports(module).into_iter().find(|import| import.name == name)?;
        // `use base64::prelude as base64` and its like name another crate, and not themselves.
        if import.path[0] == name {
            return Some(import.path);
        }
        Some(self.resolve(module, &import.path))
    }
}

fn flatten(tree: &UseTree, prefix: &[String], is_public: bool, imports: &mut Vec<Import>) {
    let mut add = |name: &Ident, item: &Ident| {
        let name = if name == "self" { prefix.last().cloned().unwrap_or_default() } else { name.to_string() };
        imports.push(Import { name, path: joined(prefix, item), is_public });
    };
    match tree {
        UseTree::Name(it) => add(&it.ident, &it.ident),
        UseTree::Rename(it) => add(&it.rename, &it.ident),
        UseTree::Path(it) => flatten(&it.tree, &joined(prefix, &it.ident), is_public, imports),
        UseTree::Group(it) => it.items.iter().for_each(|tree| flatten(tree, prefix, is_public, imports)),
        UseTree::Glob(_) => {}
    }
}

/// The name that an item declares, and who may use it.
pub(crate) fn declared(item: &Item) -> Option<(&Ident, &Visibility)> {
    Some(match item {
        Item::Const(it) => (&it.ident, &it.vis),
        Item::Enum(it) => (&it.ident, &it.vis),
        Item::Fn(it) => (&it.sig.ident, &it.vis),
        Item::Mod(it) => (&it.ident, &it.vis),
        Item::Static(it) => (&it.ident, &it.vis),
        Item::Struct(it) => (&it.ident, &it.vis),
        Item::Trait(it) => (&it.ident, &it.vis),
        Item::Type(it) => (&it.ident, &it.vis),
        _ => return None,
    })
}

fn is_for_tests(item: &Item) -> bool {
    let attributes = match item {
        Item::Fn(it) => &it.attrs,
        Item::Impl(it) => &it.attrs,
        Item::Mod(it) => &it.attrs,
        _ => return false,
    };
    arguments_of(attributes, "cfg").iter().any(|condition| condition.path().is_ident("test"))
}

pub(crate) fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// The `a` and the `b = 1` of each `#[name(a, b = 1)]`.
pub(crate) fn arguments_of(attributes: &[Attribute], name: &str) -> Vec<Meta> {
    let named = attributes.iter().filter(|attribute| attribute.path().is_ident(name));
    let lists = named.flat_map(|it| it.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated));
    lists.flatten().collect()
}

pub(crate) fn derives(attributes: &[Attribute]) -> Vec<String> {
    arguments_of(attributes, "derive").iter().filter_map(|meta| segments(meta.path()).pop()).collect()
}

pub(crate) fn segments(path: &syn::Path) -> Name {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

pub(crate) fn joined(module: &[String], name: impl ToString) -> Name {
    [module, &[name.to_string()]].concat()
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| path.display().to_string())
}
