//! What `why` prints.

use podpath_objects::text::{count, some_of};
use serde::Serialize;

use super::placement::Placement;
use crate::diagnosis::{Cause, Finding, Standing, Verdict};
use crate::findings;
use crate::output::Report;
use crate::page::{Page, Style};
use crate::target::{ObjectKind, Subject};

/// Of many findings, the narrower ones get a line each.
const FINDINGS_IN_FULL: usize = 20;

#[derive(Serialize)]
pub(crate) struct Why {
    /// Of the pod that was asked about, or of a named workload's pod that no node can take.
    #[serde(flatten)]
    pub(super) placement: Option<Placement>,
    pub(super) findings: Vec<Finding>,
    pub(super) objects: Vec<Verdict>,
    pub(super) notes: Vec<String>,
    /// The kind of the one object that was asked about.
    #[serde(skip)]
    pub(super) named: Option<ObjectKind>,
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

    fn write(&self, page: &mut Page) {
        match (self.named, &self.placement) {
            (Some(ObjectKind::Pod), Some(placement))
                if placement.node.is_none() || self.findings.is_empty() =>
            {
                self.write_pod(placement, page);
            }
            (Some(_), _) => self.write_one(page),
            (None, _) => self.write_many(page),
        }
        page.notes(&self.notes);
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
            self.write_finding(finding, page);
        }
    }

    fn write_one(&self, page: &mut Page) {
        for verdict in &self.objects {
            self.write_verdict(verdict, page);
        }
        for finding in &self.findings {
            self.write_finding(finding, page);
        }
        if let Some(placement) = self.placement.as_ref().filter(|placement| placement.node.is_none()) {
            page.row(&[]);
            placement.write(self.limit, page);
        }
    }

    fn write_many(&self, page: &mut Page) {
        let place =
            self.namespace.as_ref().map_or("the cluster".to_owned(), |name| format!("the namespace {name}"));
        let that_are = |state| self.objects.iter().filter(move |verdict| verdict.state == state);
        let broken = that_are(Standing::Broken).count();
        let objects = count(self.objects.len(), "object");
        if self.objects.is_empty() {
            page.say(0, Style::Plain, &format!("Found nothing to judge in {place}."));
            return;
        }
        if broken == 0 {
            page.say(0, Style::Green, &format!("Nothing is wrong with {objects} in {place}."));
        } else {
            let causes = count(self.findings.len(), "cause");
            page.say(0, Style::Red, &format!("Broken in {place}: {broken} of {objects}, by {causes}."));
        }
        let in_full = self.limit.max(FINDINGS_IN_FULL);
        for finding in self.findings.iter().take(in_full) {
            self.write_finding(finding, page);
        }
        if self.findings.len() > in_full {
            page.heading(&format!(
                "{} (--all tells of each in full)",
                count(self.findings.len() - in_full, "more cause")
            ));
        }
        for finding in self.findings.iter().skip(in_full) {
            page.say(2, Style::Plain, &format!("{}: {}", self.affected(finding, 1), finding.summary));
        }

        let under_way: Vec<_> = that_are(Standing::Starting).chain(that_are(Standing::Ending)).collect();
        let healthy: Vec<_> =
            that_are(Standing::Healthy).map(|verdict| self.name(&verdict.subject)).collect();
        if broken < self.objects.len() {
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
            Standing::Healthy => page.say(0, Style::Green, &format!("{name} is healthy: {detail}.")),
            Standing::Starting => page.say(0, Style::Yellow, &format!("{name} is starting: {detail}.")),
            Standing::Ending => page.say(0, Style::Yellow, &format!("{name} is ending: {detail}.")),
            Standing::Broken => page.say(0, Style::Red, &format!("{name} is broken.")),
        }
    }

    fn write_finding(&self, finding: &Finding, page: &mut Page) {
        page.heading(&finding.summary);
        let mut extent = self.affected(finding, self.limit);
        if finding.objects != finding.affects {
            if finding.pods > 0 {
                extent += &format!(": {}", count(finding.pods, "pod"));
            }
            if let Some(first) = finding.objects.first() {
                extent += &format!(", as seen in {}", self.name(first));
            }
        }
        if self.named.is_none() || finding.objects != finding.affects {
            page.say(2, Style::Red, &extent);
        }
        findings::write_body(finding, page);
    }

    fn affected(&self, finding: &Finding, limit: usize) -> String {
        let names: Vec<_> = finding.affects.iter().map(|subject| self.name(subject)).collect();
        some_of(&names, limit)
    }

    fn name(&self, subject: &Subject) -> String {
        if self.namespace.is_some() {
            subject.to_string()
        } else {
            format!("{}/{subject}", subject.namespace)
        }
    }
}
