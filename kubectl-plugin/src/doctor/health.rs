//! One stage's verdict.

use serde::Serialize;

use super::facts::Known;
use crate::page::{Page, Style};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Owner {
    Podpath,
    Stock,
    Unknown,
}

#[derive(Debug, Serialize)]
pub(super) struct StageHealth {
    pub stage: &'static str,
    pub owner: Owner,
    pub detail: String,
    pub faults: Vec<Fault>,
    /// What could not be looked at. A stage with any is not called healthy.
    pub unchecked: Vec<String>,
    /// Worth knowing, and no fault.
    pub notes: Vec<String>,
    #[serde(rename = "standingBy")]
    pub is_standing_by: bool,
}

#[derive(Debug, Serialize)]
pub(super) struct Fault {
    pub fault: String,
    pub mend: String,
    /// Each is whole, and quoted for a shell.
    pub commands: Vec<String>,
}

impl StageHealth {
    pub(super) fn new(stage: &'static str, owner: Owner, detail: String) -> Self {
        Self {
            stage,
            owner,
            detail,
            faults: Vec::new(),
            unchecked: Vec::new(),
            notes: Vec::new(),
            is_standing_by: false,
        }
    }

    pub(super) fn is_ours(&self) -> bool {
        self.owner == Owner::Podpath
    }

    pub(super) fn fault(&mut self, fault: impl Into<String>, mend: &str, commands: Vec<String>) {
        self.faults.push(Fault { fault: fault.into(), mend: mend.to_owned(), commands });
    }

    /// The fact, or else a record that `what` was not checked.
    pub(super) fn check<'a, T>(&mut self, what: &str, fact: &'a Known<T>) -> Option<&'a T> {
        if let Err(reason) = fact
            && *reason != self.detail
        {
            self.unchecked.push(format!("{what}: {reason}"));
        }
        fact.as_ref().ok()
    }

    /// Its own lines say what was left out, and why.
    pub(super) fn not_judged(&self) -> Option<String> {
        match self.owner {
            Owner::Unknown => Some(format!("{}, whose owner is not known", self.stage)),
            _ if self.unchecked.is_empty() => None,
            _ => Some(format!("{}, in part", self.stage)),
        }
    }

    pub(super) fn state(&self) -> (Style, &'static str) {
        match self.owner {
            Owner::Podpath if !self.faults.is_empty() => (Style::Red, "podpath's, at fault"),
            _ if !self.faults.is_empty() => (Style::Red, "at fault"),
            Owner::Podpath if !self.unchecked.is_empty() => (Style::Yellow, "podpath's, not fully checked"),
            Owner::Podpath if self.is_standing_by => (Style::Green, "podpath's, standing by"),
            Owner::Podpath => (Style::Green, "podpath's, healthy"),
            Owner::Stock => (Style::Plain, "not podpath's"),
            Owner::Unknown => (Style::Yellow, "unknown"),
        }
    }

    pub(super) fn write(&self, page: &mut Page, name_width: usize) {
        let (style, state) = self.state();
        // The detail says how the stage shows itself, which after "at fault:" would read as the fault.
        let detail = match &self.detail {
            detail if detail.is_empty() => String::new(),
            detail if self.faults.is_empty() => format!(": {detail}"),
            detail => format!(" ({detail})"),
        };
        page.say(0, style, &format!("{:<name_width$} {state}{detail}", self.stage));
        for Fault { fault, mend, commands } in &self.faults {
            page.say(4, Style::Plain, fault);
            page.say(4, Style::Cyan, &format!("Mend: {mend}"));
            for command in commands {
                page.command(6, command);
            }
        }
        for unchecked in &self.unchecked {
            page.say(4, Style::Yellow, &format!("Not checked: {unchecked}"));
        }
        for note in &self.notes {
            page.say(4, Style::Dim, note);
        }
    }
}
