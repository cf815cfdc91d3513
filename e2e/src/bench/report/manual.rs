//! The figures in `docs/contributing/benchmarks.md`. Their samples are kept beside it, so that one part can be measured again alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::chart::chart;
use super::{Row, table};

/// Fewer have no median worth publishing.
pub(crate) const LEAST_RUNS: usize = 3;
const SAMPLES: &str = "benchmarks/samples.json";
const TABLE_STARTS: &str = "<!-- make bench writes this table. -->\n";

/// By the name of their part.
type Samples = BTreeMap<String, Vec<Row>>;

/// Puts `rows` in place of the part's last ones, and writes the table and the chart again.
pub(crate) fn update(docs: &Path, part: &str, rows: &[Row]) -> Result<()> {
    let mut samples = load(docs)?;
    samples.insert(part.to_owned(), rows.to_vec());
    // In place, so that the files keep their owner when root measures.
    render(docs, &samples)?
        .into_iter()
        .try_for_each(|(path, text)| fs::write(&path, text).with_context(|| path.display().to_string()))
}

fn load(docs: &Path) -> Result<Samples> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(docs.join(SAMPLES))?)?);
    read().with_context(|| docs.join(SAMPLES).display().to_string())
}

fn render(docs: &Path, samples: &Samples) -> Result<[(PathBuf, String); 3]> {
    let path = docs.join("benchmarks.md");
    let rows = samples.values().flatten().cloned().collect::<Vec<_>>();
    let page = fs::read_to_string(&path)?;
    let (before, rest) =
        page.split_once(TABLE_STARTS).context("benchmarks.md has lost its table's comment")?;
    let after: String = rest.split_inclusive('\n').skip_while(|line| line.starts_with('|')).collect();
    Ok([
        (docs.join(SAMPLES), one_row_a_line(samples)?),
        (docs.join("benchmarks/chart.svg"), chart(&rows)),
        (path, [before, TABLE_STARTS, &table(&rows), &after].concat()),
    ])
}

fn one_row_a_line(samples: &Samples) -> Result<String> {
    let part = |(name, rows): (&String, &Vec<Row>)| {
        let lines = rows.iter().map(serde_json::to_string).collect::<Result<Vec<_>, _>>()?;
        Ok(format!("{name:?}: [\n  {}\n]", lines.join(",\n  ")))
    };
    Ok(format!("{{\n{}\n}}\n", samples.iter().map(part).collect::<Result<Vec<_>>>()?.join(",\n")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::chart::checkout;

    #[test]
    fn the_manual_shows_what_was_measured_for_every_part() {
        let docs = checkout().join("docs/contributing");
        let samples = load(&docs).unwrap();
        assert!(samples.keys().eq(crate::bench::PARTS.iter().map(|(name, _)| name)), "{:?}", samples.keys());
        assert!(samples.values().flatten().all(|row| row.ours.len() >= LEAST_RUNS));
        let [_, chart, page] = render(&docs, &samples).unwrap();
        for (path, text) in [chart, page] {
            assert_eq!(
                fs::read_to_string(&path).unwrap(),
                text,
                "{} was not written by make bench",
                path.display()
            );
        }
    }

    #[test]
    fn one_part_is_replaced_and_the_prose_stays() {
        let folder = tempfile::tempdir().unwrap();
        let docs = folder.path();
        let page = folder.path().join("benchmarks.md");
        fs::create_dir(docs.join("benchmarks")).unwrap();
        fs::write(docs.join(SAMPLES), "{}").unwrap();
        fs::write(&page, format!("Before\n{TABLE_STARTS}| old |\n\n| prose |\n")).unwrap();
        let row = |work| Row { ours: vec![1.0], ..Row::new(work, "s", None) };
        for (part, work) in [("b", "stale"), ("a", "kept"), ("b", "fresh")] {
            update(docs, part, &[row(work)]).unwrap();
        }
        let expected = format!("Before\n{TABLE_STARTS}{}\n| prose |\n", table(&[row("kept"), row("fresh")]));
        assert_eq!(fs::read_to_string(page).unwrap(), expected);
    }
}
