//! Infers the types that parameters stand for, such as that of the elements of `[]`.

use std::cell::Cell;
use std::mem::discriminant;

use crate::Type;

/// A short expression can double a type's size a hundred times over, so the work is bounded.
const STEPS: usize = 1_000_000;
const STEPS_A_BYTE: usize = 200;

pub(super) struct Inference {
    /// By parameter.
    bound: Vec<Option<Type>>,
    /// What an attempt has overwritten, in case it fails.
    undo: Vec<(usize, Option<Type>)>,
    steps_left: Cell<usize>,
}

impl Inference {
    pub(super) fn new(source_bytes: usize) -> Self {
        Self {
            bound: Vec::new(),
            undo: Vec::new(),
            steps_left: Cell::new(STEPS + STEPS_A_BYTE * source_bytes),
        }
    }

    pub(super) fn has_given_up(&self) -> bool {
        self.steps_left.get() == 0
    }

    /// Recursion is as deep as the types, which the same budget bounds.
    fn step<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        Some(work())
    }

    pub(super) fn fresh(&mut self) -> Type {
        self.bound.push(None);
        Type::Parameter(self.bound.len() - 1)
    }

    /// Gives a declaration's two parameters new numbers.
    pub(super) fn instantiate(&mut self) -> impl Fn(&Type) -> Type + use<> {
        fn shifted(declared: &Type, by: usize) -> Type {
            match declared {
                Type::Parameter(number) => Type::Parameter(number + by),
                other => other.map_parts(|part| shifted(part, by)),
            }
        }
        let first = self.bound.len();
        self.bound.extend([None, None]);
        move |declared| shifted(declared, first)
    }

    /// With what is known of its parameters so far.
    pub(super) fn resolved(&self, of: &Type) -> Type {
        self.substitute(of, false)
    }

    /// What is still unknown becomes `dyn`.
    pub(super) fn settled(&self, of: &Type) -> Type {
        self.substitute(of, true)
    }

    fn substitute(&self, of: &Type, is_final: bool) -> Type {
        let substitute = || match of {
            Type::Parameter(number) => match &self.bound[*number] {
                Some(bound) => self.substitute(bound, is_final),
                None if is_final => Type::Dyn,
                None => of.clone(),
            },
            _ => of.map_parts(|part| self.substitute(part, is_final)),
        };
        self.step(substitute).unwrap_or(Type::Dyn)
    }

    pub(super) fn assign(&mut self, given: &Type, wanted: &Type) -> bool {
        self.assign_all([(given, wanted)])
    }

    /// Learns nothing unless every pair fits.
    pub(super) fn assign_all<'t>(&mut self, pairs: impl IntoIterator<Item = (&'t Type, &'t Type)>) -> bool {
        self.undo.clear();
        let fits = pairs.into_iter().all(|(given, wanted)| self.unify(given, wanted));
        if !fits {
            while let Some((number, before)) = self.undo.pop() {
                self.bound[number] = before;
            }
        }
        fits
    }

    /// The type of a literal that holds both.
    pub(super) fn join(&mut self, earlier: &Type, later: &Type) -> Type {
        if self.assign(earlier, later) { more_general(earlier, later).clone() } else { Type::Dyn }
    }

    fn unify(&mut self, given: &Type, wanted: &Type) -> bool {
        if self.step(|| given == wanted).unwrap_or(true) {
            return true;
        }
        if let Type::Parameter(number) = wanted {
            let was_bound = self.bound[*number].is_some();
            let fits = self.bind(*number, given);
            if fits || was_bound {
                return fits;
            }
        }
        match (given, wanted) {
            (Type::Parameter(number), _) => self.bind(*number, wanted),
            (Type::Dyn, _) | (_, Type::Dyn) | (Type::Meta(_), Type::Meta(_)) => true,
            (Type::Null, other) | (other, Type::Null) => is_nullable(other),
            (Type::List(_) | Type::Map(..) | Type::Optional(_), _) => {
                discriminant(given) == discriminant(wanted)
                    && given.parts().zip(wanted.parts()).all(|(given, wanted)| self.unify(given, wanted))
            }
            _ => false,
        }
    }

    /// A parameter that is bound already widens to take `to` as well, if it can.
    fn bind(&mut self, number: usize, to: &Type) -> bool {
        let Some(bound) = self.bound[number].clone() else { return self.set(number, to) };
        let fits = self.unify(to, &bound);
        if fits {
            self.set(number, more_general(to, &bound));
        }
        fits
    }

    /// No type may contain itself.
    fn set(&mut self, number: usize, to: &Type) -> bool {
        if self.occurs(number, to) {
            return false;
        }
        self.undo.push((number, self.bound[number].replace(to.clone())));
        true
    }

    fn occurs(&self, number: usize, within: &Type) -> bool {
        let occurs = || match within {
            Type::Parameter(other) if *other == number => true,
            Type::Parameter(other) => {
                self.bound[*other].as_ref().is_some_and(|bound| self.occurs(number, bound))
            }
            _ => within.parts().any(|part| self.occurs(number, part)),
        };
        self.step(occurs).unwrap_or(true)
    }
}

fn is_nullable(of: &Type) -> bool {
    matches!(of, Type::Opaque(_) | Type::Optional(_) | Type::Struct(_) | Type::Duration | Type::Timestamp)
}

fn more_general<'t>(one: &'t Type, other: &'t Type) -> &'t Type {
    if says_no_more(one, other) { one } else { other }
}

fn says_no_more(one: &Type, other: &Type) -> bool {
    match (one, other) {
        (Type::Dyn | Type::Parameter(_), _) | (Type::Meta(_), Type::Meta(_)) => true,
        _ => {
            discriminant(one) == discriminant(other)
                && one.name() == other.name()
                && one.parts().zip(other.parts()).all(|(one, other)| says_no_more(one, other))
        }
    }
}
