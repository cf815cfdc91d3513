//! Keeps patterns over Unicode small. As UTF-8, `\pL` takes hundreds of states, and `\pL{1,253}` megabytes.
//!
//! So the letters beyond ASCII that a pattern cannot tell apart share one stand-in, in the pattern and in the text.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use crate::error::error;
use crate::{Meter, Result};

const BEYOND_ASCII: u32 = 0x80;

#[derive(Debug)]
pub(super) struct Alphabet {
    /// The first letter of each run that no class divides.
    starts: Vec<u32>,
    /// By run.
    stand_ins: Vec<char>,
}

impl Alphabet {
    pub(super) fn new(classes: &[&ClassUnicode], meter: &Meter) -> Result<Self> {
        let edges = classes.iter().flat_map(|class| class.iter());
        let edges = edges.flat_map(|range| [u32::from(range.start()), u32::from(range.end()) + 1]);
        let starts: BTreeSet<_> = edges.filter(|edge| *edge > BEYOND_ASCII).chain([BEYOND_ASCII]).collect();
        let mut alphabet = Self { starts: starts.into_iter().collect(), stand_ins: Vec::new() };

        // Each class splits every group of runs into those in it and the others.
        let mut groups = vec![0; alphabet.starts.len()];
        let mut last_group = 0;
        for class in classes {
            let mut split = HashMap::new();
            for run in alphabet.runs(class) {
                meter.charge(4)?;
                groups[run] = *split.entry(groups[run]).or_insert_with(|| {
                    last_group += 1;
                    last_group
                });
            }
        }
        let mut unused = '\u{80}'..=char::MAX;
        let mut by_group = HashMap::new();
        for group in groups {
            let stand_in = *by_group.entry(group).or_insert_with(|| unused.next());
            alphabet
                .stand_ins
                .push(stand_in.ok_or_else(|| error("error parsing regexp: expression too large"))?);
        }
        Ok(alphabet)
    }

    fn run_of(&self, letter: char) -> usize {
        self.starts.partition_point(|start| *start <= u32::from(letter)).saturating_sub(1)
    }

    fn runs(&self, class: &ClassUnicode) -> impl Iterator<Item = usize> {
        let beyond = class.iter().filter(|range| !range.end().is_ascii());
        beyond.flat_map(|range| self.run_of(range.start())..=self.run_of(range.end()))
    }

    pub(super) fn class(&self, class: &ClassUnicode) -> ClassUnicode {
        let ascii = class.iter().filter(|range| range.start().is_ascii());
        let ascii = ascii.map(|range| ClassUnicodeRange::new(range.start(), range.end().min('\x7f')));
        let stand_ins =
            self.runs(class).map(|run| ClassUnicodeRange::new(self.stand_ins[run], self.stand_ins[run]));
        ClassUnicode::new(ascii.chain(stand_ins))
    }

    /// Letter for letter.
    pub(super) fn spell<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if text.is_ascii() {
            return text.into();
        }
        let stand_in =
            |letter: char| if letter.is_ascii() { letter } else { self.stand_ins[self.run_of(letter)] };
        text.chars().map(stand_in).collect()
    }
}
