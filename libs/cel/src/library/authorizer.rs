//! `authorizer`: builds up a question, and puts it to the caller.

use super::{Context, Library, Run, formats};
use crate::error::error;
use crate::value::Opaque;
use crate::value::access::{AccessCheck, Decision, Stage};
use crate::{Error, Result, Type, Val, cost};

const STRING: Type = Type::String;
const DECISION: Type = Type::Opaque("kubernetes.authorization.Decision");

pub trait Authorizer {
    /// An evaluation cannot wait, so for what is not known yet this gives [`Error::Unanswered`].
    fn decide(&self, check: &AccessCheck) -> Result<Decision>;
}

impl Val<'_> {
    /// Of the type [`Type::AUTHORIZER`].
    pub fn authorizer() -> Self {
        Opaque::Check(Stage::Authorizer, Box::default()).into()
    }

    /// Of the type [`Type::RESOURCE_CHECK`].
    pub fn resource_check(check: AccessCheck) -> Self {
        Opaque::Check(Stage::Resource, check.into()).into()
    }
}

pub(super) fn declare(library: &mut Library) {
    use Stage::{Authorizer, Group, Path, Resource};
    let of = |stage: Stage| Type::Opaque(stage.type_name());
    let steps: [(_, _, _, Run); 8] = [
        ("path", Authorizer, Path, |arguments, _| {
            required("path", arguments)?;
            with(arguments, Path, |check| check.path.insert(String::new()))
        }),
        ("group", Authorizer, Group, |arguments, _| with(arguments, Group, |check| &mut check.group)),
        ("resource", Group, Resource, |arguments, _| {
            required("resource", arguments)?;
            with(arguments, Resource, |check| &mut check.resource)
        }),
        ("subresource", Resource, Resource, |arguments, _| {
            with(arguments, Resource, |check| &mut check.subresource)
        }),
        ("namespace", Resource, Resource, |arguments, _| {
            with(arguments, Resource, |check| &mut check.namespace)
        }),
        ("name", Resource, Resource, |arguments, _| with(arguments, Resource, |check| &mut check.name)),
        ("fieldSelector", Resource, Resource, |arguments, _| {
            with(arguments, Resource, |check| &mut check.field_selector)
        }),
        ("labelSelector", Resource, Resource, |arguments, _| {
            with(arguments, Resource, |check| &mut check.label_selector)
        }),
    ];
    for (name, from, to, run) in steps {
        library.method(name, &[of(from), STRING], of(to), run);
    }
    library.method("serviceAccount", &[of(Authorizer), STRING, STRING], of(Authorizer), service_account);
    for stage in [Path, Resource] {
        library.method("check", &[of(stage), STRING], DECISION, check).priced(|_| cost::ACCESS_CHECK);
    }
    library
        .method("allowed", &[DECISION], Type::Bool, |arguments, _| Ok(decision(arguments)?.allowed.into()));
    library.method("errored", &[DECISION], Type::Bool, |arguments, _| {
        Ok(decision(arguments)?.error.is_some().into())
    });
    library.method("reason", &[DECISION], STRING, |arguments, _| Ok(Val::text(&decision(arguments)?.reason)));
    library.method("error", &[DECISION], STRING, |arguments, _| {
        Ok(Val::text(decision(arguments)?.error.as_deref().unwrap_or_default()))
    });
}

fn so_far(arguments: &[Val]) -> Result<Box<AccessCheck>> {
    if let Opaque::Check(_, check) = arguments[0].as_opaque()? {
        Ok(check.clone())
    } else {
        Err(Error::NoOverload)
    }
}

fn required(what: &str, arguments: &[Val]) -> Result<()> {
    if arguments[1].as_str()?.trim().is_empty() {
        Err(error(format!("{what} must not be empty")))
    } else {
        Ok(())
    }
}

fn with<'a>(arguments: &[Val], next: Stage, field: fn(&mut AccessCheck) -> &mut String) -> Result<Val<'a>> {
    let mut check = so_far(arguments)?;
    *field(&mut check) = arguments[1].as_str()?.to_owned();
    Ok(Opaque::Check(next, check).into())
}

fn service_account<'a>(arguments: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    let namespace = arguments[1].as_str()?;
    let name = arguments[2].as_str()?;
    if !formats::subdomain(name).is_empty() {
        return Err(error("Invalid service account name"));
    }
    if !formats::label(namespace).is_empty() {
        return Err(error("Invalid service account namespace"));
    }
    let check =
        AccessCheck { service_account: Some((namespace.into(), name.into())), ..AccessCheck::default() };
    Ok(Opaque::Check(Stage::Authorizer, check.into()).into())
}

fn check<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let mut check = so_far(arguments)?;
    check.verb = arguments[1].as_str()?.to_owned();
    Ok(Opaque::Decision(context.authorizer.ok_or(Error::Unanswered)?.decide(&check)?).into())
}

fn decision<'v>(arguments: &'v [Val]) -> Result<&'v Decision> {
    if let Opaque::Decision(decision) = arguments[0].as_opaque()? {
        Ok(decision)
    } else {
        Err(Error::NoOverload)
    }
}
