//! Amounts of CPU, memory and the rest.

use std::convert::Infallible;
use std::fmt;

use podpath_objects::text::deserialize_text;
use podpath_rules::{amount, containers};
use serde::{Deserialize, Deserializer};

use super::Text;

/// Amounts are capped here, at 8 PiB, so that sums and percentages of them fit in 64 bits.
const MAX_AMOUNT: i64 = 1 << 53;

/// Something that a node has a limited amount of.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Resource {
    /// Pod slots.
    Pods,
    /// `cpu`.
    Cpu,
    /// `memory`.
    Memory,
    /// `ephemeral-storage`.
    EphemeralStorage,
    /// Huge pages, or an extended resource.
    Other(Text),
}

impl From<&str> for Resource {
    fn from(name: &str) -> Self {
        match name {
            "pods" => Self::Pods,
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "ephemeral-storage" => Self::EphemeralStorage,
            _ => Self::Other(name.into()),
        }
    }
}

impl Resource {
    pub fn name(&self) -> &str {
        match self {
            Self::Pods => "pods",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::EphemeralStorage => "ephemeral-storage",
            Self::Other(name) => name,
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, |name| Ok::<_, Infallible>(name.into()))
    }
}

/// A `ResourceList`, exact. A resource that is absent differs from one that is zero.
pub(crate) type Quantities = containers::Quantities<Resource>;

/// CPU in thousandths, and all else in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Quantities")]
pub struct Resources {
    /// Pod slots.
    pub pods: i64,
    /// In millicores.
    pub cpu: i64,
    /// In bytes.
    pub memory: i64,
    /// In bytes.
    pub ephemeral_storage: i64,
    /// Huge pages and extended resources, sorted by name.
    other: Box<[(Text, i64)]>,
}

/// Up to this many names are sooner compared by address than searched by their order.
const FEW: usize = 16;

impl From<Quantities> for Resources {
    fn from(quantities: Quantities) -> Self {
        let mut resources = Self::default();
        let mut other = Vec::new();
        for (resource, quantity) in quantities {
            let amount = amount::of(resource.name(), quantity);
            let amount = amount.clamp(0, MAX_AMOUNT);
            match resource {
                Resource::Pods => resources.pods = amount,
                Resource::Cpu => resources.cpu = amount,
                Resource::Memory => resources.memory = amount,
                Resource::EphemeralStorage => resources.ephemeral_storage = amount,
                Resource::Other(name) => other.push((name, amount)),
            }
        }
        Self { other: other.into(), ..resources }
    }
}

impl Resources {
    pub(crate) fn of_other(name: Text, amount: i64) -> Self {
        Self { other: [(name, amount)].into(), ..Self::default() }
    }

    /// The extended resources, such as GPUs, that are above zero.
    pub fn extended(&self) -> impl Iterator<Item = (&Text, i64)> {
        let other = self.other.iter().map(|(name, amount)| (name, *amount));
        other.filter(|(name, amount)| *amount > 0 && name.contains('/'))
    }

    /// How many resources it names beyond the four that every node has.
    pub(crate) fn other_count(&self) -> usize {
        self.other.len()
    }

    pub(crate) fn get_other(&self, name: &Text) -> i64 {
        let other = &self.other;
        let position = if other.len() <= FEW {
            other.iter().position(|(held, _)| held == name)
        } else {
            other.binary_search_by(|(held, _)| held.cmp(name)).ok()
        };
        position.map_or(0, |position| other[position].1)
    }

    /// The amount of one resource; zero if it is not named.
    #[inline]
    pub fn get(&self, resource: &Resource) -> i64 {
        match resource {
            Resource::Pods => self.pods,
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::EphemeralStorage => self.ephemeral_storage,
            Resource::Other(name) => self.get_other(name),
        }
    }

    /// The amounts that are above zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, i64)> {
        let common = [Resource::Pods, Resource::Cpu, Resource::Memory, Resource::EphemeralStorage];
        let common = common.into_iter().zip([self.pods, self.cpu, self.memory, self.ephemeral_storage]);
        let other = self.other.iter().map(|(name, amount)| (Resource::Other(name.clone()), *amount));
        common.chain(other).filter(|(_, amount)| *amount > 0)
    }

    /// Adds `times` times `amounts`. It wraps, so that subtracting always undoes adding.
    pub fn add(&mut self, amounts: &Self, times: i64) {
        let add = |total: &mut i64, amount: i64| *total = total.wrapping_add(amount.wrapping_mul(times));
        add(&mut self.pods, amounts.pods);
        add(&mut self.cpu, amounts.cpu);
        add(&mut self.memory, amounts.memory);
        add(&mut self.ephemeral_storage, amounts.ephemeral_storage);
        if amounts.other.is_empty() {
            return;
        }
        let mut totals = std::mem::take(&mut self.other).into_vec();
        let known = totals.len();
        for (name, amount) in &amounts.other {
            match totals[..known].binary_search_by(|(held, _)| held.cmp(name)) {
                Ok(position) => add(&mut totals[position].1, *amount),
                Err(_) => totals.push((name.clone(), amount.wrapping_mul(times))),
            }
        }
        if totals.len() > known {
            totals.sort();
        }
        totals.retain(|(_, total)| *total != 0);
        self.other = totals.into();
    }
}
