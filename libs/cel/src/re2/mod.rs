//! Regular expressions in RE2's syntax, run by `regex-automata`.

mod alphabet;
mod classes;
mod parse;

use std::borrow::Cow;
use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::hir::{Class, ClassUnicode, Hir, Look, Repetition};

use self::alphabet::Alphabet;
use crate::error::error;
use crate::{Meter, Result};

/// The compiler recurses as deep as a pattern nests, which may be a thousand levels.
const STACK_BYTES: usize = 64 << 20;
const STEPS_TO_COMPILE: usize = 2_000;
const STEPS_A_STATE: usize = 64;
const CACHE_BYTES: usize = 256 << 10;

enum Piece {
    Letters(ClassUnicode),
    Look(Look),
    Sequence(Vec<Piece>),
    Choice(Vec<Piece>),
    Repeat { piece: Box<Piece>, min: u32, max: Option<u32>, greedy: bool },
}

impl Piece {
    fn parts(&self) -> &[Self] {
        match self {
            Self::Letters(_) | Self::Look(_) => &[],
            Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Repeat { piece, .. } => std::slice::from_ref(piece),
        }
    }

    /// With its repeats written out.
    fn states(&self) -> usize {
        let once = self.parts().iter().map(Self::states).fold(1, usize::saturating_add);
        match self {
            Self::Repeat { min, max, .. } => once.saturating_mul(max.unwrap_or(*min).max(1) as usize),
            _ => once,
        }
    }

    fn classes<'p>(&'p self, found: &mut Vec<&'p ClassUnicode>) {
        if let Self::Letters(class) = self {
            found.push(class);
        }
        self.parts().iter().for_each(|part| part.classes(found));
    }

    fn to_hir(&self, alphabet: &Alphabet) -> Hir {
        let all = |parts: &[Self]| parts.iter().map(|part| part.to_hir(alphabet)).collect();
        match self {
            Self::Letters(class) => Hir::class(Class::Unicode(alphabet.class(class))),
            Self::Look(look) => Hir::look(*look),
            Self::Sequence(parts) => Hir::concat(all(parts)),
            Self::Choice(parts) => Hir::alternation(all(parts)),
            Self::Repeat { piece, min, max, greedy } => Hir::repetition(Repetition {
                min: *min,
                max: *max,
                greedy: *greedy,
                sub: piece.to_hir(alphabet).into(),
            }),
        }
    }
}

#[derive(Debug)]
pub struct Pattern {
    regex: Regex,
    alphabet: Alphabet,
    states: usize,
    /// Of its source.
    pub(crate) letters: usize,
}

impl Pattern {
    pub(crate) fn new(source: &str, meter: &Meter) -> Result<Self> {
        meter.charge(STEPS_TO_COMPILE)?;
        stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, || {
            let piece = parse::parse(source, meter)?;
            let states = piece.states();
            meter.charge(states.saturating_mul(STEPS_A_STATE))?;
            let mut classes = Vec::new();
            piece.classes(&mut classes);
            let alphabet = Alphabet::new(&classes, meter)?;
            let config = Regex::config()
                .which_captures(WhichCaptures::Implicit)
                .nfa_size_limit(None)
                .hybrid_cache_capacity(CACHE_BYTES);
            let regex =
                Regex::builder().configure(config).build_from_hir(&piece.to_hir(&alphabet)).map_err(error)?;
            Ok(Self { regex, alphabet, states, letters: source.chars().count() })
        })
    }

    /// With room for what searching adds.
    pub(crate) fn bytes(&self) -> usize {
        2 * self.regex.memory_usage() + (8 << 10)
    }

    /// At worst every state is tried at every byte, which is far from usual.
    fn charge_search(&self, text: &str, meter: &Meter) -> Result<()> {
        meter.charge_bytes(text.len().saturating_mul(1 + self.states / 8))
    }

    pub(crate) fn is_match(&self, text: &str, meter: &Meter) -> Result<bool> {
        self.charge_search(text, meter)?;
        Ok(self.regex.is_match(&*self.alphabet.spell(text)))
    }

    /// The bytes of the first `most` matches.
    pub(crate) fn find(&self, text: &str, most: usize, meter: &Meter) -> Result<Vec<Range<usize>>> {
        self.charge_search(text, meter)?;
        let spelt = self.alphabet.spell(text);
        let starts =
            |text: &str| text.char_indices().map(|(byte, _)| byte).chain([text.len()]).collect::<Vec<_>>();
        let respelt = matches!(spelt, Cow::Owned(_)).then(|| (starts(&spelt), starts(text)));
        let original = |byte: usize| match &respelt {
            Some((in_spelt, in_text)) => in_text[in_spelt.partition_point(|start| *start < byte)],
            None => byte,
        };
        let mut found = Vec::new();
        for one in self.regex.find_iter(&*spelt).take(most) {
            // Each search may read to the end of the text.
            meter.charge(32 + text.len() / 256)?;
            found.push(original(one.start())..original(one.end()));
        }
        Ok(found)
    }
}
