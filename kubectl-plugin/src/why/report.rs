//! What `why` prints.

use std::collections::HashSet;

use podpath_objects::names::EXPECTED_ANNOTATION;
use podpath_objects::text::{count, some_of};
use serde::Serialize;

use super::placement::Placement;
use crate::diagnosis::{Cause, Finding, Standing, Verdict};
use crate::findings;
use crate::output::Report;
use crate::page::{Page, Style};
use crate::target::{AnyKind, ObjectKind, Subject};

/// Of many findings, the less harmful ones get a line each.
const FINDINGS_IN_FULL: usize = 20;
const SUSPICIONS_IN_FULL: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Why {
    /// What was asked about, and could not be judged.
    pub(super) not_judged: Vec<String>,
    /// Of the pod that was asked about, or of a named workload's pod that no node can take.
    #[serde(flatten)]
    pub(super) placement: Option<Placement>,
    pub(super) findings: Vec<Finding>,
    pub(super) suspicions: Vec<Finding>,
    pub(super) nearby: Vec<Finding>,
    pub(super) objects: Vec<Verdict>,
    pub(super) not_looked_at: Vec<String>,
    pub(super) notes: Vec<String>,
    /// The kind of the one object that was asked about.
    #[serde(skip)]
    pub(super) named: Option<AnyKind>,
    /// None for all.
    #[serde(skip)]
    pub(super) namespace: Option<String>,
    /// How many of a long list the text shows.
    #[serde(skip)]
    pub(super) limit: usize,
}

impl Report for Why {
    fn is_well(&self) -> bool {
        self.findings.is_empty() && !self.placement.as_ref().is_some_and(Placement::fits_nowhere)
    }

    fn not_judged(&self) -> Vec<String> {
        self.not_judged.clone()
    }

    fn write(&self, page: &mut Page) {
        match (self.named, &self.placement) {
            (Some(kind), Some(placement))
                if kind == ObjectKind::Pod && (placement.node.is_none() || self.findings.is_empty()) =>
            {
                self.write_pod(placement, page);
            }
            (Some(_), _) => self.write_one(page),
            (None, _) => self.write_many(page),
        }
        self.write_all(&self.suspicions, "Suspected: ", "more suspicion", page);
        if let Some(first) = self.suspicions.first() {
            let example = format!("{EXPECTED_ANNOTATION}={}", first.cause.name());
            page.row(&[]);
            page.say(
                0,
                Style::Dim,
                &format!("An annotation such as {example} silences what is meant to be so."),
            );
        }
        self.write_all(&self.nearby, "Nearby: ", "more cause", page);
        if self.named.is_none() {
            self.write_the_rest(page);
        }
        page.notes(&self.notes);
        if self.is_well() {
            page.say(0, Style::Dim, &format!("Not looked at: {}.", self.not_looked_at.join("; ")));
        }
    }
}

impl Why {
    /// A pod that has no node, or no fault.
    fn write_pod(&self, placement: &Placement, page: &mut Page) {
        placement.write(self.limit, page);
        for verdict in &self.objects {
            if placement.node.is_some() && verdict.state != Standing::Healthy {
                page.row(&[]);
                self.write_verdict(verdict, page);
            }
        }
        let is_told =
            |finding: &Finding| finding.cause == Cause::NoScheduler || finding.cause == Cause::Unschedulable;
        for finding in self.findings.iter().filter(|finding| !is_told(finding)) {
            self.write_finding(finding, "", page);
        }
    }

    fn write_one(&self, page: &mut Page) {
        for verdict in &self.objects {
            self.write_verdict(verdict, page);
        }
        for finding in &self.findings {
            self.write_finding(finding, "", page);
        }
        if let Some(placement) = self.placement.as_ref().filter(|placement| placement.node.is_none()) {
            page.row(&[]);
            placement.write(self.limit, page);
        }
    }

    fn that_are(&self, state: Standing) -> impl Iterator<Item = &Verdict> {
        self.objects.iter().filter(move |verdict| verdict.state == state)
    }

