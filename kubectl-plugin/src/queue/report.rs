//! The queue as text.

use jiff::SignedDuration;
use podpath_diagnosis::roughly;
use podpath_objects::text::{count, some_of};

use super::Queue;
use super::jobs::{Job, Standing};
use crate::output::Report;
use crate::page::{Page, Style};

const MOST_JOBS: usize = 30;
const MOST_NODES: usize = 6;

impl Report for Queue {
    /// Waiting is no fault.
    fn is_well(&self) -> bool {
        true
    }

    fn write(&self, page: &mut Page) {
        let limit = |most| if self.shows_all { usize::MAX } else { most };
        let pods = self.jobs.iter().map(|job| job.pods).sum();
        page.say(
            0,
            Style::Bold,
            &format!("Waiting: {}, with {}.", count(self.jobs.len(), "job"), count(pods, "pod")),
        );
        let shown = &self.jobs[..self.jobs.len().min(limit(MOST_JOBS))];
        table(["JOB", "PODS", "NEEDS", "PRIORITY", "WAITED", "STATE"], shown.iter().map(row), page);
        if shown.len() < self.jobs.len() {
            page.say(
                2,
                Style::Dim,
                &format!("and {} (--all lists them)", count(self.jobs.len() - shown.len(), "more job")),
            );
        }

        let mut holders = shown.iter().filter(|job| !job.nodes.is_empty()).peekable();
        holders.peek().inspect(|_| page.heading("Room that is held"));
        for job in holders {
            let nodes = some_of(&Vec::from_iter(&job.nodes), limit(MOST_NODES));
            page.say(2, Style::Plain, &format!("{}/{}: {nodes}", job.namespace, job.name));
        }
        let mut blocked = shown.iter().filter(|job| job.state == Standing::Blocked).peekable();
        blocked.peek().inspect(|_| page.heading("What blocks them"));
        for job in blocked {
            page.say(2, Style::Yellow, &format!("{}/{}: {}", job.namespace, job.name, job.message));
        }

        let amount = |amount: &Option<String>| amount.clone().unwrap_or_else(|| "-".to_owned());
        let shares = self.teams.iter().map(|it| {
            [it.namespace.clone(), it.resource.clone(), amount(&it.used), amount(&it.min), amount(&it.max)]
        });
        table(["TEAM", "RESOURCE", "USED", "MIN", "MAX"], shares, page);
        let devices = self.devices.iter().map(|(name, it)| {
            [
                name.to_string(),
                format!("{} of {}", it.free, it.total),
                format!("{} of {}", it.whole_nodes, it.nodes),
            ]
        });
        table(["DEVICES", "FREE", "WHOLE NODES FREE"], devices, page);
        page.notes(&self.notes);
    }
}

/// Nothing is written if there is no row.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>, page: &mut Page) {
    let rows = Vec::from_iter([header.map(String::from)].into_iter().chain(rows).map(Vec::from));
    if rows.len() > 1 {
        page.row(&[]);
        page.table(&rows);
    }
}

fn row(job: &Job) -> [String; 6] {
    // Beside devices, CPU and memory are seldom what is waited for.
    let has_devices = job.needs.keys().any(|resource| resource.contains('/'));
    let needs = job.needs.iter().filter(|(resource, _)| resource.contains('/') == has_devices);
    let state = match job.state {
        Standing::Preempting => "preempting",
        Standing::Held => "room is held",
        Standing::Waiting => "waits its turn",
        Standing::AtMax => "team at its max",
        Standing::Blocked => "blocked",
        Standing::Gated => "gated",
    };
    [
        format!("{}. {}/{}", job.position, job.namespace, job.name),
        job.pods.to_string(),
        Vec::from_iter(needs.map(|(resource, amount)| format!("{amount} {resource}"))).join(", "),
        job.priority.to_string(),
        roughly(SignedDuration::from_secs(job.waited_seconds)),
        state.to_owned(),
    ]
}
