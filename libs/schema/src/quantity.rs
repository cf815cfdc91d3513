//! Quantities as the apiserver writes them: `0.5` becomes `500m`, and the number 1 a string.

use podpath_objects::quantity::Quantity;
use serde_json::Value;

const UNIT: i128 = 1_000_000_000;

pub(crate) fn canonicalise(amount: &mut Value) {
    let written = amount.as_str().map_or_else(|| amount.to_string(), |text| text.trim().to_owned());
    *amount = canonical(&written).unwrap_or(written).into();
}

/// A sum, written in the manner of `like`.
pub(crate) fn written_like(sum: Quantity, like: &str) -> Value {
    spelt(sum.nanos(), like).into()
}

fn canonical(written: &str) -> Option<String> {
    Some(spelt(written.parse::<Quantity>().ok()?.nanos(), written))
}

fn spelt(nanos: i128, written: &str) -> String {
    let is_binary = written.ends_with('i') && nanos % UNIT == 0 && nanos.abs() >= 1024 * UNIT;
    let (mut number, base, suffixes): (_, _, &[&str]) =
        match written.trim_end_matches('E').contains(['e', 'E']) {
            _ if nanos == 0 => return "0".to_owned(),
            _ if is_binary => (nanos / UNIT, 1024, &["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]),
            true if !written.ends_with('i') => {
                (nanos, 1000, &["e-9", "e-6", "e-3", "", "e3", "e6", "e9", "e12", "e15", "e18"])
            }
            _ => (nanos, 1000, &["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]),
        };
    let mut power = 0;
    while number % base == 0 && power + 1 < suffixes.len() {
        number /= base;
        power += 1;
    }
    format!("{number}{}", suffixes[power])
}

#[cfg(test)]
mod tests {
    #[test]
    fn writes_the_largest_suffix_that_loses_nothing() {
        for (written, canonical) in [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("2000", "2k"),
            ("0Gi", "0"),
            ("12e3", "12e3"),
        ] {
            assert_eq!(super::canonical(written).as_deref(), Some(canonical));
        }
    }
}
