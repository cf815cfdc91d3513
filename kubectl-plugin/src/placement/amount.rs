//! Amounts of a resource, as people write them.

use rust_scheduler::core::model::Resource;

const UNITS: [(&str, i64); 4] = [("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];

fn is_bytes(resource: &Resource) -> bool {
    matches!(resource, Resource::Memory | Resource::EphemeralStorage)
        || resource.to_string().starts_with("hugepages-")
}

/// Exact, and valid in a manifest: `1.4`, `1536Mi`.
pub(crate) fn quantity(resource: &Resource, amount: i64) -> String {
    if *resource == Resource::Cpu {
        return (amount as f64 / 1000.0).to_string();
    }
    let unit = UNITS.iter().find(|(_, size)| is_bytes(resource) && amount != 0 && amount % size == 0);
    unit.map_or_else(|| amount.to_string(), |(unit, size)| format!("{}{unit}", amount / size))
}

/// Rounded down to a size that reads well, so that it is never more than there is.
pub(crate) fn rounded(resource: &Resource, amount: i64) -> i64 {
    let unit = UNITS.iter().find(|(_, size)| is_bytes(resource) && amount >= 10 * size);
    unit.map_or(amount.max(0), |(_, size)| amount - amount % size)
}

pub(crate) fn name(resource: &Resource) -> String {
    match resource {
        Resource::Cpu => "CPU".to_owned(),
        Resource::Pods => "pod slot".to_owned(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_as_people_write_them() {
        for (resource, amount, text) in [
            ("cpu", 1400, "1.4"),
            ("cpu", 2000, "2"),
            ("cpu", -5, "0"),
            ("memory", 3 << 29, "1536Mi"),
            ("memory", (2 << 30) + 12345, "2Gi"),
            ("memory", 900, "900"),
            ("nvidia.com/gpu", 1024, "1024"),
        ] {
            assert_eq!(quantity(&resource.into(), rounded(&resource.into(), amount)), text);
        }
    }
}
