//! `podpath-webhook check`: the webhook's verdicts on files, with no cluster.

mod defaults;
mod flags;
mod judge;
mod kinds;
mod outcome;
mod output;
mod quantities;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use self::flags::CheckArgs;
use self::flags::Format;
use self::judge::Judge;
use self::outcome::Outcome;
use crate::policy::{Files, Policies};
use podpath_kit::documents;

#[derive(Default, Serialize)]
struct Report {
    allowed: bool,
    results: Vec<Outcome>,
    /// Bad input. The other files are judged all the same.
    errors: Vec<String>,
}

impl Report {
    fn keep<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.errors.push(format!("{error:#}"))).ok()
    }
}

impl CheckArgs {
    pub fn run(&self) -> ExitCode {
        let mut report = Report::default();
        if let Some(policies) = report.keep(self.load_policies()) {
            self.judge(&policies, &mut report);
        }
        report.allowed = report.errors.is_empty() && report.results.iter().all(|result| result.allowed);
        let text = match self.output {
            Format::Text => output::text(&report.results),
            Format::Json => format!("{:#}\n", serde_json::json!(report)),
        };
        // A reader that has left, such as `head`, changes no verdict.
        _ = std::io::stdout().write_all(text.as_bytes());
        for error in &report.errors {
            output::complain("error", error);
        }
        ExitCode::from(if report.errors.is_empty() { u8::from(!report.allowed) } else { 2 })
    }

    fn load_policies(&self) -> Result<Policies> {
        let Some(folder) = &self.policies else { return Ok(Policies::default()) };
        let files = Files::read(folder)?;
        ensure!(!files.0.is_empty(), "{}: there is no .yaml, .yml or .json file", folder.display());
        let policies = files.load()?;
        for name in &policies.unbound {
            output::complain("warning", &format!("the policy {name:?} has no binding, and so no effect"));
        }
        Ok(policies)
    }

    fn judge(&self, policies: &Policies, report: &mut Report) {
        let mut objects = Vec::new();
        for path in &self.files {
            for file in report.keep(documents::files(path)).into_iter().flatten() {
                let name =
                    if file == Path::new("-") { "<stdin>".to_owned() } else { file.display().to_string() };
                let found = report.keep(documents::manifests(&file).context(name.clone()));
                objects.extend(found.into_iter().flatten().map(|object| (name.clone(), object)));
            }
        }
        // Most likely the command before the pipe failed, which must not pass for success.
        if objects.is_empty() && report.errors.is_empty() {
            report.errors.push("the input holds no object".to_owned());
        }
        let judge = Judge::new(self, policies, objects.iter().map(|(_, object)| object));
        for (file, object) in objects {
            let outcome = report.keep(judge.object(file, object));
            report.results.extend(outcome);
        }
    }
}
