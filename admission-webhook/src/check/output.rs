//! Results for people.

use std::io::Write;

use podpath_objects::text::one_line;
use serde_json::Value;

use super::Report;
use super::outcome::Outcome;
use crate::verdict::Finding;

pub(super) fn subject(outcome: &Outcome) -> String {
    let Outcome { file, kind, namespace, name, .. } = outcome;
    format!("{file}: {kind} {namespace}{}{name}", if namespace.is_empty() { "" } else { "/" })
}

pub(super) fn text(Report { results, not_judged, .. }: &Report) -> String {
    let mut lines: Vec<_> = not_judged.iter().map(|what| format!("not judged: {what}")).collect();
    for outcome in results {
        let line = |found: &Finding| {
            format!("{}: not judged by {}: {}", subject(outcome), found.rule, found.message)
        };
        lines.extend(outcome.unjudged.iter().map(line));
    }
    for outcome in results {
        let subject = subject(outcome);
        let all = [("denied by", &outcome.denials), ("warning from", &outcome.warnings)];
        for (verb, findings) in all {
            lines.extend(
                findings.iter().map(|found| format!("{subject}: {verb} {}: {}", found.rule, found.message)),
            );
        }
        for mutation in &outcome.mutations {
            let what = if mutation.kind == outcome.kind { "mutated" } else { "its pods are mutated" };
            lines.push(format!("{subject}: {what}"));
            lines.extend(mutation.diff.iter().flat_map(|diff| diff.lines()).map(str::to_owned));
        }
    }
    let denied = results.iter().filter(|outcome| outcome.is_denied()).count();
    if !results.is_empty() {
        let allowed = results.iter().filter(|outcome| outcome.allowed).count();
        let unjudged = results.len() - allowed - denied;
        let doubt =
            if unjudged > 0 { format!("; {unjudged} not judged by every policy") } else { String::new() };
        lines.push(format!("{allowed} allowed, {denied} denied{doubt}"));
    }
    lines.iter().map(|line| one_line(line) + "\n").collect()
}

pub(super) fn complain(severity: &str, message: &str) {
    _ = writeln!(std::io::stderr(), "{severity}: {}", one_line(message));
}

/// A unified diff of the two objects as YAML.
pub(super) fn diff(before: &Value, after: &Value) -> String {
    let [before, after] = [before, after]
        .map(|object| serde_saphyr::to_string(object).unwrap_or_else(|_| format!("{object:#}\n")));
    let mut options = diffy::DiffOptions::new();
    options
        .set_original_filename("before")
        .set_modified_filename("after")
        .create_patch(&before, &after)
        .to_string()
}
