//! A finding's evidence, log and next steps as text, for `why` and `trace`.

use podpath_objects::text::count;

use crate::diagnosis::{Finding, Log};
use crate::page::{Page, Style};

/// A finding of forty pods may have a command for each.
const COMMANDS_SHOWN: usize = 3;

pub(crate) fn write_body(finding: &Finding, page: &mut Page) {
    for line in &finding.evidence {
        page.say(2, Style::Plain, line);
    }
    if let Some(log) = &finding.log {
        write_log(log, page);
    }
    for change in &finding.changes {
        page.say(2, Style::Plain, &format!("{}:", change.summary));
        change.fields.iter().for_each(|field| page.say(4, Style::Plain, field));
    }
    let mut texts = Vec::new();
    for action in &finding.next {
        if !texts.contains(&&action.text) {
            texts.push(&action.text);
        }
    }
    for text in texts {
        page.say(2, Style::Yellow, &format!("→ {text}"));
        let actions = finding.next.iter().filter(|action| action.text == *text);
        let commands: Vec<_> = actions.filter_map(|action| action.arguments()).collect();
        for arguments in commands.iter().take(COMMANDS_SHOWN) {
            page.kubectl(4, arguments);
        }
        if commands.len() > COMMANDS_SHOWN {
            let more = count(commands.len() - COMMANDS_SHOWN, "more command");
            page.say(4, Style::Dim, &format!("and {more} (-o json lists them)"));
        }
    }
}

fn write_log(log: &Log, page: &mut Page) {
    let container = &log.container;
    match log.lines.as_deref() {
        None => page.say(2, Style::Dim, &format!("The log of {container} could not be read.")),
        Some([]) => page.say(2, Style::Plain, &format!("The log of {container} is empty.")),
        Some(lines) => {
            if let Some(error) = &log.error {
                page.say(2, Style::Plain, &format!("The last error in the log of {container}:"));
                page.row(&[(Style::Dim, "    | "), (Style::Bold, error)]);
            }
            page.say(2, Style::Plain, &format!("The log of {container} ends:"));
            // The bar keeps a line from passing for one of ours.
            for line in lines {
                page.row(&[(Style::Dim, "    | "), (Style::Plain, line)]);
            }
        }
    }
}
