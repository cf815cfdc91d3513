//! `podpath-webhook check`: the webhook's verdicts on files, with no cluster.

mod defaults;
mod judge;
mod kinds;
mod output;
mod quantities;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use self::judge::{Judge, Outcome};
use crate::decide::DefaultRequests;
use crate::pod_security::Standard;
use crate::policy::{Files, Policies};
use podpath_kit::documents;

#[derive(Clone, Debug, clap::Args)]
pub struct CheckArgs {
    /// The Pod Security level to enforce, such as restricted or baseline:v1.30 [default: as the Namespaces
    /// among the files are labelled; else baseline, unless there are policies]
    #[arg(long, value_name = "LEVEL")]
    level: Option<Standard>,

    /// A folder of admission policies, their bindings and params, and exemptions
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,

    /// The namespace of objects that name none
    #[arg(long, short, value_name = "NAME", default_value = "default")]
    namespace: String,

    /// A label that every namespace has, such as podpath.dev/fill=restricted; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    namespace_label: Vec<(String, String)>,

    /// As the webhook's flag
    #[arg(long, value_name = "AMOUNTS", default_value = DefaultRequests::USUAL)]
    default_requests: DefaultRequests,

    /// Show what the mutations change
    #[arg(long)]
    diff: bool,

    /// How the results are written
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,

    /// YAML or JSON: files, folders, or - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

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

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