    fn write_many(&self, page: &mut Page) {
        let place =
            self.namespace.as_ref().map_or("the cluster".to_owned(), |name| format!("the namespace {name}"));
        let broken = self.that_are(Standing::Broken).count();
        let objects = count(self.objects.len(), "object");
        let (style, headline) = if broken > 0 {
            (
                Style::Red,
                format!(
                    "Broken in {place}: {broken} of {objects}, by {}.",
                    count(self.findings.len(), "cause")
                ),
            )
        } else if self.objects.is_empty() {
            (Style::Plain, format!("Found nothing to judge in {place}."))
        } else if !self.not_judged.is_empty() {
            (Style::Yellow, format!("Found no fault in the {objects} that could be judged in {place}."))
        } else if !self.suspicions.is_empty() {
            (
                Style::Yellow,
                format!(
                    "No fault is certain among {objects} in {place}, with {}.",
                    count(self.suspicions.len(), "suspicion")
                ),
            )
        } else {
            (Style::Green, format!("Nothing is wrong with {objects} in {place}."))
        };
        page.say(0, style, &headline);
        self.write_all(&self.findings, "", "more cause", page);
    }

    /// The first ones in full, each after `label`, and a line for each of the rest.
    fn write_all(&self, findings: &[Finding], label: &str, noun: &str, page: &mut Page) {
        let in_full = self.limit.max(if label.is_empty() { FINDINGS_IN_FULL } else { SUSPICIONS_IN_FULL });
        for finding in findings.iter().take(in_full) {
            self.write_finding(finding, label, page);
        }
        if findings.len() > in_full {
            page.heading(&format!("{} (--all tells of each in full)", count(findings.len() - in_full, noun)));
        }
        for finding in findings.iter().skip(in_full) {
            page.say(2, Style::Plain, &format!("{}: {}", self.affected(finding, 1), finding.summary));
        }
    }

    /// The objects that are not broken.
    fn write_the_rest(&self, page: &mut Page) {
        let under_way: Vec<_> =
            self.that_are(Standing::Starting).chain(self.that_are(Standing::Ending)).collect();
        let suspected: HashSet<_> = self.suspicions.iter().flat_map(|finding| &finding.affects).collect();
        let healthy: Vec<_> = self
            .that_are(Standing::Healthy)
            .filter(|it| !suspected.contains(&it.subject))
            .map(|verdict| self.name(&verdict.subject))
            .collect();
        if !under_way.is_empty() || !healthy.is_empty() {
            page.row(&[]);
        }
        for verdict in under_way.iter().take(self.limit) {
            self.write_verdict(verdict, page);
        }
        if under_way.len() > self.limit {
            page.say(0, Style::Dim, &format!("and {} more (--all lists them)", under_way.len() - self.limit));
        }
        if !healthy.is_empty() {
            page.say(0, Style::Green, &format!("Healthy: {}.", some_of(&healthy, self.limit)));
        }
    }

    fn write_verdict(&self, Verdict { subject, state, detail }: &Verdict, page: &mut Page) {
        let name = self.name(subject);
        match state {
            Standing::Healthy if !self.suspicions.is_empty() => {
                page.say(0, Style::Yellow, &format!("{name} has no certain fault: {detail}."))
            }
            Standing::Healthy => page.say(0, Style::Green, &format!("{name} is healthy: {detail}.")),
            Standing::Starting => page.say(0, Style::Yellow, &format!("{name} is starting: {detail}.")),
            Standing::Ending => page.say(0, Style::Yellow, &format!("{name} is ending: {detail}.")),
            Standing::Broken => page.say(0, Style::Red, &format!("{name} is broken.")),
        }
    }

    fn write_finding(&self, finding: &Finding, label: &str, page: &mut Page) {
        page.heading(&format!("{label}{}", finding.summary));
        let mut extent = self.affected(finding, self.limit);
        if finding.objects != finding.affects {
            if finding.pods > 0 {
                extent += &format!(": {}", count(finding.pods, "pod"));
            }
            if let Some(first) = finding.objects.first() {
                extent += &format!(", as seen in {}", self.name(first));
            }
        }
        if self.named.is_none() || !label.is_empty() || finding.objects != finding.affects {
            page.say(2, Style::Red, &extent);
        }
        findings::write_body(finding, page);
    }

    fn affected(&self, finding: &Finding, limit: usize) -> String {
        let names: Vec<_> = finding.affects.iter().map(|subject| self.name(subject)).collect();
        some_of(&names, limit)
    }

    fn name(&self, subject: &Subject) -> String {
        if self.namespace.as_ref() == Some(&subject.namespace) || subject.namespace.is_empty() {
            subject.to_string()
        } else {
            format!("{}/{subject}", subject.namespace)
        }
    }
}
