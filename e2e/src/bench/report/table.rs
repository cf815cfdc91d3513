//! The table, in Markdown.

use super::{Row, median, number};

pub(crate) fn table(rows: &[Row]) -> String {
    let mut text =
        "| Work | Measure | Ours | Stock | Floor | Ratio | Target |\n|---|---|---|---|---|---|---|\n"
            .to_owned();
    let mut last_work = "";
    for row @ Row { work, measure, ours, baseline, against, floor, at_most } in rows {
        let work = if std::mem::replace(&mut last_work, work) == work { "" } else { work };
        let [ours, baseline, floor] = [ours, baseline, floor].map(|samples| summary(samples));
        let against = against.as_ref().map(|against| format!("{against}: ")).unwrap_or_default();
        let ratio = row.ratio().map(number).unwrap_or_default();
        let target = at_most
            .zip(row.meets_target())
            .map(|(limit, is_met)| format!("≤ {limit}: {}", if is_met { "met" } else { "**missed**" }))
            .unwrap_or_default();
        text += &format!(
            "| {work} | {measure} | {ours} | {against}{baseline} | {floor} | {ratio} | {target} |\n"
        );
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_medians_their_ratio_and_the_verdict() {
        let rows = [
            Row { ours: vec![3.0, 1.0, 2.0], baseline: vec![8.0], ..Row::new("bind", "CPU, s", Some(0.2)) },
            Row { ours: vec![9.0], ..Row::new("bind", "MiB", Some(10.0)) },
            Row {
                ours: vec![1.0],
                baseline: vec![0.0],
                ..Row::new("call", "ms", Some(2.0)).against("direct")
            },
        ];
        let expected = "| bind | CPU, s | 2.00 (1.00–3.00) | 8.00 |  | 0.250 | ≤ 0.2: **missed** |\n\
                        |  | MiB | 9.00 |  |  |  | ≤ 10: met |\n\
                        | call | ms | 1.00 | direct: 0 |  |  |  |\n";
        assert!(table(&rows).ends_with(expected), "{}", table(&rows));
    }
}
