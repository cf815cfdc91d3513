//! The libraries' public items, each by the path that users write, with its signature.
//!
//! The lines are made so that what keeps callers working changes none of them. A type alias has the members of
//! its target, a constant reads like a unit variant, and signatures call a renamed type by its first name.

use std::collections::{BTreeMap, BTreeSet};

use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Fields, FnArg, ImplItem, Item, ItemImpl, TraitItem, Type, parse_quote};

use crate::source::{Name, Workspace, declared, derives, is_public, joined, segments};

pub(crate) fn public(workspace: &Workspace) -> BTreeSet<String> {
    let mut lister = Lister::new(workspace);
    for library in &workspace.libraries {
        lister.list_module(std::slice::from_ref(library), library);
    }
    // A type that has no public path is still in users' hands if a signature gives it to them.
    while let Some(name) = lister.mentioned.difference(&lister.listed).next().cloned() {
        let path = format!("{}::_::{}", name[0], lister.first_name(&name));
        lister.list_item(&name, &path);
    }
    lister.lines
}

struct Lister<'a> {
    workspace: &'a Workspace,
    /// By their type, each with its module.
    impls: BTreeMap<Name, Vec<(&'a Name, &'a ItemImpl)>>,
    /// For each renamed type, its deprecated alias.
    former: BTreeMap<Name, Name>,
    mentioned: BTreeSet<Name>,
    listed: BTreeSet<Name>,
    lines: BTreeSet<String>,
}

impl<'a> Lister<'a> {
    fn new(workspace: &'a Workspace) -> Self {
        let mut impls = BTreeMap::<_, Vec<_>>::new();
        let mut former = BTreeMap::new();
        for (module, items) in &workspace.modules {
            for item in items {
                if let Item::Impl(block) = item
                    && let Some(target) = our_type(workspace, module, &block.self_ty)
                {
                    impls.entry(target).or_default().push((module, block));
                }
                if let Item::Type(alias) = item
                    && has(&alias.attrs, "deprecated")
                    && let Some(target) = our_type(workspace, module, &alias.ty)
                {
                    former.insert(target, joined(module, &alias.ident));
                }
            }
        }
        Self { workspace, impls, former, mentioned: [].into(), listed: [].into(), lines: [].into() }
    }

    fn first_name(&self, name: &Name) -> String {
        match self.former.get(name) {
            Some(alias) => self.first_name(alias),
            None => name.last().cloned().unwrap_or_default(),
        }
    }

    fn add(&mut self, path: &str, what: impl AsRef<str>) {
        self.lines.insert(format!("item {path}{}", what.as_ref()));
    }

    fn list_module(&mut self, module: &[String], path: &str) {
        for item in self.workspace.items(module) {
            let Some((ident, _)) = declared(item).filter(|(_, visibility)| is_public(visibility)) else {
                continue;
            };
            let name = joined(module, ident);
            let path = format!("{path}::{ident}");
            if matches!(item, Item::Mod(_)) {
                self.list_module(&name, &path);
            } else {
                self.list_item(&name, &path);
            }
        }
        for import in self.workspace.imports(module).into_iter().filter(|import| import.is_public) {
            let name = self.workspace.resolve(module, &import.path);
            let path = format!("{path}::{}", import.name);
            if self.workspace.item(&name).is_none() && self.workspace.modules.contains_key(&name) {
                self.list_module(&name, &path);
            } else {
                self.list_item(&name, &path);
            }
        }
    }

    fn list_item(&mut self, name: &Name, path: &str) {
        self.listed.insert(name.clone());
        let module = &name[..name.len() - 1];
        match self.workspace.item(name) {
            Some(Item::Fn(it)) => self.list_function(module, path, &it.sig),
            Some(Item::Const(it)) => self.list_value(module, path, &it.ty),
            Some(Item::Static(it)) => self.list_value(module, path, &it.ty),
            Some(Item::Struct(it)) => self.list_struct(module, path, it),
            Some(Item::Enum(it)) => self.list_enum(module, path, it),
            Some(Item::Trait(it)) => self.list_trait(module, path, it),
            Some(Item::Type(it)) => self.list_alias(module, path, it),
            _ => self.add(path, format!(" = {}", name.join("::"))),
        }
        for (module, block) in self.impls.get(name).cloned().unwrap_or_default() {
            self.list_impl(module, path, block);
        }
    }

    fn list_alias(&mut self, module: &[String], path: &str, alias: &syn::ItemType) {
        if has(&alias.attrs, "deprecated")
            && let Some(target) = our_type(self.workspace, module, &alias.ty)
        {
            return self.list_item(&target, path);
        }
        let target = self.spell_type(module, &alias.ty);
        self.add(path, format!(" = {target}"));
    }

    fn list_function(&mut self, module: &[String], path: &str, signature: &syn::Signature) {
        let mut signature = signature.clone();
        // Neither of these is anything to a caller.
        signature.inputs.pop_punct();
        for input in &mut signature.inputs {
            match input {
                FnArg::Typed(argument) => argument.pat = parse_quote!(_),
                FnArg::Receiver(receiver) if receiver.reference.is_none() => receiver.mutability = None,
                FnArg::Receiver(_) => {}
            }
        }
        Speller { lister: self, module }.visit_signature_mut(&mut signature);
        let where_clause = signature.generics.where_clause.take();
        let text = format!("{} {}", signature.to_token_stream(), where_clause.to_token_stream());
        self.add(path, format!(": {}", tidy(&text).replace("_: ", "")));
    }

