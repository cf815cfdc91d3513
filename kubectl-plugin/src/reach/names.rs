//! Host names, as the cluster's DNS and a pod's search path would resolve them.

use std::net::IpAddr;

use anyhow::Result;
use k8s_openapi::api::core::v1::Service;
use podpath_client::api::Request;
use podpath_objects::object::{Kind, is_name};

use super::directory::Directory;
use super::parties::Party;
use super::services::{self, Entry};
use super::targets::{self, Target};
use super::words::Destination;

/// How many ExternalName Services are followed in a row.
const MAX_ALIASES: usize = 4;

#[derive(Debug, PartialEq)]
struct Meaning<'a> {
    /// Of one endpoint.
    host: Option<&'a str>,
    service: &'a str,
    namespace: &'a str,
}

/// What the name may mean to a client in the namespace `home`, in the order of its search path.
fn meanings<'a>(name: &'a str, home: &'a str) -> Vec<Meaning<'a>> {
    let labels: Vec<_> = name.split('.').collect();
    let of = |service, namespace| Meaning { host: None, service, namespace };
    let member = |host, service, namespace| Meaning { host: Some(host), service, namespace };
    match labels[..] {
        [service, namespace, "svc", ..] => vec![of(service, namespace)],
        [host, service, namespace, "svc", ..] | [host, service, namespace] => {
            vec![member(host, service, namespace)]
        }
        [first, second] => vec![member(first, second, home), of(first, second)],
        [service] => vec![of(service, home)],
        _ => Vec::new(),
    }
}

/// From a name such as `10-244-1-3.shop.pod.cluster.local`.
fn spelt_address(name: &str) -> Option<IpAddr> {
    let [address, _, "pod", ..] = name.split('.').collect::<Vec<_>>()[..] else { return None };
    [".", ":"].into_iter().find_map(|mark| address.replace('-', mark).parse().ok())
}

/// `no_pod` says why the name is no pod's.
pub(super) async fn follow(
    name: &str,
    no_pod: anyhow::Error,
    to: &Destination,
    from: &Party,
    directory: &mut Directory<'_>,
) -> Result<Vec<Target>> {
    let cluster = directory.cluster;
    let home =
        from.pod.as_ref().and_then(|pod| pod.metadata.namespace.as_deref()).unwrap_or(&cluster.namespace);
    let mut name = name.to_owned();
    for _ in 0..MAX_ALIASES {
        if let Some(address) = spelt_address(&name) {
            return targets::at(address, to, from, directory).await;
        }
        let Some((service, entry)) = find(&name, home, directory).await? else { break };
        match service.spec.as_ref().and_then(|spec| spec.external_name.as_deref()) {
            Some(alias) => name = alias.trim_end_matches('.').to_owned(),
            None => return services::behind(&service, &entry, to, from, directory).await,
        }
    }
    if !name.contains('.') {
        return Err(no_pod.context(format!("there is no Service {home}/{name}, and no such pod")));
    }
    directory
        .not_judged
        .push(format!("the connection to {name}, which is no Service of the cluster; give its address"));
    Ok(Vec::new())
}

async fn find(name: &str, home: &str, directory: &Directory<'_>) -> Result<Option<(Service, Entry)>> {
    for Meaning { host, service, namespace } in meanings(name, home) {
        if !is_name(service) || !is_name(namespace) {
            continue;
        }
        let request = Request::get(Kind::SERVICE.path(namespace, service));
        let service: Service = match directory.cluster.client.fetch(&request).await {
            Err(error) if error.is_not_found() => continue,
            outcome => outcome?,
        };
        let is_headless =
            service.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some("None"));
        match host {
            Some(host) if is_headless => return Ok(Some((service, Entry::Member(host.to_owned())))),
            Some(_) => {}
            None => return Ok(Some((service, Entry::Inside))),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_means_what_the_search_path_makes_of_it() {
        for (name, expected) in [
            ("db", &["/db/home"][..]),
            ("db.data", &["db/data/home", "/db/data"]),
            ("db.data.svc", &["/db/data"]),
            ("db.data.svc.cluster.local", &["/db/data"]),
            ("db-0.db.data", &["db-0/db/data"]),
            ("db-0.db.data.svc.corp", &["db-0/db/data"]),
            ("a.b.example.com", &[]),
        ] {
            let found = meanings(name, "home").into_iter();
            let found =
                found.map(|it| format!("{}/{}/{}", it.host.unwrap_or_default(), it.service, it.namespace));
            assert_eq!(Vec::from_iter(found), expected, "{name}");
        }
        assert_eq!(spelt_address("10-0-0-1.shop.pod.cluster.local"), "10.0.0.1".parse().ok());
    }
}
