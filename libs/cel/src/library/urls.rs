//! URLs.

use super::{Context, Library, Run};
use crate::error::error;
use crate::go::url::Url;
use crate::value::{Entries, Key, Opaque};
use crate::{Error, Result, Type, Val, cost};

const URL: Type = Type::Opaque("kubernetes.URL");

pub(super) fn declare(library: &mut Library) {
    library.function("url", &[Type::String], URL, url).priced(cost::reads_first);
    library.function("isURL", &[Type::String], Type::Bool, |arguments, _| {
        Ok(Url::of_request(arguments[0].as_str()?).is_ok().into())
    });
    let parts: [(_, Run); 5] = [
        ("getScheme", |arguments, context| part(arguments, context, |url| url.scheme.clone())),
        ("getHost", |arguments, context| part(arguments, context, |url| url.host.clone())),
        ("getHostname", |arguments, context| {
            part(arguments, context, |url| url.hostname_and_port().0.into())
        }),
        ("getPort", |arguments, context| part(arguments, context, |url| url.hostname_and_port().1.into())),
        ("getEscapedPath", |arguments, context| part(arguments, context, |url| url.escaped_path.clone())),
    ];
    for (name, run) in parts {
        library.method(name, &[URL], Type::String, run);
    }
    library.method("getQuery", &[URL], Type::map(Type::String, Type::list(Type::String)), query);
}

fn url<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let text = arguments[0].as_str()?;
    context.meter.charge(2 * text.len())?;
    // Only the first is strict, and only the second knows fragments and hosts without a scheme.
    let needs_second = text.contains('#') || text.starts_with("//");
    let url = Url::of_request(text).and_then(|url| if needs_second { Url::parse(text) } else { Ok(url) });
    let url =
        url.map_err(|cause| error(format!("URL parse error during conversion from string: {cause}")))?;
    Ok(Opaque::Url(url.into()).into())
}

fn of<'v>(value: &'v Val) -> Result<&'v Url> {
    if let Opaque::Url(url) = value.as_opaque()? { Ok(url) } else { Err(Error::NoOverload) }
}

fn part<'a>(arguments: &[Val], context: &Context, take: fn(&Url) -> String) -> Result<Val<'a>> {
    let text = take(of(&arguments[0])?);
    context.meter.charge(text.len())?;
    Ok(text.into())
}

fn query<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let mut entries = Entries::default();
    for (key, values) in of(&arguments[0])?.query() {
        context.meter.charge_values(2 + values.len())?;
        context.meter.charge(key.len() + values.iter().map(String::len).sum::<usize>())?;
        entries.0.insert(Key::new(key.into())?, Val::list(values.into_iter().map(Val::from)));
    }
    Ok(entries.into())
}