    fn list_value(&mut self, module: &[String], path: &str, r#type: &Type) {
        let spelt = self.spell_type(module, r#type);
        self.add(path, format!(": {spelt}"));
    }

    fn list_struct(&mut self, module: &[String], path: &str, it: &syn::ItemStruct) {
        self.list_type(path, &it.attrs);
        for (field, member) in it.fields.iter().zip(it.fields.members()) {
            if is_public(&field.vis) {
                self.list_value(module, &format!("{path}.{}", member.to_token_stream()), &field.ty);
            }
        }
        // Users can write it out in full, so one more field would break them.
        if it.fields.iter().all(|field| is_public(&field.vis)) && !has(&it.attrs, "non_exhaustive") {
            self.add(path, format!(" has {} fields", it.fields.len()));
        }
    }

    fn list_enum(&mut self, module: &[String], path: &str, it: &syn::ItemEnum) {
        self.list_type(path, &it.attrs);
        for variant in &it.variants {
            let path = format!("{path}::{}", variant.ident);
            if matches!(variant.fields, Fields::Unit) {
                self.add(&path, ": Self");
                continue;
            }
            for (field, member) in variant.fields.iter().zip(variant.fields.members()) {
                self.list_value(module, &format!("{path}.{}", member.to_token_stream()), &field.ty);
            }
            self.add(&path, format!(" has {} fields", variant.fields.len()));
        }
        if !has(&it.attrs, "non_exhaustive") {
            self.add(path, format!(" has {} variants", it.variants.len()));
        }
    }

    fn list_type(&mut self, path: &str, attributes: &[Attribute]) {
        self.add(path, "");
        for derived in derives(attributes) {
            self.add(path, format!(" is {derived}"));
        }
    }

    fn list_trait(&mut self, module: &[String], path: &str, it: &syn::ItemTrait) {
        let mut required = 0;
        for item in &it.items {
            match item {
                TraitItem::Fn(it) => {
                    self.list_function(module, &format!("{path}::{}", it.sig.ident), &it.sig);
                    required += usize::from(it.default.is_none());
                }
                TraitItem::Const(it) => {
                    self.list_value(module, &format!("{path}::{}", it.ident), &it.ty);
                    required += usize::from(it.default.is_none());
                }
                TraitItem::Type(it) => {
                    self.add(path, format!("::{}", it.ident));
                    required += 1;
                }
                _ => {}
            }
        }
        self.add(path, format!(" requires {required} items"));
    }

    fn list_impl(&mut self, module: &[String], path: &str, block: &ItemImpl) {
        if let Some((_, r#trait, _)) = &block.trait_ {
            let definition = self.workspace.item(&self.workspace.resolve(module, &segments(r#trait)));
            if definition.and_then(declared).is_none_or(|(_, visibility)| is_public(visibility)) {
                let mut r#trait = r#trait.clone();
                // The types that it is implemented for may well be private.
                let mentioned = self.mentioned.clone();
                Speller { lister: self, module }.visit_path_mut(&mut r#trait);
                self.mentioned = mentioned;
                self.add(path, format!(" is {}", tidy(&r#trait.to_token_stream().to_string())));
            }
            return;
        }
        for item in &block.items {
            match item {
                ImplItem::Fn(it) if is_public(&it.vis) => {
                    self.list_function(module, &format!("{path}::{}", it.sig.ident), &it.sig);
                }
                ImplItem::Const(it) if is_public(&it.vis) => {
                    self.list_value(module, &format!("{path}::{}", it.ident), &it.ty);
                }
                _ => {}
            }
        }
    }

    fn spell_type(&mut self, module: &[String], r#type: &Type) -> String {
        let mut r#type = r#type.clone();
        Speller { lister: self, module }.visit_type_mut(&mut r#type);
        tidy(&r#type.to_token_stream().to_string())
    }
}

/// Cuts each path down to its last name, so that a type may move, and notes the types of ours that it meets.
struct Speller<'a, 'b> {
    lister: &'a mut Lister<'b>,
    module: &'a [String],
}

impl VisitMut for Speller<'_, '_> {
    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        visit_mut::visit_path_mut(self, path);
        let name = self.lister.workspace.resolve(self.module, &segments(path));
        let Some(mut last) = path.segments.last().cloned() else { return };
        if let Some(item) = self.lister.workspace.item(&name) {
            last.ident = syn::Ident::new(&self.lister.first_name(&name), last.ident.span());
            if matches!(item, Item::Struct(_) | Item::Enum(_)) {
                self.lister.mentioned.insert(name);
            }
        }
        *path = last.into();
    }
}

fn our_type(workspace: &Workspace, module: &[String], r#type: &Type) -> Option<Name> {
    let Type::Path(it) = r#type else { return None };
    let name = workspace.resolve(module, &segments(&it.path));
    workspace.item(&name).is_some().then_some(name)
}

fn has(attributes: &[Attribute], name: &str) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident(name))
}

/// Tokens print with a space between any two.
fn tidy(tokens: &str) -> String {
    let closer = [(" <", "<"), ("< ", "<"), (" >", ">"), (" ,", ","), ("& ", "&"), (" :", ":"), (" ;", ";")];
    closer.iter().fold(tokens.trim().to_owned(), |text, (loose, tight)| text.replace(loose, tight))
}
