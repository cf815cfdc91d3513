//! Why a node's devices do not serve a pod.

use std::collections::BTreeSet;
use std::fmt;

use super::Demand;
use super::demand::Wanted;
use super::pose::count_of;
use super::problem::{MOST_DEVICES, Steps};
use super::solver::solve;
use super::survey::{Survey, Tally};
use crate::model::{ExactRequest, Key, Node, Pod, Relation};
use crate::state::{NodeId, State};

/// The most holders that a pod's message names.
const MOST_NAMED: usize = 3;
/// For finding the request that the earlier ones leave too little for.
const STEPS_TO_BLAME: usize = 100_000;

/// The request that a node cannot meet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Shortfall {
    /// Which request it is and what it needs, the same on every node.
    pub request: String,
    /// How many devices in reach of the node match it.
    pub matching: usize,
    /// How many of those it could have.
    pub free: usize,
    /// A selector fails on the devices, and takes none.
    pub is_error: bool,
    /// What stands in the way, other than holders.
    pub note: Option<String>,
    /// The namespace and name of each pod that holds one of the rest, or of a claim that no pod uses.
    pub holders: Vec<Key>,
}

/// Prints the counts and the note.
impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} matching, {} free", self.matching, self.free)?;
        self.note.iter().try_for_each(|note| write!(f, ", and {note}"))
    }
}

impl Shortfall {
    /// For the status of a pod, which must not tell it the names of other namespaces' pods.
    fn message(&self, pod: &Pod, node: &Node) -> String {
        let own = self.holders.iter().filter(|(namespace, _)| *namespace == pod.metadata.namespace);
        let elsewhere = self.holders.len() - own.clone().count();
        let mut holders: Vec<_> = own.clone().take(MOST_NAMED).map(|(_, name)| name.to_string()).collect();
        if own.clone().count() > MOST_NAMED {
            holders.push(format!("{} more", own.count() - MOST_NAMED));
        }
        if elsewhere > 0 {
            holders.push(format!("{elsewhere} in other namespaces"));
        }
        let held =
            if holders.is_empty() { String::new() } else { format!("; held by {}", holders.join(", ")) };
        format!("The {}; the closest node, {}, has {self}{held}.", self.request, node.metadata.name)
    }
}

impl State {
    /// For each of `nodes`, the request of `pod` that its devices cannot meet, if there is one.
    pub fn device_shortfalls(&self, pod: &Pod, nodes: &[NodeId]) -> Vec<Option<Shortfall>> {
        let demand = Demand::of(pod, self).ok().flatten();
        nodes.iter().map(|node| demand.as_ref()?.shortfall(&self.host(*node).node, self)).collect()
    }

    /// The one among `nodes` that has the most devices for `pod`.
    pub(crate) fn closest_node(&self, pod: &Pod, nodes: &[NodeId]) -> Option<NodeId> {
        let demand = Demand::of(pod, self).ok()??;
        nodes.iter().copied().max_by_key(|node| {
            let node = &self.host(*node).node;
            let supply = demand.supply(node, self);
            (supply.free, supply.matching, supply.has_flaw, std::cmp::Reverse(&node.metadata.name))
        })
    }

    /// With whether the pod's selector is at fault.
    pub(crate) fn shortfall_message(&self, pod: &Pod, node: NodeId) -> Option<(String, bool)> {
        let shortfall = self.device_shortfalls(pod, &[node]).pop()??;
        Some((shortfall.message(pod, &self.host(node).node), shortfall.is_error))
    }
}

impl Demand {
    /// The first request that cannot be met alone or, if each can, beside those before it.
    fn shortfall(&self, node: &Node, state: &State) -> Option<Shortfall> {
        let wanted = self.wanted_on(node)?;
        let survey = Survey::of(node, state);
        let (apart, together): (Vec<_>, Vec<_>) = wanted.iter().partition(|wanted| wanted.is_admin());
        apart.chunks(1).chain([&together[..]]).find_map(|claims| survey.shortfall(claims))
    }
}

