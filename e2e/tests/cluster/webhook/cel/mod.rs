//! Our CEL beside the apiserver's. `PODPATH_EXPRESSIONS` and `PODPATH_SEED` choose a longer run, or another.

mod generator;
mod judges;
mod loading;

use anyhow::Result;
use podpath_e2e::cluster::{self, Cluster};
use serde_json::json;

use self::generator::Generator;
use self::judges::{Ours, Outcome, object, stock};
use crate::webhook::with_mutating_policies;

const BATCH: usize = 1000;
const COST_LIMIT: u64 = 1_000_000;

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

#[test]
fn expressions_are_refused_priced_and_evaluated_as_by_the_apiserver() {
    cluster::test(with_mutating_policies(), async |cluster| {
        let mut generator = Generator::new(setting("PODPATH_SEED", 1));
        let ours = Ours::new()?;
        let mut differences = loading::differences(cluster).await?;
        differences.extend(overpriced(cluster, &ours, &mut generator).await?);

        let object = object(json!({"one": "1"}));
        let mut counts = [0; 3];
        for batch in 1..=setting("PODPATH_EXPRESSIONS", 3000) as usize / BATCH {
            let sources: Vec<_> = (0..BATCH).map(|_| generator.expression()).collect();
            let outcomes = stock(cluster, batch, &sources, &object).await?;
            for (source, stock) in sources.iter().zip(outcomes) {
                let (ours, _) = ours.judge(source, &object);
                if ours != stock {
                    differences.push(format!("{source}\n  stock {stock:?}\n  ours  {ours:?}"));
                }
                counts[match stock {
                    Outcome::Refused(_) => 0,
                    Outcome::Failed(_) => 1,
                    Outcome::Gave(_) => 2,
                }] += 1;
            }
        }
        eprintln!("refused, failed, and gave a value: {counts:?}");
        differences.sort_by_key(String::len);
        assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
        let [refused, failed, gave] = counts;
        assert!(gave > refused + failed && refused.min(failed) > gave / 20, "{counts:?}");
        Ok(())
    });
}

/// Pads expressions until they cost us one more than the limit. The apiserver must then refuse them too.
async fn overpriced(cluster: &Cluster, ours: &Ours, generator: &mut Generator) -> Result<Vec<String>> {
    let object = object(json!({"one": "1", "long": "x".repeat(10_000), "nearly": "x".repeat(9_980)}));
    let padded = |source: &str, cost: u64| {
        let padding = format!("object.data.long.substring(0, {}).contains('x')", 10 * cost);
        format!("object.data.long.contains(object.data.nearly) && {padding} ? dyn({source}) : dyn(0)")
    };
    let mut sources = vec![padded("0", 1)];
    while sources.len() < setting("PODPATH_EXPRESSIONS", 3000) as usize / 15 {
        let source = generator.expression();
        if let (Outcome::Gave(_), cost) = ours.judge(&padded(&source, 1), &object) {
            sources.push(padded(&source, COST_LIMIT - cost + 2));
        }
    }
    // The first shows that the padding is priced exactly.
    sources[0] = padded("0", COST_LIMIT - ours.judge(&sources[0], &object).1 + 1);
    let mut differences = Vec::new();
    for (source, stock) in sources.iter().zip(stock(cluster, 0, &sources, &object).await?) {
        let (ours, cost) = ours.judge(source, &object);
        if ours != stock {
            differences.push(format!("{source}\n  stock {stock:?}\n  ours  {ours:?} at a cost of {cost}"));
        }
    }
    Ok(differences)
}
