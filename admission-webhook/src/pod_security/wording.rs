//! Who broke a rule and with what values, and how to say so.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Pod;

#[derive(Default)]
pub(super) struct Offences {
    pod: bool,
    pub containers: Vec<String>,
    pub values: BTreeSet<String>,
}

impl Offences {
    /// `forbidden` gives the values in a container that break the rule.
    pub(super) fn in_containers(pod: &Pod, forbidden: impl Fn(&Value) -> Vec<String>) -> Option<Self> {
        Self::default().with_containers(pod, forbidden)
    }

    /// `forbidden` gives the values in a `securityContext`, the pod's or a container's, that break the rule.
    pub(super) fn in_security_contexts(pod: &Pod, forbidden: impl Fn(&Value) -> Vec<String>) -> Option<Self> {
        let values = BTreeSet::from_iter(forbidden(&pod.spec["securityContext"]));
        Self { pod: !values.is_empty(), containers: Vec::new(), values }
            .with_containers(pod, |container| forbidden(&container["securityContext"]))
    }

    fn with_containers(mut self, pod: &Pod, forbidden: impl Fn(&Value) -> Vec<String>) -> Option<Self> {
        for container in pod.containers {
            let values = forbidden(container);
            if !values.is_empty() {
                self.containers.push(container["name"].as_str().unwrap_or_default().to_owned());
                self.values.extend(values);
            }
        }
        (!self.values.is_empty()).then_some(self)
    }

    /// `pod and containers "a", "b"`.
    pub(super) fn who(&self) -> String {
        let containers = (!self.containers.is_empty()).then(|| named("container", &self.containers));
        self.pod.then(|| "pod".to_owned()).into_iter().chain(containers).collect::<Vec<_>>().join(" and ")
    }

    /// `container "a" uses hostPorts`, ready for the values.
    pub(super) fn who_uses(&self, noun: &str) -> String {
        let verb = if self.containers.len() == 1 { "uses" } else { "use" };
        format!("{} {verb} {}", self.who(), plural(noun, self.values.len()))
    }
}

/// `volumes "a", "b"`.
pub(super) fn named(noun: &str, names: &[String]) -> String {
    format!("{} {}", plural(noun, names.len()), quoted(names))
}

pub(super) fn plural(noun: &str, count: usize) -> String {
    format!("{noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn quoted<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| format!("\"{word}\"")).collect::<Vec<_>>().join(", ")
}

/// The strings among `values` that are not `allowed`.
pub(super) fn other_than<'a>(allowed: &[&str], values: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    values
        .into_iter()
        .filter_map(Value::as_str)
        .filter(|value| !allowed.contains(value))
        .map(Into::into)
        .collect()
}

/// `containers "a", "b"`, for those whose `securityContext` is `lacking`.
pub(super) fn containers_where(pod: &Pod, lacking: impl Fn(&Value) -> bool) -> Option<String> {
    let found = Offences::in_containers(pod, |container| {
        Vec::from_iter(lacking(&container["securityContext"]).then(String::new))
    });
    found.map(|found| found.who())
}
