//! A binding's params: those among the files, and those in the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::watch;

use super::Binding;
use super::matching::selects;
use super::spec::{IfNotFound, ParamRef};
use crate::json::text;

/// By namespace and name.
pub(crate) type Params = BTreeMap<(String, String), Arc<Value>>;

/// The objects in a cluster among which a binding's params are.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ParamSource {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl ParamSource {
    pub(crate) fn describe(&self, binding: &str) -> String {
        format!("the binding {binding:?} takes its {} params from the cluster", self.kind)
    }
}

impl ParamRef {
    /// A param that names no namespace is found from any.
    fn takes(&self, param: &Value, request_namespace: &str) -> bool {
        let namespace = if self.namespace.is_empty() { request_namespace } else { &self.namespace };
        let is_named = || param["metadata"]["name"] == self.name;
        ["", namespace].contains(&text(&param["metadata"]["namespace"]))
            && self.selector.as_ref().map_or_else(is_named, |selector| selects(selector, param))
    }
}

impl Binding {
    /// None if the binding has no param, or names one that the files hold for every request.
    pub(crate) fn param_source(&self) -> Option<ParamSource> {
        let (kind, wanted) = self.policy.param_kind.as_ref().zip(self.param_ref.as_ref())?;
        if wanted.selector.is_none() && self.policy.params.iter().any(|param| wanted.takes(param, "")) {
            return None;
        }
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        Some(ParamSource {
            api_version: kind.api_version.clone(),
            kind: kind.kind.clone(),
            namespace: given(&wanted.namespace),
            name: given(&wanted.name),
        })
    }

    pub(crate) fn take_params_from(&mut self, cluster: watch::Receiver<Params>) {
        self.cluster_params = Some(cluster);
    }

    /// The policy is evaluated once with each, or once with None if it takes no param. A param among the files
    /// replaces its namesake in the cluster.
    pub(super) fn params(&self, request_namespace: &str) -> Result<Vec<Option<Arc<Value>>>, &'static str> {
        let Some(wanted) = self.param_ref.as_ref().filter(|_| self.policy.param_kind.is_some()) else {
            return Ok(vec![None]);
        };
        let is_wanted = |param: &&Arc<Value>| wanted.takes(param, request_namespace);
        let in_files: Vec<_> = self.policy.params.iter().filter(is_wanted).collect();
        let mut found: Vec<_> = in_files.iter().map(|param| Some(Arc::clone(param))).collect();
        if let Some(cluster) = &self.cluster_params {
            let is_new = |param: &&Arc<Value>| {
                in_files.iter().all(|own| own["metadata"]["name"] != param["metadata"]["name"])
            };
            found.extend(cluster.borrow().values().filter(is_wanted).filter(is_new).cloned().map(Some));
        }
        if found.is_empty() && wanted.parameter_not_found_action == IfNotFound::Deny {
            return Err(
                "failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction",
            );
        }
        Ok(found)
    }
}