impl Survey<'_> {
    fn shortfall(&self, claims: &[&Wanted]) -> Option<Shortfall> {
        let mut problem = self.problem(claims);
        let mut requests = std::mem::take(&mut problem.requests);
        let places: Vec<_> =
            claims.iter().flat_map(|it| (0..it.asks.len()).map(move |index| (*it, index))).collect();
        let is_short = |request: &super::problem::Request| {
            request.options.iter().all(|it| it.candidates.len() < it.count)
        };
        if let Some(position) = requests.iter().position(is_short) {
            return Some(self.describe(places[position], false));
        }
        let steps = Steps(STEPS_TO_BLAME.into());
        let blamed = requests.drain(..).position(|request| {
            problem.requests.push(request);
            solve(&problem, &steps).is_none()
        });
        self.state.spend(STEPS_TO_BLAME - steps.0.get());
        blamed.map(|position| self.describe(places[position], position > 0))
    }

    /// Of a request with several options, the last is told of, as the least that it would take.
    fn describe(&self, (wanted, index): (&Wanted, usize), has_rivals: bool) -> Shortfall {
        let request = &wanted.spec.requests[index];
        let last = request.options.len() - 1;
        let option = &request.options[last];
        let tally = self.tally(option, &wanted.asks[index][last]);
        let mut constraints = Vec::new();
        for constraint in wanted.spec.constraints.iter().filter(|it| it.requests.include(request, option)) {
            let relation = if constraint.relation == Relation::Same { "the same" } else { "a different" };
            let is_list =
                self.devices.iter().any(|it| it.device.traits.lists.contains(&constraint.attribute));
            let aside = if is_list { " (a list, which cannot be compared)" } else { "" };
            constraints.push(format!("{relation} {}{aside}", constraint.attribute));
        }
        let whose =
            wanted.alias.as_ref().map_or("the extended resources".into(), |it| format!("claim \"{it}\""));
        let amount = match option.count {
            None => "all matching devices".to_owned(),
            Some(1) => "1 device".to_owned(),
            Some(count) => format!("{count} devices"),
        };
        Shortfall {
            request: format!(
                "request \"{}\" of {whose} needs {amount} of class {}",
                option.name, option.class
            ),
            matching: tally.matching,
            free: tally.free.len(),
            is_error: tally.has_failed && tally.matching == 0,
            note: note(option, &tally, &constraints, has_rivals),
            holders: self.holders(&tally),
        }
    }

    fn holders(&self, tally: &Tally) -> Vec<Key> {
        let mut holders = BTreeSet::new();
        let is_in_the_way = |held| tally.taken.iter().any(|taken| self.devices[*taken].competes_with(held));
        for held in self.devices.iter().filter(|device| device.is_held && is_in_the_way(device)) {
            for hold in held.pool.holds(held.device) {
                let (namespace, claim) = &hold.claim;
                let consumers =
                    self.state.devices.claim(&hold.claim).into_iter().flat_map(|it| it.consumers());
                let mut names: Vec<_> = consumers.map(|consumer| consumer.name.clone()).collect();
                if names.is_empty() {
                    names.push(format!("resourceclaim/{claim}").as_str().into());
                }
                holders.extend(names.into_iter().map(|name| (namespace.clone(), name)));
            }
        }
        holders.into_iter().collect()
    }
}

fn note(option: &ExactRequest, tally: &Tally, constraints: &[String], has_rivals: bool) -> Option<String> {
    let count = count_of(option, tally);
    if tally.flaw.is_some() {
        return tally.flaw.clone();
    }
    if count > MOST_DEVICES {
        return Some(format!("a claim can have at most {MOST_DEVICES}"));
    }
    if tally.free.len() < count {
        return (tally.tainted > 0)
            .then(|| format!("{} with a taint that it does not tolerate", tally.tainted));
    }
    let mut causes = Vec::new();
    if !constraints.is_empty() {
        causes.push(format!("too few have {}", constraints.join(" and ")));
    }
    if has_rivals {
        causes.push("the pod's earlier requests leave too few".to_owned());
    }
    if tally.free.iter().any(|candidate| !candidate.once.is_empty()) {
        causes.push("their shared counters do not last".to_owned());
    }
    (!causes.is_empty()).then(|| causes.join(", or "))
}
