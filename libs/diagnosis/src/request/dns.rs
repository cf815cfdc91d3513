//! The cluster's DNS, and what keeps a pod from it.

use podpath_objects::object::Kind;
use podpath_objects::text::some_of;
use regex_automata::meta::Regex;

use super::client::Client;
use super::{Call, Requests, policy};
use crate::objects::text;
use crate::{Cause, Finding, Health, Need, Service, Snapshot};

const NAMESPACE: &str = "kube-system";
/// The DNS Service's namespace and name: the usual ones, then Kubespray's, RKE2's and OpenShift's.
const SERVICES: [(&str, &str); 4] = [
    (NAMESPACE, "kube-dns"),
    (NAMESPACE, "coredns"),
    (NAMESPACE, "rke2-coredns-rke2-coredns"),
    ("openshift-dns", "dns-default"),
];
const CONFIG_MAP: &str = "coredns";

pub(crate) fn is_dns(service: &Service) -> bool {
    SERVICES.contains(&(&service.metadata.namespace, &service.metadata.name))
}

/// A later name is tried only once the one before is known to be absent.
fn service(snapshot: &Snapshot) -> Option<&Service> {
    SERVICES
        .iter()
        .map(|(namespace, name)| snapshot.service(namespace, name))
        .find(|it| !it.is_absent())?
        .found()
}

pub(super) fn is_bypassed(client: &Client) -> bool {
    bypass(client, service(client.snapshot)).is_some()
}

/// Puts what keeps the DNS Service from having endpoints into one finding.
pub(crate) fn outage(service: &Service, health: Health) -> Health {
    let Some(cause) = health.findings().first() else { return health };
    let mut finding =
        Finding::new(Cause::DnsDown, service.subject(), "The cluster's DNS has no server that is ready")
            .evidence(format!("{}: {}", cause.objects[0], cause.summary));
    finding.evidence.extend_from_slice(&cause.evidence);
    finding.log.clone_from(&cause.log);
    finding.next.clone_from(&cause.next);
    finding.into()
}

pub(super) fn of_client(client: &Client, calls: &[Call], requests: &Requests) -> Option<Finding> {
    let snapshot = requests.snapshot;
    let dns = service(snapshot);
    let log = client.log(Need::Routine);
    let failure =
        log.iter().rfind(|line| line.is_lookup_failure() || (line.is_network_failure && line.says(&[":53"])));
    let failure = failure.map(|line| client.quote(line));
    let is_name = |call: &&Call| call.address.host.contains(char::is_alphabetic);
    let exists = |call: &&Call| snapshot.service(&call.namespace, &call.name).found().is_some();
    let needed = calls.iter().filter(is_name).filter(exists).find(|call| call.is_certain());
    if let Some(setting) = bypass(client, dns) {
        return bypassed(client, &setting, needed, failure);
    }
    let outage = requests.dns_outage.get_or_init(|| {
        let judgement = requests.judge(dns?);
        judgement
            .health
            .findings()
            .iter()
            .chain(&judgement.concerns)
            .find(|it| it.cause != Cause::NoAddress && !it.is_suspicion)
            .cloned()
    });
    if let Some(outage) = outage.as_ref().filter(|_| !dns.is_some_and(|dns| dns.selects(client.lead))) {
        return Some(outage.clone());
    }
    let names_a_host = client
        .mentions()
        .iter()
        .find(|it| it.address.is_marked && !it.is_in_file && it.address.host.contains(char::is_alphabetic));
    let named =
        names_a_host.map(|it| format!("In {}, {} names {}.", client.name(), it.source, it.address.host));
    policy::cut_from_dns(client, dns, failure.or(named))
}

/// The setting by which the pod does not ask the cluster's DNS, if it has one.
fn bypass(client: &Client, dns: Option<&Service>) -> Option<String> {
    let policy = text(&client.spec.dns_policy);
    match policy {
        "Default" => Some("Its dnsPolicy is Default, which means the node's DNS.".to_owned()),
        "" | "ClusterFirst" if client.spec.host_network == Some(true) => {
            Some("It has hostNetwork, and so needs the dnsPolicy ClusterFirstWithHostNet.".to_owned())
        }
        "None" => {
            let servers =
                client.spec.dns_config.as_ref().and_then(|it| it.nameservers.as_deref()).unwrap_or_default();
            // A cache on the node or in the pod may well forward to the cluster's.
            let may_be_the_clusters = |server: &String| {
                dns.is_some_and(|dns| dns.spec.cluster_ip == *server)
                    || server.starts_with("169.254.")
                    || server.starts_with("127.")
            };
            let is_private =
                |server: &String| server.parse().is_ok_and(|it: std::net::Ipv4Addr| it.is_private());
            let is_foreign =
                !servers.iter().any(|it| may_be_the_clusters(it) || (dns.is_none() && is_private(it)));
            is_foreign
                .then(|| format!("Its dnsPolicy is None, and its nameservers are {}.", some_of(servers, 3)))
        }
        _ => None,
    }
}

