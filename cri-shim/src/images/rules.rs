//! Which name an image is pulled and stored under.

use anyhow::ensure;
use serde::Deserialize;

const DEFAULT_REGISTRY: &str = "docker.io";

/// A registry, or a path in one, without the last slash.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Prefix(String);

impl TryFrom<String> for Prefix {
    type Error = anyhow::Error;

    fn try_from(text: String) -> anyhow::Result<Self> {
        let trimmed = text.strip_suffix('/').unwrap_or(&text);
        let (host, path) = trimmed.split_once('/').map_or((trimmed, None), |(host, path)| (host, Some(path)));
        let plain = |part: &str, more: &str| {
            !part.is_empty()
                && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || more.contains(c))
        };
        ensure!(!text.contains("://"), "{text:?} is a URL; leave its scheme out");
        ensure!(
            is_registry(host) && plain(host, ".-:[]"),
            "{text:?} must start with a registry, as docker.io/library/ does"
        );
        ensure!(
            path.is_none_or(|path| path.split('/').all(|part| plain(part, "._-"))),
            "{text:?} must be a path in lower case, with no tag, digest or wildcard"
        );
        Ok(Self(format!("{}{}", canonical(host), &trimmed[host.len()..])))
    }
}

impl Prefix {
    /// What follows the prefix, if it ends at a boundary of `name`'s path.
    fn strip<'a>(&self, name: &'a str) -> Option<&'a str> {
        let rest = name.strip_prefix(&self.0)?;
        let is_whole_repository = self.0.contains('/') && (rest.is_empty() || rest.starts_with([':', '@']));
        (rest.starts_with('/') || is_whole_repository).then_some(rest)
    }

    /// None where that would leave a registry with no repository.
    fn join(&self, rest: &str) -> Option<String> {
        Some(format!("{}{rest}", self.0)).filter(|name| name.contains('/'))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    from: Prefix,
    to: Prefix,
    #[serde(default)]
    fallback: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Rule>")]
pub(crate) struct Rules(Vec<Rule>);

impl TryFrom<Vec<Rule>> for Rules {
    type Error = anyhow::Error;

    fn try_from(rules: Vec<Rule>) -> anyhow::Result<Self> {
        for (index, rule) in rules.iter().enumerate() {
            ensure!(
                rules[..index].iter().all(|other| other.from != rule.from),
                "two rules are from {}",
                rule.from.0
            );
        }
        Ok(Self(rules))
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Rewrite {
    pub name: String,
    /// Whether a failed pull may try the original.
    pub fallback: bool,
    /// Whether the original's credentials are for this registry too.
    pub same_registry: bool,
}

impl Rules {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rule with the longest `from` decides.
    pub(crate) fn rewrite(&self, name: &str) -> Option<Rewrite> {
        let name = in_full(name)?;
        let matching = self.0.iter().filter_map(|rule| Some((rule, rule.from.strip(&name)?)));
        let (rule, rest) = matching.min_by_key(|(_, rest)| rest.len())?;
        // Where `to` lies under `from`, a name that is already there must not move again.
        if rule.to.strip(&name).is_some_and(|after_to| after_to.len() <= rest.len()) {
            return None;
        }
        let rewritten = in_full(&rule.to.join(rest)?)?;
        let same_registry = name.split('/').next() == rewritten.split('/').next();
        Some(Rewrite { name: rewritten, fallback: rule.fallback, same_registry })
    }

    /// The name that is rewritten to `stored`. None if several are, since only one of them may have been pulled.
    pub(crate) fn original(&self, stored: &str) -> Option<String> {
        let candidates = self.0.iter().filter_map(|rule| in_full(&rule.from.join(rule.to.strip(stored)?)?));
        let mut originals = candidates
            .filter(|original| self.rewrite(original).is_some_and(|rewrite| rewrite.name == stored));
        originals.next().filter(|first| originals.all(|other| other == *first))
    }
}

fn is_registry(first_part: &str) -> bool {
    first_part.contains(['.', ':']) || first_part == "localhost"
}

fn canonical(host: &str) -> &str {
    if host == "index.docker.io" { DEFAULT_REGISTRY } else { host }
}

/// `nginx` is `docker.io/library/nginx`. None for an image ID.
fn in_full(name: &str) -> Option<String> {
    let is_hex_id = name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if name.is_empty() || name.starts_with("sha256:") || is_hex_id {
        return None;
    }
    let (host, path) = match name.split_once('/') {
        Some((host, path)) if is_registry(host) || host.contains(char::is_uppercase) => {
            (canonical(host), path)
        }
        _ => (DEFAULT_REGISTRY, name),
    };
    let library = if host == DEFAULT_REGISTRY && !path.contains('/') { "library/" } else { "" };
    Some(format!("{host}/{library}{path}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rules() -> Rules {
        let pairs = [
            ("docker.io/library/", "mirror.example/hub/"),
            ("index.docker.io", "mirror.example/users"),
            ("docker.io/library/redis", "localhost:5000/cache"),
            ("quay.example", "quay.example/copy"),
            ("old.example/app", "new.example"),
        ];
        serde_json::from_value(pairs.map(|(from, to)| json!({"from": from, "to": to})).into()).unwrap()
    }

    #[test]
    fn names_are_rewritten_and_restored() {
        let rules = rules();
        let id = "ab".repeat(32);
        for (name, expected) in [
            ("nginx", Some("mirror.example/hub/nginx")),
            ("nginx:1.27", Some("mirror.example/hub/nginx:1.27")),
            ("library/nginx@sha256:ab", Some("mirror.example/hub/nginx@sha256:ab")),
            ("docker.io/nginx:1@sha256:ab", Some("mirror.example/hub/nginx:1@sha256:ab")),
            ("index.docker.io/library/nginx", Some("mirror.example/hub/nginx")),
            ("grafana/loki:3", Some("mirror.example/users/grafana/loki:3")),
            ("redis:7", Some("localhost:5000/cache:7")),
            ("redis-stack", Some("mirror.example/hub/redis-stack")),
            ("quay.example/a/b", Some("quay.example/copy/a/b")),
            ("old.example/app/web", Some("new.example/web")),
            ("quay.example/copy/a/b", None),
            ("quay.example:5000/a", None),
            ("quay.example.org/a", None),
            ("old.example/app:1", None),
            ("localhost/nginx", None),
            ("mirror.example/hub/nginx", None),
            ("sha256:ab", None),
            (&id, None),
            ("", None),
        ] {
            assert_eq!(rules.rewrite(name).map(|rewrite| rewrite.name).as_deref(), expected, "{name}");
            if let Some(stored) = expected {
                assert_eq!(rules.original(stored), in_full(name), "{name}");
            }
        }
        assert_eq!(rules.original("mirror.example/hub/redis:7"), None, "redis goes elsewhere");
    }

    #[test]
    fn an_image_that_several_names_lead_to_is_listed_under_none_of_them() {
        let to_one = ["a.example", "b.example"].map(|from| json!({"from": from, "to": "mirror.example"}));
        let rules: Rules = serde_json::from_value(to_one.into()).unwrap();
        assert_eq!(rules.rewrite("b.example/x:1").unwrap().name, "mirror.example/x:1");
        assert_eq!(rules.original("mirror.example/x:1"), None);
    }

    #[test]
    fn credentials_stay_with_their_registry() {
        assert!(rules().rewrite("quay.example/a").unwrap().same_registry);
        assert!(!rules().rewrite("nginx").unwrap().same_registry);
    }
}
