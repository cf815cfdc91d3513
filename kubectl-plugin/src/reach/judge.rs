//! What the policies say of each target.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use podpath_reach::{Connection, Decision, Direction, End, Host, add_remedy};

use super::parties::{self, Namespaces, Party};
use super::report::{Judged, Reach};
use super::targets::{Socket, Target};
use crate::cluster::Cluster;
use crate::objects::{Object, text};

/// The labels and the policies of the namespaces that the pods at either end are in.
#[derive(Default)]
pub(super) struct Rules {
    pub namespaces: Namespaces,
    policies: Vec<NetworkPolicy>,
}

impl Rules {
    /// Reads the namespaces that it lacks. A policy of `tried` replaces its namesake.
    pub(super) async fn read(
        &mut self,
        from: &Party,
        targets: &[Target],
        tried: &[NetworkPolicy],
        cluster: &Cluster,
    ) -> Result<()> {
        let parties = targets.iter().map(|target| &target.end.party).chain([from]);
        for name in parties.filter_map(Party::namespace).collect::<BTreeSet<_>>() {
            if self.namespaces.contains_key(name) {
                continue;
            }
            let labels = parties::namespace_labels(name, cluster).await?;
            let mut policies: Vec<NetworkPolicy> = cluster.client.all(name, &[]).await?;
            for policy in tried.iter().filter(|policy| text(&policy.metadata.namespace) == name) {
                policies.retain(|other| other.name() != policy.name());
                policies.push(policy.clone());
            }
            self.namespaces.insert(name.to_owned(), labels);
            self.policies.extend(policies);
        }
        Ok(())
    }

    pub(super) fn isolates_for_egress(&self, party: &Party) -> bool {
        party.addresses.first().is_some_and(|address| {
            let from = party.end(*address, &self.namespaces);
            let connection =
                Connection { from, to: End { host: Host::Outside, ..from }, protocol: "UDP", port: 0 };
            connection.decide(Direction::Egress, &self.policies) != Decision::NotIsolated
        })
    }
}

impl Reach {
    pub(super) fn judge(&mut self, from: &Party, target: &Target, Rules { namespaces, policies }: &Rules) {
        let Target { end, protocol, through, leaves_for, comes_from, is_dns } = target;
        let Some(source) = from.address_like(end.address) else { return };
        let connection = |from, to| between(from, to, protocol, namespaces);
        // What a pod sends to its own address never leaves it.
        let policies = if source == end.address && through.is_none() { &[] } else { &policies[..] };

        let client = from.end(source, namespaces);
        let leaving = connection(client, leaves_for.as_ref().unwrap_or(end));
        let others =
            comes_from.iter().filter_map(|it| Some(it.end(it.address_like(end.address)?, namespaces)));
        let mut arriving: Vec<_> = others.map(|seen| connection(seen, end)).collect();
        if arriving.is_empty() {
            arriving.push(connection(client, end));
        }
        let egress = leaving.decide(Direction::Egress, policies);
        let mut decisions: Vec<_> =
            arriving.iter().map(|it| it.decide(Direction::Ingress, policies)).collect();
        decisions.sort_by_key(Decision::allows);
        let is_open = egress.allows()
            && decisions.first().map(Decision::allows) != decisions.last().map(Decision::allows);
        let ingress = decisions.swap_remove(0);

        add_remedy(&mut self.remedies, &leaving, Direction::Egress, policies);
        arriving.iter().for_each(|it| add_remedy(&mut self.remedies, it, Direction::Ingress, policies));
        let seen_as: Vec<_> =
            arriving.iter().map(|it| it.from.address).filter(|seen| *seen != source).collect();
        let doubt = "the way through another node, since the policies allow only some of the addresses that the \
            connection may then come from";
        if is_open && !self.not_judged.iter().any(|known| known == doubt) {
            self.not_judged.push(doubt.to_owned());
        }
        self.connections.push(Judged {
            from: from.name(source),
            to: end.party.name(end.address),
            address: end.address,
            protocol: protocol.clone(),
            port: end.port,
            through: through.clone(),
            dns: *is_dns,
            seen_as,
            allowed: egress.allows() && ingress.allows(),
            judged: !is_open,
            egress,
            ingress,
        });
    }

    /// DNS is part of the question only if the destination was given by a host name.
    pub(super) fn judge_dns(
        &mut self,
        servers: Result<Vec<Target>>,
        is_asked: bool,
        from: &Party,
        rules: &Rules,
    ) {
        match servers {
            Ok(servers) if is_asked => servers.iter().for_each(|server| self.judge(from, server, rules)),
            Ok(servers) => {
                let mut aside = Self::default();
                servers.iter().for_each(|server| aside.judge(from, server, rules));
                if aside.connections.iter().any(|connection| !connection.allowed) {
                    self.notes.push("Policies keep the client from DNS, so it cannot connect by a name. Give the host name to see the mend.".to_owned());
                }
            }
            Err(error) if is_asked && rules.isolates_for_egress(from) => {
                self.not_judged.push(format!("whether the client may reach DNS: {error:#}"));
            }
            Err(error) => self.notes.push(format!("DNS is not checked: {error:#}.")),
        }
    }
}

fn between<'a>(
    from: End<'a>,
    to: &'a Socket,
    protocol: &'a str,
    namespaces: &'a Namespaces,
) -> Connection<'a> {
    Connection { from, to: to.party.end(to.address, namespaces), protocol, port: to.port }
}
