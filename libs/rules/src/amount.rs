//! Amounts of a resource, as people write them.

use podpath_objects::quantity::Quantity;

const UNITS: [(&str, i64); 4] = [("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10)];

fn is_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage" | "storage") || resource.starts_with("hugepages-")
}

/// In the units that a resource is counted in: thousandths for CPU, and whole ones for all else.
pub fn of(resource: &str, quantity: Quantity) -> i64 {
    if resource == "cpu" { quantity.millis() } else { quantity.units() }
}

/// Exact, and valid in a manifest: `1.4`, `1536Mi`.
pub fn quantity(resource: &str, amount: i64) -> String {
    if resource == "cpu" {
        return (amount as f64 / 1000.0).to_string();
    }
    let unit = UNITS.iter().find(|(_, size)| is_bytes(resource) && amount != 0 && amount % size == 0);
    unit.map_or_else(|| amount.to_string(), |(unit, size)| format!("{}{unit}", amount / size))
}

/// Rounded down to a size that reads well, so that it is never more than there is.
pub fn rounded(resource: &str, amount: i64) -> i64 {
    let unit = UNITS.iter().find(|(_, size)| is_bytes(resource) && amount >= 10 * size);
    unit.map_or(amount.max(0), |(_, size)| amount - amount % size)
}

pub fn name(resource: &str) -> &str {
    match resource {
        "cpu" => "CPU",
        "pods" => "pod slot",
        other => other,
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
            assert_eq!(quantity(resource, rounded(resource, amount)), text);
        }
    }
}
