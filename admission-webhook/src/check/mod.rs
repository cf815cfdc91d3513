//! `podpath-webhook check`: the webhook's verdicts on files, or on what a cluster holds.

mod cluster;
mod flags;
mod installed;
mod judge;
mod kinds;
mod outcome;
mod output;
mod policies;
mod running;
mod surroundings;
mod token;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use podpath_objects::json::group_and_version;
use podpath_objects::object::Kind;
use podpath_objects::text::printable;
use serde::Serialize;
use serde_json::Value;

use self::cluster::Cluster;
pub(crate) use self::flags::CheckArgs;
use self::flags::Format;
use self::judge::Judge;
use self::outcome::Outcome;
use crate::cluster::version::too_new;
use crate::pod_security::NEWEST_MINOR;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    allowed: bool,
    /// The rules that were left out for every object.
    not_judged: Vec<String>,
    results: Vec<Outcome>,
    /// Bad input. The other files are judged all the same.
    errors: Vec<String>,
    warnings: Vec<String>,
}

impl Report {
    fn keep<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.errors.push(format!("{error:#}"))).ok()
    }
}

impl CheckArgs {
    pub(crate) fn run(&self) -> ExitCode {
        let mut report = Report::default();
        let outcome = self.judge(&mut report);
        report.keep(outcome);
        report.allowed = report.errors.is_empty()
            && report.not_judged.is_empty()
            && report.results.iter().all(|result| result.allowed);
        let text = match self.output {
            Format::Text => output::text(&report),
            Format::Json => printable(&format!("{:#}\n", serde_json::json!(report))),
        };
        // A reader that has left, such as `head`, changes no verdict.
        _ = std::io::stdout().write_all(text.as_bytes());
        for warning in &report.warnings {
            output::complain("warning", warning);
        }
        for error in &report.errors {
            output::complain("error", error);
        }
        let is_denied = report.errors.is_empty() && report.results.iter().any(Outcome::is_denied);
        ExitCode::from(if report.allowed {
            0
        } else if is_denied {
            1
        } else {
            2
        })
    }

    fn judge(&self, report: &mut Report) -> Result<()> {
        let cluster = self.cluster.then(|| Cluster::connect(self)).transpose()?;
        let rules = policies::read(self, cluster.as_ref(), report)?;
        let policies = &rules.policies;
        let mut judge = Judge::new(self, &rules, cluster.as_ref());
        if let Some(cluster) = &cluster {
            learn_surroundings(cluster, &mut judge, report)?;
        }
        match cluster.as_ref().filter(|_| self.files.is_empty()) {
            Some(cluster) => {
                running::judge(
                    cluster,
                    policies,
                    self.namespace.as_deref().unwrap_or(""),
                    &mut judge,
                    report,
                );
            }
            None => self.judge_files(cluster.as_ref(), &mut judge, report),
        }
        for name in &judge.missing_namespaces {
            report
                .warnings
                .push(format!("the cluster has no namespace {name:?}; it is taken to have no labels"));
        }
        // A folder with nothing in force is a mistake, which must not pass for success.
        let is_idle = policies.binding_count() == 0 && policies.exemptions.is_empty();
        if self.policies.is_some() && is_idle && self.level.is_none() {
            report
                .errors
                .push("nothing is enforced by --policies: it holds no binding and no exemption".to_owned());
        } else if !judge.has_enforced && report.errors.is_empty() {
            let message =
                "nothing is enforced: no Pod Security level and no policy applies to any of these objects";
            report.warnings.push(message.to_owned());
        }
        Ok(())
    }

    fn judge_files(&self, cluster: Option<&Cluster>, judge: &mut Judge, report: &mut Report) {
        let objects = self.read_files(report);
        // Most likely the command before the pipe failed, which must not pass for success.
        if objects.is_empty() && report.errors.is_empty() {
            report.errors.push("the input holds no object".to_owned());
        }
        for (file, object) in &objects {
            report.keep(judge.learn(object).context(file.clone()));
        }
        for (file, object) in objects {
            if let Some(cluster) = cluster {
                let (group, version) = group_and_version(&object);
                report.keep(judge.learn_schemas(cluster, group, version));
            }
            let outcome = report.keep(judge.object(file, object));
            report.results.extend(outcome);
        }
    }

    fn read_files(&self, report: &mut Report) -> Vec<(String, Value)> {
        let mut objects = Vec::new();
        for path in &self.files {
            for file in report.keep(podpath_manifests::files(path)).into_iter().flatten() {
                let name =
                    if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() };
                let found = report.keep(podpath_manifests::objects_in(&file).context(name.clone()));
                objects.extend(found.into_iter().flatten().map(|object| (name.clone(), object)));
            }
        }
        objects
    }
}

fn learn_surroundings(cluster: &Cluster, judge: &mut Judge, report: &mut Report) -> Result<()> {
    if cluster.minor > NEWEST_MINOR {
        report.warnings.push(too_new(cluster.minor));
    }
    let mut learn_all = |kind: Kind| {
        let resource = cluster
            .resource(kind.group(), kind.name)
            .with_context(|| format!("the cluster does not serve {}", kind.name))?;
        cluster.each(resource, ["", ""], |object| drop(judge.learn(&object)))
    };
    learn_all(Kind::NAMESPACE)?;
    if let Err(error) = learn_all(Kind::SERVICE_ACCOUNT) {
        report.warnings.push(format!("{error:#}; every pod is taken to get its token"));
    }
    for kind in [Kind::LIMIT_RANGE, Kind::PRIORITY_CLASS, Kind::RUNTIME_CLASS, Kind::STORAGE_CLASS] {
        if let Err(error) = learn_all(kind) {
            report.warnings.push(format!("{error:#}; their defaults are left out"));
        }
    }
    Ok(())
}
