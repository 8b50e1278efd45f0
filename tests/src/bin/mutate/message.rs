//! A protobuf message as a tree, so that it can be changed and still decode. It needs no schema.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint};

/// Anything deeper stays bytes, which bounds the recursion.
const MAX_DEPTH: usize = 16;

/// The value of one field. A message lists its own fields with their tags.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Number(u64),
    Float([u8; 4]),
    Bytes(Vec<u8>),
    Message(Vec<(u32, Field)>),
}

impl Field {
    /// A message if the bytes parse as one. Text that happens to do so is encoded as the same text again.
    pub(crate) fn parse(contents: &[u8]) -> Self {
        Self::parse_at(contents, 0)
    }

    fn parse_at(contents: &[u8], depth: usize) -> Self {
        if depth < MAX_DEPTH
            && let Some(fields) = parse_fields(contents, depth)
        {
            let message = Self::Message(fields);
            if message.encode() == contents {
                return message;
            }
        }
        Self::Bytes(contents.into())
    }

    /// The field's contents, without a tag or a length.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::new();
        match self {
            Self::Number(number) => encode_varint(*number, &mut encoded),
            Self::Float(bytes) => encoded.extend(bytes),
            Self::Bytes(bytes) => encoded.extend(bytes),
            Self::Message(fields) => {
                for (tag, field) in fields {
                    field.append(*tag, &mut encoded);
                }
            }
        }
        encoded
    }

    /// Encodes the field with its tag and, if it needs one, its length.
    fn append(&self, tag: u32, encoded: &mut Vec<u8>) {
        let contents = self.encode();
        match self {
            Self::Number(_) => encode_key(tag, WireType::Varint, encoded),
            Self::Float(_) => encode_key(tag, WireType::ThirtyTwoBit, encoded),
            Self::Bytes(_) | Self::Message(_) => {
                encode_key(tag, WireType::LengthDelimited, encoded);
                encode_varint(contents.len() as u64, encoded);
            }
        }
        encoded.extend(contents);
    }

    /// Every field below this one, with the tags that lead to it.
    pub(crate) fn descendants(&self) -> Vec<(Vec<u32>, &Self)> {
        let Self::Message(fields) = self else {
            return Vec::new();
        };
        let mut found = Vec::new();
        for (tag, field) in fields {
            found.push((vec![*tag], field));
            for (mut path, inner) in field.descendants() {
                path.insert(0, *tag);
                found.push((path, inner));
            }
        }
        found
    }

    /// Puts what `edit` returns in the place of each field that these tags lead to.
    pub(crate) fn replace(&mut self, path: &[u32], edit: &mut impl FnMut(Self) -> Vec<Self>) {
        let Self::Message(fields) = self else { return };
        let [first, rest @ ..] = path else { return };
        for (tag, mut field) in std::mem::take(fields) {
            if tag == *first && rest.is_empty() {
                fields.extend(edit(field).into_iter().map(|field| (tag, field)));
                continue;
            }
            if tag == *first {
                field.replace(rest, edit);
            }
            fields.push((tag, field));
        }
    }
}

fn parse_fields(mut contents: &[u8], depth: usize) -> Option<Vec<(u32, Field)>> {
    let mut fields = Vec::new();
    while !contents.is_empty() {
        let (tag, wire_type) = decode_key(&mut contents).ok()?;
        let field = match wire_type {
            WireType::Varint => Field::Number(decode_varint(&mut contents).ok()?),
            WireType::ThirtyTwoBit => Field::Float(contents.split_off(..4)?.try_into().ok()?),
            WireType::LengthDelimited => {
                let length = decode_varint(&mut contents).ok()?.try_into().ok()?;
                Field::parse_at(contents.split_off(..length)?, depth + 1)
            }
            _ => return None,
        };
        fields.push((tag, field));
    }
    Some(fields)
}
