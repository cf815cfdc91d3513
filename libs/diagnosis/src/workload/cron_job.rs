//! A CronJob: its Jobs, and whether it keeps its schedule.

use chrono::DateTime;
use croner::parser::CronParser;
use jiff::{SignedDuration, Timestamp};

use super::refusal;
use super::survey::Survey;
use crate::words::roughly;
use crate::{Cause, Finding, Health, Snapshot, Workload};

/// No time zone is further from UTC.
const ZONES: SignedDuration = SignedDuration::from_hours(14);

/// The controller's warnings for a start that it has not made.
const MISSES: [&str; 3] = ["MissSchedule", "UnknownTimeZone", "UnparseableSchedule"];

/// A CronJob is as its latest Job that has ended, and as those that still run.
pub(super) fn health(cron_job: &Workload, snapshot: &Snapshot) -> Health {
    if cron_job.spec.suspend {
        return Health::Healthy("suspended".to_owned());
    }
    let mut jobs = snapshot.workloads_of(cron_job);
    jobs.sort_by_key(|job| job.metadata.creation_timestamp);
    let (ended, running): (Vec<&Workload>, Vec<_>) =
        jobs.iter().partition(|job| job.has_succeeded() || job.holding("Failed").is_some());
    let mut survey = Survey::default();
    for job in &running {
        survey.add(Some(super::health(job, snapshot)));
    }
    if cron_job.spec.concurrency_policy == "Forbid" {
        for finding in &mut survey.findings {
            finding
                .add_evidence("With the concurrencyPolicy Forbid, no later Job starts until this one ends.");
        }
    }
    survey.add(ended.last().map(|job| super::health(job, snapshot)));
    if let Some(message) = refusal::last_refusal(cron_job, snapshot) {
        survey.add(Some(refusal::explain(cron_job, message, 0, snapshot)));
    }
    if !survey.findings.is_empty() {
        return Health::Broken(survey.findings);
    }
    match (survey.waiting, running.last(), ended.last()) {
        (Some(waiting), ..) => Health::Waiting(waiting),
        (None, Some(job), _) => Health::Healthy(format!("{} is running", job.subject())),
        (None, None, Some(job)) => Health::Healthy(format!("{} completed", job.subject())),
        (None, None, None) => Health::Healthy("it has no Job at the moment".to_owned()),
    }
}

/// A time by which the schedule has surely come due once since `after`. None if the schedule cannot be read.
///
/// The controller's own time zone is not known, so a schedule that depends on the zone gets the widest allowance.
fn due(cron_job: &Workload, after: Timestamp) -> Option<Timestamp> {
    let schedule = cron_job.spec.schedule.trim();
    if let Some(period) = schedule.strip_prefix("@every ") {
        return after.checked_add(period.parse::<SignedDuration>().ok()?).ok();
    }
    let is_hourly = schedule == "@hourly" || schedule.split_whitespace().skip(1).eq(["*"; 4]);
    let allowance =
        if is_hourly || cron_job.spec.time_zone.ends_with("UTC") { SignedDuration::ZERO } else { ZONES };
    let cron = CronParser::builder().sloppy_ranges(true).build().parse(schedule).ok()?;
    let start = DateTime::from_timestamp(after.checked_add(allowance).ok()?.as_second(), 0)?;
    let next = cron.find_next_occurrence(&start, false).ok()?;
    Timestamp::from_second(next.timestamp()).ok()?.checked_add(allowance).ok()
}

/// Whether the schedule has come due `times` times since `after`, and the last of them is overdue.
fn has_come_due(cron_job: &Workload, after: Option<Timestamp>, times: usize, snapshot: &Snapshot) -> bool {
    snapshot.is_overdue(std::iter::successors(after, |time| due(cron_job, *time)).nth(times))
}

fn finding(cause: Cause, cron_job: &Workload, what: &str) -> Finding {
    let summary = format!("The CronJob {} {what}", cron_job.metadata.full_name());
    Finding::new(cause, cron_job.subject(), summary)
}

pub(super) fn schedule(cron_job: &Workload, snapshot: &Snapshot) -> Option<Finding> {
    if cron_job.spec.suspend {
        return None;
    }
    let jobs = snapshot.workloads_of(cron_job);
    let running = jobs.iter().find(|job| !job.has_succeeded() && job.holding("Failed").is_none());
    let last_word = cron_job.status.last_schedule_time.max(cron_job.edited());
    let next = last_word.and_then(|after| due(cron_job, after));
    let events = snapshot.related.events(&cron_job.metadata.namespace, cron_job.metadata.uid);
    let is_told = |reasons: &[&str]| {
        events.last().is_some_and(|event| reasons.contains(&&*event.reason) && event.time >= last_word)
    };
    match running.filter(|_| cron_job.spec.concurrency_policy == "Forbid") {
        Some(job) if snapshot.is_past_reaction(next) || is_told(&["JobAlreadyActive"]) => {
            Some(blocked(cron_job, job, &jobs, snapshot))
        }
        None if snapshot.is_overdue(next) || is_told(&MISSES) => missed(cron_job, &jobs, snapshot),
        _ => never_succeeds(cron_job, &jobs, snapshot),
    }
}

