//! Seeded expressions, from `grammar.txt`. Some have the wrong types on purpose.

use std::collections::HashMap;

const GRAMMAR: &str = include_str!("grammar.txt");

pub(crate) struct Generator {
    ways: HashMap<&'static str, Vec<&'static str>>,
    random: fastrand::Rng,
}

/// The first hole of `way` with what is around it. A `<` that starts none is text.
fn hole(way: &str, is_name: impl Fn(&str) -> bool) -> Option<[&str; 3]> {
    way.match_indices('<').find_map(|(start, _)| {
        let (inside, after) = way[start + 1..].split_once('>')?;
        is_name(inside.split(' ').next()?).then_some([&way[..start], inside, after])
    })
}

fn is_expression(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_lowercase())
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        let mut ways = HashMap::from([("", vec![""]), ("_", vec![" "])]);
        for line in GRAMMAR.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (name, rest) = line.split_once(' ').unwrap();
            match name.strip_suffix(':') {
                Some(name) => ways.entry(name).or_default().push(rest),
                None => drop(ways.insert(name, rest.split(' ').skip(1).collect())),
            }
        }
        Self { ways, random: fastrand::Rng::with_seed(seed) }
    }

    pub(crate) fn expression(&mut self) -> String {
        let depth = self.random.usize(1..=4);
        self.write("any", depth, &[])
    }

    fn write(&mut self, name: &str, depth: usize, variables: &[&str]) -> String {
        for (variable, of) in [("x", "int"), ("s", "string")] {
            if name == of && variables.contains(&variable) && self.random.bool() {
                return variable.to_owned();
            }
        }
        let all = &self.ways[name];
        let is_leaf =
            |way: &&str| hole(way, |name| is_expression(name) && self.ways.contains_key(name)).is_none();
        let leaves: Vec<_> = all.iter().copied().filter(is_leaf).collect();
        let mut way =
            *self.random.choice(if depth == 0 && !leaves.is_empty() { &leaves } else { all }).unwrap();
        // A name that only chooses among others adds no depth.
        let is_choice = way.starts_with('<') && way.find('>') == Some(way.len() - 1);
        let depth = if is_choice { depth } else { depth.saturating_sub(1) };

        let mut written = String::new();
        while let Some([before, inside, after]) = hole(way, |name| self.ways.contains_key(name)) {
            let mut words = inside.split(' ');
            let inner = words.next().unwrap();
            let variables: Vec<_> = variables.iter().copied().chain(words).collect();
            written += before;
            written += &match self.random.usize(..40) {
                _ if is_choice || !is_expression(inner) => self.write(inner, depth, &variables),
                0 => format!("({})", self.write("any", depth, &variables)),
                1..4 => format!("dyn({})", self.write(inner, depth, &variables)),
                _ => format!("({})", self.write(inner, depth, &variables)),
            };
            way = after;
        }
        written + way
    }
}
