//! The names of metrics, from the calls that register them.

use anyhow::{Result, ensure};
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, ExprMethodCall, Lit};

use crate::source::Workspace;

/// Its `register` passes a name on to the registry.
const REGISTRY_MODULE: [&str; 2] = ["podpath_kit", "daemon"];

#[derive(Default)]
struct Calls {
    names: Vec<String>,
    has_computed_name: bool,
}

impl Visit<'_> for Calls {
    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        if call.method == "register" && call.args.len() == 3 {
            match &call.args[0] {
                Expr::Lit(ExprLit { lit: Lit::Str(name), .. }) => self.names.push(name.value()),
                _ => self.has_computed_name = true,
            }
        }
        visit::visit_expr_method_call(self, call);
    }
}

pub(crate) fn names(workspace: &Workspace) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (module, items) in &workspace.modules {
        let mut calls = Calls::default();
        for item in items {
            calls.visit_item(item);
        }
        ensure!(
            !calls.has_computed_name || *module == REGISTRY_MODULE,
            "{}: write a metric's name out where it is registered, so that it can be checked",
            module.join("::")
        );
        lines.extend(calls.names.iter().map(|name| format!("metric {} podpath_{name}", module[0])));
    }
    Ok(lines)
}
