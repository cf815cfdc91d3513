//! Kubernetes' named formats, with the apiserver's messages.

use std::sync::OnceLock;

use regex_automata::meta::Regex;

use super::{Context, Library, Run};
use crate::go::timestamp::parse_date;
use crate::go::url::Url;
use crate::value::{Format, Opaque};
use crate::{Error, Result, Type, Val, cost};

const FORMAT: Type = Type::Opaque("kubernetes.NamedFormat");

static FORMATS: [Format; 13] = [
    Format { name: "format.dns1123Label", complaints: label },
    Format { name: "format.dns1123Subdomain", complaints: subdomain },
    Format { name: "format.dns1035Label", complaints: |text| LABEL_1035.complaints(text) },
    Format { name: "format.qualifiedName", complaints: qualified_name },
    Format { name: "format.dns1123LabelPrefix", complaints: |text| label(&completed(text)) },
    Format { name: "format.dns1123SubdomainPrefix", complaints: |text| subdomain(&completed(text)) },
    Format { name: "format.dns1035LabelPrefix", complaints: |text| LABEL_1035.complaints(&completed(text)) },
    Format { name: "format.labelValue", complaints: |text| LABEL_VALUE.complaints(text) },
    Format { name: "format.uri", complaints: |text| Url::of_request(text).err().into_iter().collect() },
    Format {
        name: "format.uuid",
        complaints: |text| unless(UUID.matches(text), "does not match the UUID format"),
    },
    Format { name: "format.byte", complaints: |text| unless(BASE64.matches(text), "invalid base64") },
    Format { name: "format.date", complaints: |text| unless(parse_date(text).is_some(), "invalid date") },
    Format { name: "format.datetime", complaints: |text| unless(is_datetime(text), "invalid datetime") },
];

pub(super) fn declare(library: &mut Library) {
    let constants: [Run; 13] = [
        constant::<0>,
        constant::<1>,
        constant::<2>,
        constant::<3>,
        constant::<4>,
        constant::<5>,
        constant::<6>,
        constant::<7>,
        constant::<8>,
        constant::<9>,
        constant::<10>,
        constant::<11>,
        constant::<12>,
    ];
    for (format, run) in FORMATS.iter().zip(constants) {
        library.function(format.name, &[], FORMAT, run);
    }
    library.function("format.named", &[Type::String], Type::optional(FORMAT), |arguments, _| {
        let name = arguments[0].as_str()?;
        let found = FORMATS.iter().find(|format| format.name.strip_prefix("format.") == Some(name));
        Ok(Val::optional(found.map(|format| Opaque::Format(format).into())))
    });
    library
        .method("validate", &[FORMAT, Type::String], Type::optional(Type::list(Type::String)), validate)
        .priced(|arguments| 8 * cost::reads_first(&arguments[1..]));
}

fn constant<'a, const POSITION: usize>(_: &[Val<'a>], _: &Context) -> Result<Val<'a>> {
    Ok(Opaque::Format(&FORMATS[POSITION]).into())
}

fn validate<'a>(arguments: &[Val<'a>], context: &Context) -> Result<Val<'a>> {
    let Opaque::Format(format) = arguments[0].as_opaque()? else { return Err(Error::NoOverload) };
    let complaints = (format.complaints)(arguments[1].as_str()?);
    context.meter.charge(complaints.iter().map(String::len).sum())?;
    if complaints.is_empty() {
        return Ok(Val::Optional(None));
    }
    Ok(Val::optional(Some(Val::list(complaints.into_iter().map(Val::from)))))
}

/// A pattern that must match the whole text.
struct Shape {
    pattern: &'static str,
    compiled: OnceLock<Option<Regex>>,
}

impl Shape {
    const fn new(pattern: &'static str) -> Self {
        Self { pattern, compiled: OnceLock::new() }
    }

    fn matches(&self, text: &str) -> bool {
        let compiled = self.compiled.get_or_init(|| Regex::new(&format!("^(?:{})$", self.pattern)).ok());
        compiled.as_ref().is_some_and(|regex| regex.is_match(text))
    }
}

struct Name {
    shape: Shape,
    longest: usize,
    rule: &'static str,
    examples: &'static [&'static str],
}

