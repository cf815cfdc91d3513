//! What devices count as in a quota, so that it is the same whether they come by a claim or as an extended resource.

use std::borrow::Cow;

use super::{Devices, IMPLICIT_PREFIX};
use crate::model::{Pod, Resource, Resources, Text};

/// How a ResourceQuota names the devices of a class.
const QUOTA_SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";

impl Devices {
    /// The class's extended resource. If it names none, `gpu.nvidia.com` counts as `nvidia.com/gpu`.
    pub(crate) fn resource_of_class(&self, class: &str) -> Text {
        let named = self.classes.get(&class.into()).and_then(|class| class.extended_resource_name.clone());
        named.unwrap_or_else(|| match class.split_once('.') {
            Some((name, domain)) => format!("{domain}/{name}").as_str().into(),
            None => format!("{IMPLICIT_PREFIX}{class}").as_str().into(),
        })
    }

    /// The one name under which a resource of several names is counted.
    pub fn counted_as(&self, resource: &Resource) -> Resource {
        let name = resource.name();
        match name.strip_prefix(IMPLICIT_PREFIX).or(name.strip_suffix(QUOTA_SUFFIX)) {
            Some(class) => Resource::Other(self.resource_of_class(class)),
            None => resource.clone(),
        }
    }

    pub(in crate::state) fn charge_of_requests<'a>(&self, pod: &'a Pod) -> Cow<'a, Resources> {
        let requests = &pod.spec.requests.actual;
        let mut charge = Cow::Borrowed(requests);
        for (name, amount) in requests.extended() {
            if let Some(class) = name.strip_prefix(IMPLICIT_PREFIX) {
                charge.to_mut().add(&Resources::of_other(name.clone(), amount), -1);
                charge.to_mut().add(&Resources::of_other(self.resource_of_class(class), amount), 1);
            }
        }
        charge
    }

    /// The devices that the claim has or, until it has any, those of each request's first option.
    pub(in crate::state) fn charge_of_claim(&self, namespace: &Text, name: &Text) -> Resources {
        let mut charge = Resources::default();
        let Some(record) = self.claim(&(namespace.clone(), name.clone())) else { return charge };
        let allocation = record.seen.allocation.as_ref().or(record.assumed.as_ref());
        for request in &record.seen.spec.requests {
            for (position, option) in request.options.iter().enumerate().filter(|(_, it)| !it.is_admin) {
                let count = match allocation {
                    Some(given) => {
                        given.devices.results.iter().filter(|it| it.request == option.name).count()
                    }
                    None if position == 0 => option.count.unwrap_or(1),
                    None => 0,
                };
                let count = i32::try_from(count).unwrap_or(i32::MAX).into();
                charge.add(&Resources::of_other(self.resource_of_class(&option.class), count), 1);
            }
        }
        charge
    }
}
