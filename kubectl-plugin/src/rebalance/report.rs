//! A plan, as JSON and as text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use podpath_objects::text::{count, some_of};
use podpath_what_if::rebalance::Move;
use podpath_what_if::rebalance::drift::{Drift, Rule};
use serde::Serialize;

use crate::output::Report;
use crate::page::{Page, Style};

/// A plan's lists are shown at this many times the usual length.
const LONGER: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Plan {
    pub not_judged: Vec<String>,
    /// To be cordoned before the first move.
    pub nodes: Vec<String>,
    pub moves: Vec<Move>,
    #[serde(flatten)]
    pub goal: Goal,
    /// The lines of a shell script. The last are those of the moves.
    pub commands: Vec<String>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub limit: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Goal {
    FreeNodes { headroom: u8, kept: Vec<Kept> },
    Mend { drifts: Vec<Drift> },
}

#[derive(Serialize)]
pub(super) struct Kept {
    pub node: String,
    pub cause: &'static str,
    pub detail: String,
}

fn write_hidden(hidden: usize, noun: &str, indent: usize, page: &mut Page) {
    if hidden > 0 {
        page.say(indent, Style::Dim, &format!("and {} (--all lists them)", count(hidden, noun)));
    }
}

impl Plan {
    fn long_limit(&self) -> usize {
        self.limit.saturating_mul(LONGER)
    }

    fn write_nodes(&self, headroom: u8, kept: usize, page: &mut Page) {
        if self.nodes.is_empty() {
            return page.say(0, Style::Bold, "No node can go.");
        }
        let (all, moves) = (count(self.nodes.len() + kept, "node"), count(self.moves.len(), "move"));
        let summary =
            format!("{} of {all} can go, by {moves}. The others keep {headroom}% free.", self.nodes.len());
        page.say(0, Style::Green, &summary);
        page.heading("Nodes to cordon");
        page.say(2, Style::Plain, &some_of(&self.nodes, self.long_limit()));
    }

    fn write_drifts(&self, drifts: &[Drift], page: &mut Page) {
        if drifts.is_empty() {
            return page.say(0, Style::Green, "No spread or preference has drifted.");
        }
        let mended = drifts.iter().filter(|drift| drift.obstacle.is_none()).count();
        let (rules, moves) = (count(drifts.len(), "rule"), count(self.moves.len(), "move"));
        page.say(0, Style::Red, &format!("Drifted: {rules}. The plan mends {mended}, by {moves}."));
        for Drift { namespace, workload, rule, obstacle } in drifts.iter().take(self.long_limit()) {
            let what = match rule {
                Rule::Spread { topology_key, max_skew, skew, skew_after } => {
                    format!(
                        "its skew by {topology_key} is {skew}, with maxSkew {max_skew}; {skew_after} after the moves"
                    )
                }
                Rule::Preference { pods } => {
                    format!("{} would be nearer to what it prefers", count(*pods, "pod"))
                }
            };
            page.say(2, Style::Plain, &format!("{workload} in {namespace}: {what}"));
            obstacle.iter().for_each(|obstacle| page.say(4, Style::Yellow, obstacle));
        }
        write_hidden(drifts.len().saturating_sub(self.long_limit()), "more rule", 2, page);
    }

    fn write_moves(&self, page: &mut Page) {
        if self.moves.is_empty() {
            return;
        }
        page.heading("Moves, in order");
        for (number, Move { namespace, pod, from, to, .. }) in (1..).zip(&self.moves).take(self.long_limit())
        {
            page.say(2, Style::Plain, &format!("{number}. {namespace}/{pod}: {from} → {to}"));
        }
        write_hidden(self.moves.len().saturating_sub(self.long_limit()), "more move", 2, page);

        let mut gaps = BTreeMap::<_, Vec<_>>::new();
        for Move { namespace, pod, gap, .. } in &self.moves {
            gap.iter().for_each(|why| gaps.entry(why).or_default().push(format!("{namespace}/{pod}")));
        }
        if !gaps.is_empty() {
            page.heading("Moves that would have a gap, since nothing else serves meanwhile");
        }
        for (why, pods) in gaps {
            page.say(2, Style::Yellow, &format!("{}: {why}", some_of(&pods, self.limit)));
        }
    }

    /// The commonest cause first. Nodes of which the same is said share a line.
    fn write_kept(&self, kept: &[Kept], page: &mut Page) {
        let mut causes = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for Kept { node, cause, detail } in kept {
            causes.entry(cause).or_default().entry(detail).or_default().push(node);
        }
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by_key(|lines| Reverse(lines.values().map(Vec::len).sum::<usize>()));
        if !causes.is_empty() {
            page.heading("What keeps the other nodes");
        }
        for lines in causes {
            for (detail, nodes) in lines.iter().take(self.limit) {
                page.say(2, Style::Plain, &format!("{}: {detail}", some_of(nodes, self.limit)));
            }
            write_hidden(lines.values().skip(self.limit).map(Vec::len).sum(), "more such node", 4, page);
        }
    }

    fn write_commands(&self, page: &mut Page) {
        if self.commands.is_empty() {
            return;
        }
        page.heading("Commands (--script prints them alone)");
        let hidden = self.moves.len().saturating_sub(self.long_limit());
        self.commands[..self.commands.len() - hidden].iter().for_each(|line| page.command(2, line));
        write_hidden(hidden, "more move", 2, page);
    }
}

impl Report for Plan {
    /// Nodes that can go are no fault.
    fn is_well(&self) -> bool {
        !matches!(&self.goal, Goal::Mend { drifts } if !drifts.is_empty())
    }

    fn not_judged(&self) -> Vec<String> {
        self.not_judged.clone()
    }

    fn write(&self, page: &mut Page) {
        match &self.goal {
            Goal::FreeNodes { headroom, kept } => {
                self.write_nodes(*headroom, kept.len(), page);
                self.write_moves(page);
                self.write_kept(kept, page);
            }
            Goal::Mend { drifts } => {
                self.write_drifts(drifts, page);
                self.write_moves(page);
            }
        }
        self.write_commands(page);
        page.notes(&self.notes);
    }
}
