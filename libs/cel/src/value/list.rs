//! Lists.

use std::rc::Rc;

use serde_json::Value;

use crate::{Error, Result, Val};

#[derive(Clone, Debug)]
pub enum List<'a> {
    Json(&'a Vec<Value>),
    Built(Rc<Vec<Val<'a>>>),
    /// `+` copies nothing, since the apiserver charges nothing for the length.
    Joined(Rc<Joined<'a>>),
}

#[derive(Debug)]
pub struct Joined<'a> {
    front: List<'a>,
    back: List<'a>,
    size: usize,
}

impl<'a> List<'a> {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Json(items) => items.len(),
            Self::Built(items) => items.len(),
            Self::Joined(joined) => joined.size,
        }
    }

    pub(crate) fn get(&self, mut index: usize) -> Option<Val<'a>> {
        let mut list = self;
        loop {
            match list {
                Self::Json(items) => return items.get(index).map(Val::from),
                Self::Built(items) => return items.get(index).cloned(),
                Self::Joined(joined) if index < joined.front.size() => list = &joined.front,
                Self::Joined(joined) => {
                    index -= joined.front.size();
                    list = &joined.back;
                }
            }
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Val<'a>> + ExactSizeIterator {
        (0..self.size()).map(|index| self.get(index).unwrap_or(Val::Null))
    }

    pub(crate) fn join(&self, back: &Self) -> Result<Self> {
        if back.size() == 0 {
            return Ok(self.clone());
        }
        if self.size() == 0 {
            return Ok(back.clone());
        }
        let size = self.size() + back.size();
        if size > u32::MAX as usize {
            return Err(Error::OverBudget);
        }
        Ok(Self::Joined(Rc::new(Joined { front: self.clone(), back: back.clone(), size })))
    }
}
