//! What `reach` prints.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::networking::v1::NetworkPolicy;
use podpath_objects::text::{count, some_of};
use podpath_reach::Decision;
use serde::Serialize;

use crate::output::Report;
use crate::page::{Page, Style};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Reach {
    pub(super) not_judged: Vec<String>,
    /// A Service has no ready endpoint.
    #[serde(skip)]
    pub(super) leads_nowhere: bool,
    pub(super) connections: Vec<Judged>,
    /// With these applied too, every connection is allowed.
    pub(super) remedies: Vec<NetworkPolicy>,
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Judged {
    pub from: String,
    pub to: String,
    pub address: IpAddr,
    pub protocol: String,
    pub port: u16,
    pub through: Option<String>,
    /// It is the lookup of the destination's name.
    pub dns: bool,
    /// What may take the place of the client's address on the way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen_as: Vec<IpAddr>,
    pub allowed: bool,
    /// False if the answer depends on which of those it is.
    pub judged: bool,
    pub egress: Decision,
    pub ingress: Decision,
}

impl Judged {
    fn is_like(&self, other: &Self) -> bool {
        let same_way =
            (&self.through, &self.protocol, self.port) == (&other.through, &other.protocol, other.port);
        same_way
            && (self.judged, &self.seen_as) == (other.judged, &other.seen_as)
            && self.egress == other.egress
            && self.ingress == other.ingress
    }

    fn write(&self, alike: usize, page: &mut Page) {
        let (style, verb) = match (self.judged, self.allowed) {
            (false, _) => (Style::Yellow, "may not"),
            (true, true) => (Style::Green, "can"),
            (true, false) => (Style::Red, "cannot"),
        };
        let socket = SocketAddr::new(self.address, self.port);
        let mut line = format!("{} {verb} reach {} at {socket}/{}", self.from, self.to, self.protocol);
        if let Some(service) = &self.through {
            line += &format!(", through {service}");
        }
        if self.dns {
            line += ", for DNS";
        }
        if alike > 0 {
            line += &format!(" (and {} like it)", count(alike, "other"));
        }
        page.say(0, style, &line);
        page.say(2, Style::Plain, &explain("egress", &self.egress));
        page.say(2, Style::Plain, &explain("ingress", &self.ingress));
        if !self.seen_as.is_empty() {
            let addresses: Vec<_> = self.seen_as.iter().map(IpAddr::to_string).collect();
            page.say(
                2,
                Style::Dim,
                &format!("A node passes it on, so it comes from {}.", addresses.join(" or ")),
            );
        }
    }
}

fn explain(direction: &str, decision: &Decision) -> String {
    let why = match decision {
        Decision::NotIsolated => "allowed, since no policy applies".to_owned(),
        Decision::OwnNode => "allowed, since a pod's own node always is".to_owned(),
        Decision::Allowed { policy, rule } => {
            format!("allowed by the policy {policy}, spec.{direction}[{rule}]")
        }
        Decision::Denied { policies } => {
            format!("denied: the pod is isolated by {}, and no rule matches", some_of(policies, 5))
        }
    };
    format!("{:<8} {why}", format!("{direction}:"))
}

impl Report for Reach {
    fn is_well(&self) -> bool {
        !self.leads_nowhere
            && self.connections.iter().all(|connection| connection.allowed || !connection.judged)
    }

    fn not_judged(&self) -> Vec<String> {
        self.not_judged.clone()
    }

    fn write(&self, page: &mut Page) {
        let mut groups: Vec<(&Judged, usize)> = Vec::new();
        for connection in &self.connections {
            match groups.iter_mut().find(|(first, _)| first.is_like(connection)) {
                Some((_, alike)) => *alike += 1,
                None => groups.push((connection, 0)),
            }
        }
        for (connection, alike) in groups {
            connection.write(alike, page);
        }
        page.notes(&self.notes);
        if !self.remedies.is_empty() {
            page.heading("This would allow it, for all pods with the same labels:");
        }
        for policy in &self.remedies {
            page.command(0, "---");
            // A policy is only text, numbers and lists, which cannot fail to be written.
            serde_saphyr::to_string(policy)
                .unwrap_or_default()
                .lines()
                .for_each(|line| page.command(0, line));
        }
    }
}
