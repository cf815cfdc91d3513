//! What a policy's expressions may name and must give, as the apiserver declares it.

use anyhow::{Context, Result, ensure};
use podpath_admission::review::Request;
use podpath_cel::{AccessCheck, Environment, Expression, Input, Type, Val, Variable};
use serde_json::Value;

use crate::json::text;

pub(super) const OBJECT: usize = 0;
pub(super) const OLD_OBJECT: usize = 1;
const REQUEST: usize = 2;
const NAMESPACE: usize = 3;
const PARAMS: usize = 4;
pub(super) const AUTHORIZER: usize = 5;
pub(super) const REQUEST_RESOURCE: usize = 6;

/// In the order of the positions above.
pub(super) type Inputs<'a> = [Val<'a>; 7];

pub(super) fn inputs<'a>(
    request: &'a Request,
    [object, namespace, params]: [&'a Value; 3],
    with_authorizer: bool,
) -> Inputs<'a> {
    let [authorizer, request_resource] = if with_authorizer {
        [Val::authorizer(), Val::resource_check(resource_of(request))]
    } else {
        [Val::Null, Val::Null]
    };
    let old_object = Val::from(&request.old_object);
    let attributes = Val::from(&request.attributes);
    [object.into(), old_object, attributes, namespace.into(), params.into(), authorizer, request_resource]
}

fn resource_of(request: &Request) -> AccessCheck {
    let resource = &request.attributes["resource"];
    AccessCheck {
        group: text(&resource["group"]).to_owned(),
        resource: text(&resource["resource"]).to_owned(),
        subresource: request.attribute("subResource").to_owned(),
        namespace: request.attribute("namespace").to_owned(),
        name: request.attribute("name").to_owned(),
        ..AccessCheck::default()
    }
}

/// Where in a policy an expression stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    MatchCondition,
    Variable,
    Validation,
    Message,
    AuditAnnotation,
    JsonPatch,
    ApplyConfiguration,
}

impl Role {
    /// Empty if it may give anything.
    fn results(self) -> Vec<Type> {
        match self {
            Self::Variable => Vec::new(),
            Self::MatchCondition | Self::Validation => vec![Type::Bool],
            Self::Message => vec![Type::String],
            Self::AuditAnnotation => vec![Type::String, Type::Null],
            Self::JsonPatch => vec![Type::list(Type::json_patch())],
            Self::ApplyConfiguration => vec![Type::object("Object")],
        }
    }
}

/// Compiles the expressions of one policy.
pub(super) struct Compiler {
    /// Those of the authorizer come last.
    inputs: Vec<Input>,
    pub variables: Vec<Variable>,
}

impl Compiler {
    pub(super) fn new(has_params: bool) -> Self {
        let input = |name, position, of| Input { name, position, of };
        let mut inputs = vec![
            input("object", OBJECT, Type::Dyn),
            input("oldObject", OLD_OBJECT, Type::Dyn),
            input("request", REQUEST, request_type()),
            input("namespaceObject", NAMESPACE, namespace_type()),
        ];
        if has_params {
            inputs.push(input("params", PARAMS, Type::Dyn));
        }
        inputs.push(input("authorizer", AUTHORIZER, Type::AUTHORIZER));
        inputs.push(input("authorizer.requestResource", REQUEST_RESOURCE, Type::RESOURCE_CHECK));
        Self { inputs, variables: Vec::new() }
    }

    pub(super) fn declare(&mut self, name: String, source: &str) -> Result<()> {
        let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
        ensure!(is_word && starts_well, "the variable's name {name:?} is not a valid CEL identifier");
        ensure!(self.variables.iter().all(|known| known.name != name), "two variables are named {name:?}");
        let expression = self.compile(Role::Variable, source)?;
        self.variables.push(Variable { name, expression });
        Ok(())
    }

    pub(super) fn compile(&self, role: Role, source: &str) -> Result<Expression> {
        let hidden = if role == Role::Message { 2 } else { 0 };
        let environment = Environment {
            inputs: &self.inputs[..self.inputs.len() - hidden],
            variables: (role != Role::MatchCondition).then_some(&self.variables),
            has_patches: matches!(role, Role::JsonPatch | Role::ApplyConfiguration),
            has_bind: false,
        };
        let compile = || {
            let expression = environment.compile(source)?;
            let results = role.results();
            let names: Vec<_> = results.iter().map(Type::to_string).collect();
            let is_expected = results.is_empty() || results.contains(&expression.result);
            ensure!(is_expected, "must evaluate to {} but got {}", names.join(" or "), expression.result);
            Ok(expression)
        };
        compile().with_context(|| {
            let words = source.split_whitespace().collect::<Vec<_>>().join(" ");
            format!("expression `{words:.1000}`")
        })
    }
}

fn strings<const COUNT: usize>(names: [&'static str; COUNT]) -> impl Iterator<Item = (&'static str, Type)> {
    names.into_iter().map(|name| (name, Type::String))
}

fn request_type() -> Type {
    let kind = Type::with_fields("kubernetes.GroupVersionKind", strings(["group", "version", "kind"]));
    let resource =
        Type::with_fields("kubernetes.GroupVersionResource", strings(["group", "version", "resource"]));
    let names = Type::list(Type::String);
    let of_user = [("groups", names.clone()), ("extra", Type::map(Type::String, names))];
    let others = [
        ("kind", kind.clone()),
        ("requestKind", kind),
        ("resource", resource.clone()),
        ("requestResource", resource),
        ("userInfo", Type::with_fields("kubernetes.UserInfo", strings(["username", "uid"]).chain(of_user))),
        ("dryRun", Type::Bool),
        ("options", Type::Dyn),
    ];
    let texts = strings(["subResource", "requestSubResource", "name", "namespace", "operation"]);
    Type::with_fields("kubernetes.AdmissionRequest", texts.chain(others))
}

fn namespace_type() -> Type {
    let finalizers = || ("finalizers", Type::list(Type::String));
    let of_metadata = [
        ("labels", Type::map(Type::String, Type::String)),
        ("annotations", Type::map(Type::String, Type::String)),
        ("creationTimestamp", Type::Timestamp),
        ("deletionTimestamp", Type::Timestamp),
        ("deletionGracePeriodSeconds", Type::Int),
        ("generation", Type::Int),
        finalizers(),
    ];
    let metadata =
        strings(["name", "generateName", "namespace", "UID", "resourceVersion"]).chain(of_metadata);
    let condition =
        strings(["status", "type", "message", "reason"]).chain([("lastTransitionTime", Type::Timestamp)]);
    let conditions = Type::list(Type::with_fields("kubernetes.NamespaceCondition", condition));
    let fields = [
        ("metadata", Type::with_fields("kubernetes.NamespaceMetadata", metadata)),
        ("spec", Type::with_fields("kubernetes.NamespaceSpec", [finalizers()])),
        (
            "status",
            Type::with_fields(
                "kubernetes.NamespaceStatus",
                [("conditions", conditions), ("phase", Type::String)],
            ),
        ),
    ];
    Type::with_fields("kubernetes.Namespace", fields)
}
