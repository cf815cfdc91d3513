//! Protobuf by field number, so that tests can send what no schema has and see every byte that comes back.

use prost::encoding::{
    DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proto(pub Vec<u8>);

impl AsRef<[u8]> for Proto {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Proto {
    /// A message of one string, bytes or message field.
    pub fn of(field: u32, value: impl AsRef<[u8]>) -> Self {
        Self::default().with(field, value)
    }

    pub fn with(mut self, field: u32, value: impl AsRef<[u8]>) -> Self {
        encode_key(field, WireType::LengthDelimited, &mut self.0);
        encode_varint(value.as_ref().len() as u64, &mut self.0);
        self.0.extend(value.as_ref());
        self
    }

    pub fn with_each(self, field: u32, values: &[&str]) -> Self {
        values.iter().fold(self, |message, value| message.with(field, value))
    }

    pub fn with_number(mut self, field: u32, value: u64) -> Self {
        encode_key(field, WireType::Varint, &mut self.0);
        encode_varint(value, &mut self.0);
        self
    }

    /// Every length-delimited value at `path`.
    pub fn all(&self, path: &[u32]) -> Vec<Self> {
        let Some((wanted, deeper)) = path.split_first() else { return vec![self.clone()] };
        let mut rest = &self.0[..];
        let mut found = Vec::new();
        while let Ok((field, kind)) = decode_key(&mut rest) {
            let mut value = rest;
            if skip_field(kind, field, &mut rest, DecodeContext::default()).is_ok()
                && (field, kind) == (*wanted, WireType::LengthDelimited)
                && let Ok(length) = decode_varint(&mut value)
            {
                found.extend(Self(value[..length as usize].to_vec()).all(deeper));
            }
        }
        found
    }

    pub fn texts(&self, path: &[u32]) -> Vec<String> {
        self.all(path).iter().map(|value| String::from_utf8_lossy(&value.0).into_owned()).collect()
    }

    /// Empty if there is none.
    pub fn text(&self, path: &[u32]) -> String {
        self.texts(path).pop().unwrap_or_default()
    }
}