impl Name {
    fn complaints(&self, text: &str) -> Vec<String> {
        let too_long = format!("must be no more than {} characters", self.longest);
        [unless(text.len() <= self.longest, &too_long), unless(self.shape.matches(text), &self.explanation())]
            .concat()
    }

    fn explanation(&self) -> String {
        let examples: Vec<_> = self.examples.iter().map(|example| format!("'{example}', ")).collect();
        format!(
            "{} (e.g. {}regex used for validation is '{}')",
            self.rule,
            examples.join(" or "),
            self.shape.pattern
        )
    }
}

static LABEL: Name = Name {
    shape: Shape::new("[a-z0-9]([-a-z0-9]*[a-z0-9])?"),
    longest: 63,
    rule: "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', \
           and must start and end with an alphanumeric character",
    examples: &["my-name", "123-abc"],
};
static SUBDOMAIN: Name = Name {
    shape: Shape::new(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"),
    longest: 253,
    rule: "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', \
           and must start and end with an alphanumeric character",
    examples: &["example.com"],
};
static LABEL_1035: Name = Name {
    shape: Shape::new("[a-z]([-a-z0-9]*[a-z0-9])?"),
    longest: 63,
    rule: "a DNS-1035 label must consist of lower case alphanumeric characters or '-', \
           start with an alphabetic character, and end with an alphanumeric character",
    examples: &["my-name", "abc-123"],
};
static NAME_PART: Name = Name {
    shape: Shape::new("([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"),
    longest: 63,
    rule: "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric character",
    examples: &["MyName", "my.name", "123-abc"],
};
static LABEL_VALUE: Name = Name {
    shape: Shape::new("(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?"),
    longest: 63,
    rule: "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', \
           and must start and end with an alphanumeric character",
    examples: &["MyValue", "my_value", "12345"],
};
static UUID: Shape = Shape::new("[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}");
static BASE64: Shape = Shape::new("([[:alnum:]+/]{4})*[[:alnum:]+/]{2}(==|[[:alnum:]+/][[:alnum:]+/=])");
static TIME: Shape = Shape::new("([01][0-9]|2[0-3])(:[0-5][0-9]){2}(.[0-9]+)?([zZ]|[+-][0-9]{2}:[0-9]{2})");

fn unless(holds: bool, complaint: &str) -> Vec<String> {
    if holds { Vec::new() } else { vec![complaint.to_owned()] }
}

pub(super) fn label(text: &str) -> Vec<String> {
    let mut complaints = LABEL.complaints(text);
    if text.contains('.') && SUBDOMAIN.shape.matches(text) {
        complaints.pop();
        complaints.push("must not contain dots".to_owned());
    }
    complaints
}

pub(super) fn subdomain(text: &str) -> Vec<String> {
    SUBDOMAIN.complaints(text)
}

/// A prefix may end in a dash. The apiserver overlooks the byte before that too.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-').filter(|rest| !rest.is_empty()) {
        Some(rest) => format!("{}a", String::from_utf8_lossy(&rest.as_bytes()[..rest.len() - 1])),
        None => prefix.to_owned(),
    }
}

fn qualified_name(text: &str) -> Vec<String> {
    if text.matches('/').count() > 1 {
        let prefix = "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
        return vec![format!("a qualified name {} {prefix}", NAME_PART.explanation())];
    }
    let (of_prefix, name) = match text.split_once('/') {
        Some(("", name)) => (vec!["must be non-empty".to_owned()], name),
        Some((prefix, name)) => (subdomain(prefix), name),
        None => (Vec::new(), text),
    };
    let of_name = [unless(!name.is_empty(), "must be non-empty"), NAME_PART.complaints(name)].concat();
    let of_prefix = of_prefix.iter().map(|complaint| format!("prefix part {complaint}"));
    of_prefix.chain(of_name.iter().map(|complaint| format!("name part {complaint}"))).collect()
}

fn is_datetime(text: &str) -> bool {
    let mut parts = text.split(['t', 'T']);
    parts.next().and_then(parse_date).is_some() && parts.next().is_some_and(|time| TIME.matches(time))
}
