//! What the apiserver makes of expressions, and what we do.
//!
//! Each becomes a variable of a mutating policy, and a mutation that ignores errors writes its value into a ConfigMap.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use podpath_cel::{Environment, Expression, Input, Meter, Scope, Type, Val, Variable};
use podpath_client::api::Request;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::webhook::{CONFIG_MAP, try_create};

const API: &str = "admissionregistration.k8s.io/v1beta1";
const POLICY: Kind = Kind::new(API, "MutatingAdmissionPolicy", "mutatingadmissionpolicies");
const BINDING: Kind = Kind::new(API, "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings");
const EXPRESSIONS_A_POLICY: usize = 100;

#[derive(Clone, Debug)]
#[expect(dead_code, reason = "causes are shown, and not compared")]
pub(crate) enum Outcome {
    Refused(String),
    Failed(String),
    /// Its type and value, as text.
    Gave(String),
}

impl PartialEq for Outcome {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Gave(one), Self::Gave(other)) => one == other,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

pub(crate) fn object(data: Value) -> Value {
    let metadata = json!({"name": "cel", "finalizers": ["a.example/b", "a.example/a"]});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn as_text(variable: &str) -> String {
    format!("'%s: %s'.format([type(dyn(variables.{variable})), dyn(variables.{variable})])")
}

pub(crate) struct Ours {
    inputs: [Input; 1],
    as_text: Expression,
}

impl Ours {
    pub(crate) fn new() -> Result<Self> {
        let expression = Environment::default().compile("dyn(0)")?;
        let variables = [Variable { name: "v".into(), expression }];
        let as_text =
            Environment { variables: Some(&variables), ..Environment::default() }.compile(&as_text("v"))?;
        Ok(Self { inputs: [Input { name: "object", position: 0, of: Type::Dyn }], as_text })
    }

    /// With what the expression alone costs.
    pub(crate) fn judge(&self, source: &str, object: &Value) -> (Outcome, u64) {
        let expression =
            match (Environment { inputs: &self.inputs, ..Environment::default() }).compile(source) {
                Ok(expression) => expression,
                Err(cause) => return (Outcome::Refused(cause.to_string()), 0),
            };
        let variables = [Variable { name: "v".into(), expression }];
        let inputs = [Val::from(object)];
        let meter = Meter::default();
        let mut alone = Scope::new(&inputs, &[], &meter);
        _ = alone.evaluate(&variables[0].expression);
        let outcome = match Scope::new(&inputs, &variables, &meter).evaluate(&self.as_text) {
            Ok(text) => Outcome::Gave(text.as_str().unwrap().to_owned()),
            Err(cause) => Outcome::Failed(cause.to_string()),
        };
        (outcome, alone.total_cost())
    }
}

fn policy(name: &str, variables: &[(usize, &String)], is_whole: bool) -> Value {
    let set = |key: &str, value: &str| {
        let expression = format!("[JSONPatch{{op: 'add', path: '/data/{key}', value: {value}}}]");
        json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}})
    };
    let names = variables.iter().map(|(index, _)| format!("v{index}")).filter(|_| is_whole);
    let mutations: Value =
        names.map(|name| set(&name, &as_text(&name))).chain([set("policy", &format!("'{name}'"))]).collect();
    let variables: Value = variables
        .iter()
        .map(|(index, source)| json!({"name": format!("v{index}"), "expression": source}))
        .collect();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    json!({"metadata": {"name": name}, "spec": {
        "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"policy": name}}},
        "failurePolicy": "Ignore", "reinvocationPolicy": "Never", "variables": variables, "mutations": mutations,
    }})
}

/// `batch` must be new.
pub(crate) async fn stock(
    cluster: &Cluster,
    batch: usize,
    sources: &[String],
    object: &Value,
) -> Result<Vec<Outcome>> {
    let policies = sources.chunks(EXPRESSIONS_A_POLICY).enumerate();
    let judge = async |(number, sources)| {
        in_one_policy(cluster, &format!("p{batch}-{number}"), sources, object).await
    };
    stream::iter(policies).map(judge).buffered(10).try_concat().await
}

async fn in_one_policy(
    cluster: &Cluster,
    name: &str,
    sources: &[String],
    object: &Value,
) -> Result<Vec<Outcome>> {
    let mut variables: Vec<_> = sources.iter().enumerate().collect();
    let answer = try_create(cluster, POLICY, "", &policy(name, &variables, false)).await?;
    ensure!([201, 422].contains(&answer.code), "{answer:?} for {sources:#?}");
    let mut outcomes = vec![Outcome::Failed(String::new()); sources.len()];
    let mut refused = HashSet::new();
    for complaint in answer.denial.unwrap_or_default().split("spec.variables[").skip(1) {
        let (index, cause) = complaint.split_once(']').unwrap();
        let index: usize = index.parse()?;
        refused.insert(index);
        let cause = cause.rsplit_once("failed: ").map_or(cause, |(_, cause)| cause);
        outcomes[index] = Outcome::Refused(cause.lines().next().unwrap_or_default().to_owned());
    }
    variables.retain(|(index, _)| !refused.contains(index));
    cluster.create(POLICY, "", &policy(name, &variables, true)).await?;
    cluster.create(BINDING, "", &json!({"metadata": {"name": name}, "spec": {"policyName": name}})).await?;

    let mut object = object.clone();
    object["metadata"]["labels"] = json!({"policy": name});
    let data = eventually("the apiserver has the policy", async || {
        let mut answer = try_create(cluster, CONFIG_MAP, "default", &object).await?;
        ensure!(answer.object["data"]["policy"] == name, "{answer:?}");
        Ok(answer.object["data"].take())
    })
    .await?;
    for (index, _) in variables {
        if let Some(text) = data[format!("v{index}")].as_str() {
            outcomes[index] = Outcome::Gave(text.to_owned());
        }
    }
    for kind in [BINDING, POLICY] {
        cluster.client().send(&Request::new(http::Method::DELETE, kind.path("", name), "")).await?;
    }
    Ok(outcomes)
}
