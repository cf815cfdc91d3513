//! Amounts of CPU, memory and the rest.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;

use podpath_kit::object::deserialize_text;
use podpath_kit::quantity::Quantity;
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

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pods => "pods",
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::EphemeralStorage => "ephemeral-storage",
            Self::Other(name) => name,
        })
    }
}

impl<'de> Deserialize<'de> for Resource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, |name| Ok::<_, Infallible>(name.into()))
    }
}

/// A `ResourceList`, exact. A resource that is absent differs from one that is zero.
pub(super) type Quantities = BTreeMap<Resource, Quantity>;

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
    other: Vec<(Text, i64)>,
}

impl From<Quantities> for Resources {
    fn from(quantities: Quantities) -> Self {
        let mut resources = Self::default();
        for (resource, quantity) in quantities {
            let amount = if resource == Resource::Cpu { quantity.millis() } else { quantity.units() };
            let amount = amount.clamp(0, MAX_AMOUNT);
            match resource {
                Resource::Pods => resources.pods = amount,
                Resource::Cpu => resources.cpu = amount,
                Resource::Memory => resources.memory = amount,
                Resource::EphemeralStorage => resources.ephemeral_storage = amount,
                Resource::Other(name) => resources.other.push((name, amount)),
            }
        }
        resources
    }
}

impl Resources {
    /// The amount of one resource; zero if it is not named.
    #[inline]
    pub fn get(&self, resource: &Resource) -> i64 {
        match resource {
            Resource::Pods => self.pods,
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::EphemeralStorage => self.ephemeral_storage,
            Resource::Other(name) => {
                self.other.iter().find(|(held, _)| held == name).map_or(0, |held| held.1)
            }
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
        for (name, amount) in &amounts.other {
            match self.other.iter_mut().find(|(held, _)| held == name) {
                Some((_, total)) => add(total, *amount),
                None => self.other.push((name.clone(), amount.wrapping_mul(times))),
            }
        }
        self.other.retain(|(_, total)| *total != 0);
    }
}
