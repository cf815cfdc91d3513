//! Which of a ReplicaSet's victims may go now.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use podpath_objects::uid::Uid;

use super::view::{Endpoints, Slice};
use crate::model::Pod;

/// A Service may lack one pod in so many. The EndpointSlice controller often puts a write off for a second when two
/// changes come close together, unless a third follows. A victim's deletion is that third.
const LEEWAY: usize = 20;

/// Why some victims must stay.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hold {
    NotListedYet,
    MissingEndpoint { service: Box<str>, pod: Box<str> },
    NoSignOfLife { service: Box<str> },
}

/// The cause, and then what to do.
impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADVICE: &str = "Check that kube-controller-manager runs its endpointslice-controller";
        match self {
            Self::NotListedYet => f.write_str(
                "Services and EndpointSlices have not been listed yet. See the log of podpath-controllers",
            ),
            Self::MissingEndpoint { service, pod } => {
                write!(f, "the EndpointSlices of Service {service} lack the ready pod {pod}. {ADVICE}")
            }
            Self::NoSignOfLife { service } => {
                write!(f, "nothing would take them out of the EndpointSlices of Service {service}. {ADVICE}")
            }
        }
    }
}

/// What the slices of one Service list, if a victim is among it.
struct Listing<'a> {
    service: &'a str,
    slices: Vec<&'a Slice>,
    /// Ready pods that are to stay, and that it should list but does not.
    missing: Vec<&'a Pod>,
    /// How many victims it can do without: each missing pod keeps one, but for the [`LEEWAY`].
    spare: usize,
}

impl Listing<'_> {
    fn lists(&self, pod: &Pod) -> bool {
        self.slices.iter().any(|slice| slice.lists(pod.uid))
    }
}

/// Takes those out of `victims` that must stay for now, and says why. `family` has the pods that may take
/// their place. `is_at_work` is whether the EndpointSlice controller has just been seen to write.
pub(crate) fn keep_serving(
    victims: &mut Vec<&Pod>,
    family: &[&Pod],
    endpoints: &Endpoints,
    is_at_work: bool,
) -> Option<Hold> {
    if endpoints.awaits_first_list() {
        return victims.extract_if(.., |victim| victim.ready).last().map(|_| Hold::NotListedYet);
    }
    let mut listings = listings_of(victims, family, endpoints);
    let mut hold = None;
    victims.retain(|victim| {
        let mut its_listings: Vec<_> = listings.iter_mut().filter(|listing| listing.lists(victim)).collect();
        let Some(first) = its_listings.first() else { return true };
        if let Some(listing) = its_listings.iter().find(|listing| listing.spare == 0)
            && let Some(pod) = listing.missing.first()
        {
            let service = listing.service.into();
            hold.get_or_insert(Hold::MissingEndpoint { service, pod: pod.name.clone() });
            return false;
        }
        if !is_at_work {
            hold = Some(Hold::NoSignOfLife { service: first.service.into() });
            return false;
        }
        for listing in &mut its_listings {
            listing.spare -= 1;
        }
        true
    });
    hold
}

fn listings_of<'a>(victims: &[&Pod], family: &[&'a Pod], endpoints: &'a Endpoints) -> Vec<Listing<'a>> {
    let Some(namespace) = victims.first().map(|victim| &*victim.namespace) else { return Vec::new() };
    let lists_a_victim = |slice: &&Slice| victims.iter().any(|victim| slice.lists(victim.uid));
    let services: BTreeSet<&str> =
        endpoints.slices_in(namespace).filter(lists_a_victim).map(|slice| &*slice.service).collect();
    let going: HashSet<Uid> = victims.iter().map(|victim| victim.uid).collect();

    let mut listings = Vec::new();
    for service in services {
        let Some(selector) = endpoints.selector_of(namespace, service) else { continue };
        let slices = endpoints.slices_in(namespace).filter(|slice| *slice.service == *service).collect();
        let mut listing = Listing { service, slices, missing: Vec::new(), spare: 0 };
        let staying = family.iter().filter(|pod| pod.ready && pod.is_active() && !going.contains(&pod.uid));
        let selected = staying.filter(|pod| pod.labels.contains_all(selector));
        listing.missing = selected.filter(|pod| !listing.lists(pod)).copied().collect();
        let listed = victims.iter().filter(|victim| listing.lists(victim)).count();
        let size: usize = listing.slices.iter().map(|slice| slice.size()).sum();
        let leeway = if endpoints.is_write_presumed() { 0 } else { size / LEEWAY };
        listing.spare = (listed + leeway).saturating_sub(listing.missing.len());
        listings.push(listing);
    }
    listings
}
