//! The object that a command line names.

use anyhow::Result;
pub(crate) use podpath_diagnosis::target::{AnyKind, ObjectKind, Subject};

use crate::cluster::object_name;

/// Reads `NAME`, `KIND/NAME` or `KIND NAME`. A bare name is a pod's.
pub(crate) fn parse(words: &[String]) -> Result<(ObjectKind, String)> {
    let joined = words.join("/");
    match joined.split_once('/') {
        Some((kind, name)) => Ok((ObjectKind::named(kind)?, object_name(name)?)),
        None => Ok((ObjectKind::Pod, object_name(&joined)?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_goes_by_kubectls_names() {
        for (line, expected) in [
            ("web-1", Some("pod/web-1")),
            ("job", Some("pod/job")),
            ("po web-1", Some("pod/web-1")),
            ("Deployment.apps/a.b", Some("deployment/a.b")),
            ("rs/a", Some("replicaset/a")),
            ("statefulsets.v1.apps a", Some("statefulset/a")),
            ("ds/a", Some("daemonset/a")),
            ("jobs.batch/a", Some("job/a")),
            ("cj/a", Some("cronjob/a")),
            ("svc/a", Some("service/a")),
            ("services.serving.knative.dev/a", None),
            ("secret/a", None),
            ("pod/../secrets", None),
            ("pod/a?watch=1", None),
            ("deploy/web", Some("deployment/web")),
            ("pod/", None),
            ("sts/", None),
        ] {
            let words: Vec<_> = line.split(' ').map(String::from).collect();
            let found = parse(&words).ok().map(|(kind, name)| format!("{kind}/{name}"));
            assert_eq!(found.as_deref(), expected, "{line}");
        }
    }
}
