//! Object identity in 16 bytes.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::text::deserialize_text;

/// An object's `metadata.uid`.
///
/// The apiserver always assigns a UUID, which prints back as it was read. An owner reference may hold any
/// text; such text is hashed, so it still compares rightly, and names no object.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid([u64; 2]);

impl Uid {
    /// The UID that a UUID with these bits is.
    pub const fn from_u128(value: u128) -> Self {
        Self([(value >> 64) as u64, value as u64])
    }

    fn parse_uuid(text: &str) -> Option<Self> {
        if text.len() != 36 {
            return None;
        }
        let mut value = 0u128;
        for (position, byte) in text.bytes().enumerate() {
            let digit = match (position, byte) {
                (8 | 13 | 18 | 23, b'-') => continue,
                (8 | 13 | 18 | 23, _) => return None,
                (_, b'0'..=b'9') => byte - b'0',
                (_, b'a'..=b'f') => byte - b'a' + 10,
                _ => return None,
            };
            value = value << 4 | u128::from(digit);
        }
        Some(Self::from_u128(value))
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self::parse_uuid(text).unwrap_or_else(|| {
            Self([0u8, 1].map(|half| {
                let mut hasher = DefaultHasher::new();
                (half, text).hash(&mut hasher);
                hasher.finish()
            }))
        })
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [high, low] = self.0;
        let a = high >> 32;
        let b = high >> 16 & 0xffff;
        let c = high & 0xffff;
        write!(f, "{a:08x}-{b:04x}-{c:04x}-{:04x}-{:012x}", low >> 48, low & 0xffff_ffff_ffff)
    }
}

impl fmt::Debug for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Uid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, |text| Ok::<_, std::convert::Infallible>(Self::from(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uuids_print_as_read_and_sort_as_text() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let a = Uid::from_u128(random.u128(..));
            let b = Uid::from_u128(random.u128(..));
            assert_eq!(Uid::from(a.to_string().as_str()), a);
            assert_eq!(a.cmp(&b), a.to_string().cmp(&b.to_string()));
        }
    }

    #[test]
    fn other_text_equals_only_itself() {
        let uuid = "0a1b2c3d-0000-4000-8000-00000000000f";
        assert_eq!(Uid::from(uuid).to_string(), uuid);
        assert_ne!(Uid::from(uuid.to_uppercase().as_str()), Uid::from(uuid));
        assert_eq!(Uid::from("owner"), Uid::from("owner"));
        assert_ne!(Uid::from("owner"), Uid::from("other"));
    }
}