fn last_start(cron_job: &Workload, snapshot: &Snapshot) -> String {
    let last = match cron_job.status.last_schedule_time {
        None => "it has never started one".to_owned(),
        time => format!("it last started one {} ago", roughly(snapshot.since(time))),
    };
    format!("Its schedule is {:?}, and {last}.", cron_job.spec.schedule)
}

fn missed(cron_job: &Workload, jobs: &[&Workload], snapshot: &Snapshot) -> Option<Finding> {
    // A start that was skipped for a Job that has ended since is not made up after its deadline.
    let last_end = jobs.iter().filter_map(|job| job.status.completion_time).max();
    let has_waited = last_end.is_some() && cron_job.spec.concurrency_policy == "Forbid";
    if refusal::last_refusal(cron_job, snapshot).is_some()
        || (has_waited && !has_come_due(cron_job, last_end, 1, snapshot))
    {
        return None;
    }
    let events = snapshot.related.events(&cron_job.metadata.namespace, cron_job.metadata.uid);
    let warning = events.iter().rfind(|event| event.is_warning);
    let finding = finding(Cause::MissedSchedule, cron_job, "does not start its Jobs")
        .evidence(last_start(cron_job, snapshot))
        .evidence(warning.map(|event| format!("{}: {}", event.reason, event.message)).unwrap_or_default());
    Some(match cron_job.spec.starting_deadline_seconds.filter(|seconds| *seconds < 10) {
        Some(seconds) => finding
            .evidence(format!("Its startingDeadlineSeconds of {seconds} leaves the controller no time."))
            .remedy(
                "To lift that deadline:",
                &[
                    "patch",
                    &cron_job.subject().to_string(),
                    "-p",
                    r#"{"spec":{"startingDeadlineSeconds":null}}"#,
                ],
            ),
        None => finding.inspect_cluster(
            "Check its timeZone, and that kube-controller-manager runs:",
            &["podpath", "doctor"],
        ),
    })
}

fn blocked(cron_job: &Workload, job: &Workload, jobs: &[&Workload], snapshot: &Snapshot) -> Finding {
    let ran = snapshot.since(job.metadata.creation_timestamp);
    let length = |job: &&Workload| Some(job.status.completion_time?.duration_since(job.status.start_time?));
    let longest = jobs.iter().filter_map(length).max();
    // Forbid is there for Jobs that outlast their period, so only one that is far beyond the others hangs.
    let hangs = longest.is_some_and(|longest| ran / 3 > longest)
        && has_come_due(cron_job, job.metadata.creation_timestamp, 2, snapshot);
    finding(Cause::ScheduleBlocked, cron_job, &format!("skips its starts while {} runs", job.subject()))
        .evidence(format!("That Job has run for {}, and the concurrencyPolicy is Forbid.", roughly(ran)))
        .evidence(
            longest.map(|it| format!("Its earlier Jobs took at most {}.", roughly(it))).unwrap_or_default(),
        )
        .evidence(last_start(cron_job, snapshot))
        .inspect(
            "Find what it waits for. An activeDeadlineSeconds would end such a Job.",
            &["logs", &job.subject().to_string()],
        )
        .suspected_unless(hangs)
}

/// Jobs are started, none succeeds, and none is left that tells of a failure.
fn never_succeeds(cron_job: &Workload, jobs: &[&Workload], snapshot: &Snapshot) -> Option<Finding> {
    let last_success = cron_job.status.last_successful_time;
    let has_ended = jobs.iter().any(|job| {
        job.holding("Failed").is_some() || (job.has_succeeded() && job.status.completion_time > last_success)
    });
    if has_ended || !has_come_due(cron_job, last_success.max(cron_job.edited()), 3, snapshot) {
        return None;
    }
    let is_replaced = cron_job.spec.concurrency_policy == "Replace";
    let history = match last_success {
        None => "None has ever succeeded.".to_owned(),
        time => format!("The last one succeeded {} ago.", roughly(snapshot.since(time))),
    };
    let finding = finding(Cause::NeverSucceeds, cron_job, "starts Jobs, and none succeeds")
        .evidence(history)
        .evidence(if is_replaced {
            "With the concurrencyPolicy Replace, each is deleted when the next is due."
        } else {
            ""
        })
        .inspect("Find whether they hang, fail, or need longer than their period:", &["get", "jobs"]);
    Some(finding.suspected_unless(is_replaced || jobs.is_empty()))
}
