//! The table of results.

/// One measure of one piece of work, with a sample from each run.
#[derive(Clone, Debug, Default)]
pub struct Row {
    pub work: String,
    /// With its unit, such as `CPU, s`.
    pub measure: String,
    pub ours: Vec<f64>,
    /// What ours is compared with: stock, unless `work` says otherwise. May be empty.
    pub baseline: Vec<f64>,
    /// What the work costs with no stage in it at all. May be empty.
    pub floor: Vec<f64>,
    /// The most that ours may be: as a ratio to the baseline or, without one, in the measure's unit.
    pub at_most: Option<f64>,
}

pub fn median(samples: &[f64]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    Some(sorted.get(sorted.len() / 2)?.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// Markdown, so that it can go into the docs as it is.
pub(super) fn table(rows: &[Row]) -> String {
    let mut text =
        "| Work | Measure | Ours | Baseline | Floor | Ratio | Target |\n|---|---|---|---|---|---|---|\n"
            .to_owned();
    for Row { work, measure, ours, baseline, floor, at_most } in rows {
        let ratio = median(ours).zip(median(baseline)).map(|(ours, baseline)| ours / baseline);
        let target = at_most
            .zip(ratio.or(median(ours)))
            .map(|(limit, found)| format!("≤ {limit}: {}", if found <= limit { "met" } else { "MISSED" }));
        let ratio = ratio.map(number).unwrap_or_default();
        let cells = [ours, baseline, floor].map(|samples| summary(samples)).join(" | ");
        text += &format!("| {work} | {measure} | {cells} | {ratio} | {} |\n", target.unwrap_or_default());
    }
    text
}

/// The median, and the range if there was more than one run.
fn summary(samples: &[f64]) -> String {
    let extreme = |pick| samples.iter().copied().reduce(pick).map(number).unwrap_or_default();
    let middle = median(samples).map(number).unwrap_or_default();
    if samples.len() < 2 {
        middle
    } else {
        format!("{middle} ({}–{})", extreme(f64::min as fn(f64, f64) -> f64), extreme(f64::max))
    }
}

/// Three significant digits, and all of a whole part.
fn number(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - value.abs().log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 4.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_medians_their_ratio_and_the_verdict() {
        let (work, measure) = ("bind".to_owned(), "CPU, s".to_owned());
        let row = Row {
            work,
            measure,
            ours: vec![3.0, 1.0, 2.0],
            baseline: vec![8.0],
            floor: vec![],
            at_most: Some(0.2),
        };
        assert!(
            table(&[row])
                .ends_with("| bind | CPU, s | 2.00 (1.00–3.00) | 8.00 |  | 0.250 | ≤ 0.2: MISSED |\n")
        );
    }
}