fn bypassed(
    client: &Client,
    setting: &str,
    needed: Option<&Call>,
    failure: Option<String>,
) -> Option<Finding> {
    // Agents and DNS servers keep off the cluster's DNS on purpose.
    let is_usual = client.spec.host_network == Some(true) || client.namespace() == NAMESPACE;
    if needed.is_none() && (is_usual || (failure.is_none() && text(&client.spec.dns_policy) == "Default")) {
        return None;
    }
    let finding = client
        .own_finding(
            Cause::DnsSettings,
            "The pod does not ask the cluster's DNS, so it finds no Service by name".to_owned(),
        )
        .evidence(setting)
        .evidence(needed.map(|call| call.evidence(client)).unwrap_or_default())
        .suspected_unless(needed.is_some() || failure.is_some())
        .evidence(failure.unwrap_or_default())
        .advice("Set dnsPolicy to ClusterFirst, or to ClusterFirstWithHostNet with hostNetwork.");
    Some(finding)
}

/// CoreDNS' own settings keep the name of `service` from being found.
pub(crate) fn misconfigured(service: &Service, snapshot: &Snapshot) -> Option<Finding> {
    let map =
        snapshot.related.config_maps.get(Kind::CONFIG_MAP, NAMESPACE, CONFIG_MAP, Need::Hint).found()?;
    let host = format!("{}.{}.svc.cluster.local.", service.metadata.name, service.metadata.namespace);
    let (summary, evidence) = objection(map.data.get("Corefile")?, &host)?;
    let finding =
        Finding::new(Cause::DnsMisconfigured, service.subject(), summary).evidence(evidence).inspect_cluster(
            "Correct the Corefile:",
            &["get", "configmap", CONFIG_MAP, "-n", NAMESPACE, "-o", "yaml"],
        );
    Some(finding)
}

/// A summary and its evidence, if the Corefile keeps `host` from being found.
fn objection(corefile: &str, host: &str) -> Option<(String, String)> {
    let lines = corefile.lines().map(|line| line.trim()).filter(|line| !line.starts_with('#'));
    let lines: Vec<Vec<_>> = lines.map(|line| line.split_whitespace().collect()).collect();
    let is_in =
        |zone: &&str| format!(".{host}").ends_with(&format!(".{}.", zone.trim_matches('.'))) || *zone == ".";
    for (position, line) in lines.iter().enumerate() {
        let ["template", _, "ANY" | "A", zones @ .., "{"] = &line[..] else { continue };
        let block: Vec<_> = lines[position + 1..].iter().take_while(|line| line[..] != ["}"]).collect();
        let values = |name: &'static str| {
            block.iter().filter(move |it| it.first() == Some(&name)).flat_map(|it| &it[1..])
        };
        let Some(code) = values("rcode").find(|code| **code != "NOERROR") else { continue };
        let matches =
            |pattern: &&str| Regex::new(pattern.trim_matches('"')).is_ok_and(|it| it.is_match(host));
        let is_matched = values("match").next().is_none() || values("match").any(matches);
        if (zones.is_empty() || zones.iter().any(is_in)) && is_matched {
            let rule = line[..line.len() - 1].join(" ");
            return Some((
                format!("CoreDNS is set to answer {code} for names of Services"),
                format!("Its rule `{rule}` takes in {host}"),
            ));
        }
    }
    let has = |plugin| lines.iter().any(|line| line.first() == Some(&plugin));
    (!has("kubernetes") && !has("import")).then(|| {
        (
            "CoreDNS does not serve the names of Services".to_owned(),
            "Its Corefile has no kubernetes plugin.".to_owned(),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_corefile_is_blamed_only_for_the_names_that_it_refuses() {
        for (rule, is_blamed) in [
            ("", false),
            ("template ANY ANY svc.cluster.local {\nrcode NXDOMAIN\n}", true),
            (
                "template ANY ANY db.shop.svc.cluster.local {\nmatch \"^db\\.shop\\.\"\nrcode NXDOMAIN\nfallthrough\n}",
                true,
            ),
            ("template ANY ANY b.shop.svc.cluster.local {\nrcode NXDOMAIN\n}", false),
            ("template ANY AAAA {\nrcode NXDOMAIN\n}", false),
            ("template IN ANY cluster.local {\nmatch \\.com\\.cluster\\.local\\.$\nrcode NXDOMAIN\n}", false),
        ] {
            let corefile = format!(".:53 {{\n{rule}\nkubernetes cluster.local\n}}");
            assert_eq!(objection(&corefile, "db.shop.svc.cluster.local.").is_some(), is_blamed, "{rule}");
        }
        assert!(objection(".:53 {\nforward . 1.1.1.1\n}", "db.shop.svc.cluster.local.").is_some());
    }
}
