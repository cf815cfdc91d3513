//! Strings.

use std::ops::{Deref, Range};
use std::rc::Rc;

use crate::{Meter, Result, Val};

#[derive(Clone, Debug)]
pub enum Text<'a> {
    Borrowed(&'a str),
    Built(Rc<str>),
}

impl<'a> Text<'a> {
    /// `bytes` begins and ends between letters.
    pub(crate) fn slice(&self, bytes: Range<usize>, meter: &Meter) -> Result<Val<'a>> {
        match self {
            Self::Borrowed(text) => Ok(text[bytes].into()),
            Self::Built(text) => {
                meter.charge(bytes.len())?;
                Ok(Val::text(&text[bytes]))
            }
        }
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Built(text) => text,
        }
    }
}
