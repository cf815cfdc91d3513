//! Values that are found by a small number, whose type says what it is the number of.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use slab::Slab;

pub(super) trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// An id is given out again once its value is removed.
pub(super) struct Arena<I, T>(Slab<T>, PhantomData<I>);

impl<I, T> Default for Arena<I, T> {
    fn default() -> Self {
        Self(Slab::new(), PhantomData)
    }
}

impl<I: Id, T> Arena<I, T> {
    /// The id that the next value will get.
    pub(super) fn next_id(&self) -> I {
        I::new(self.0.vacant_key())
    }

    pub(super) fn insert(&mut self, value: T) -> I {
        I::new(self.0.insert(value))
    }

    pub(super) fn remove(&mut self, id: I) -> T {
        self.0.remove(id.index())
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, value)| value)
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().map(|(_, value)| value)
    }
}

impl<I: Id, T> Index<I> for Arena<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: I) -> &T {
        &self.0[id.index()]
    }
}

impl<I: Id, T> IndexMut<I> for Arena<I, T> {
    #[inline]
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.index()]
    }
}

/// Makes a newtype of `u32` an [`Id`].
macro_rules! impl_id {
    ($name:ident) => {
        impl super::arena::Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(super) use impl_id;
