//! A protobuf message without a schema. It keeps every field, and shares the bytes that it was parsed from.

use std::io::{self, Write};

use kernscope_tensor::{Bytes, Result, ensure, error};
use prost::Message;
use prost::encoding::{
    DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint,
    encoded_len_varint, key_len, skip_field,
};

/// The fields of a message with their tags, in the order of the tags.
#[derive(Clone, Default, PartialEq)]
pub(super) struct RawMessage(Vec<(u32, RawField)>);

#[derive(Clone, PartialEq)]
enum RawField {
    /// A number, as it is encoded.
    Number(WireType, Bytes),
    /// Text, data, or a message that has not been opened.
    Delimited(Bytes),
    Opened(RawMessage),
}

impl RawMessage {
    pub(super) fn parse(mut contents: Bytes) -> Result<Self> {
        let damaged = |fault| error!(Invalid, "the file is damaged ({fault})");
        let mut fields = Vec::new();
        while !contents.is_empty() {
            let (tag, wire_type) = decode_key(&mut contents).map_err(damaged)?;
            if wire_type == WireType::LengthDelimited {
                let length = decode_varint(&mut contents).map_err(damaged)?;
                ensure!(length <= contents.len() as u64, "the file is truncated");
                fields.push((tag, RawField::Delimited(contents.split_to(length as usize))));
            } else {
                let mut rest = &contents[..];
                skip_field(wire_type, tag, &mut rest, DecodeContext::default()).map_err(damaged)?;
                let number = contents.split_to(contents.len() - rest.len());
                fields.push((tag, RawField::Number(wire_type, number)));
            }
        }
        fields.sort_by_key(|&(tag, _)| tag);
        Ok(Self(fields))
    }

    /// The message that a typed one is encoded as.
    pub(super) fn of(message: &impl Message) -> Result<Self> {
        Self::parse(message.encode_to_vec().into())
    }

    /// The value of an integer field, which is zero if it is absent.
    pub(super) fn int(&self, tag: u32) -> i64 {
        match self.last(tag) {
            Some(RawField::Number(_, number)) => {
                decode_varint(&mut &number[..]).map_or(0, u64::cast_signed)
            }
            _ => 0,
        }
    }

    /// The value of a field of bytes, which is empty if it is absent.
    pub(super) fn bytes(&self, tag: u32) -> Bytes {
        match self.last(tag) {
            Some(RawField::Delimited(bytes)) => bytes.clone(),
            _ => Bytes::new(),
        }
    }

    pub(super) fn text(&self, tag: u32) -> String {
        String::from_utf8_lossy(&self.bytes(tag)).into_owned()
    }

    pub(super) fn set_int(&mut self, tag: u32, value: i64) {
        let mut number = Vec::new();
        encode_varint(value.cast_unsigned(), &mut number);
        self.replace(tag, [RawField::Number(WireType::Varint, number.into())]);
    }

    pub(super) fn set_bytes(&mut self, tag: u32, value: Bytes) {
        self.replace(tag, [RawField::Delimited(value)]);
    }

    pub(super) fn set_text(&mut self, tag: u32, text: &str) {
        self.set_bytes(tag, text.to_owned().into());
    }

    pub(super) fn set_texts(&mut self, tag: u32, texts: &[String]) {
        let field = |text: &String| RawField::Delimited(text.clone().into());
        self.replace(tag, texts.iter().map(field));
    }

    pub(super) fn set_messages(&mut self, tag: u32, messages: impl IntoIterator<Item = Self>) {
        self.replace(tag, messages.into_iter().map(RawField::Opened));
    }

    pub(super) fn remove(&mut self, tag: u32) {
        self.replace(tag, []);
    }

    /// The messages in a field, to be read or changed in place.
    pub(super) fn open(&mut self, tag: u32) -> Result<Vec<&mut Self>> {
        let mut messages = Vec::new();
        for (_, field) in self.0.iter_mut().filter(|(other, _)| *other == tag) {
            if let RawField::Delimited(bytes) = field {
                *field = RawField::Opened(Self::parse(bytes.clone())?);
            }
            if let RawField::Opened(message) = field {
                messages.push(message);
            }
        }
        Ok(messages)
    }

    /// Removes the messages in a repeated field, and returns them.
    pub(super) fn take_all(&mut self, tag: u32) -> Result<Vec<Self>> {
        let messages = self.open(tag)?.into_iter().map(std::mem::take).collect();
        self.remove(tag);
        Ok(messages)
    }

    /// Removes the message in a field that is not repeated. Protobuf merges one that is written in several parts.
    pub(super) fn take(&mut self, tag: u32) -> Result<Self> {
        let parts = self.take_all(tag)?;
        let mut fields: Vec<_> = parts.into_iter().flat_map(|part| part.0).collect();
        fields.sort_by_key(|&(tag, _)| tag);
        Ok(Self(fields))
    }

    pub(super) fn encoded_len(&self) -> usize {
        let delimited = |length: usize| encoded_len_varint(length as u64) + length;
        let field_len = |(tag, field): &(u32, RawField)| {
            let value_len = match field {
                RawField::Number(_, number) => number.len(),
                RawField::Delimited(bytes) => delimited(bytes.len()),
                RawField::Opened(message) => delimited(message.encoded_len()),
            };
            key_len(*tag) + value_len
        };
        self.0.iter().map(field_len).sum()
    }

    pub(super) fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        for (tag, field) in &self.0 {
            match field {
                RawField::Number(wire_type, number) => {
                    let mut key = Vec::new();
                    encode_key(*tag, *wire_type, &mut key);
                    out.write_all(&key)?;
                    out.write_all(number)?;
                }
                RawField::Delimited(bytes) => {
                    out.write_all(&delimited_header(*tag, bytes.len()))?;
                    out.write_all(bytes)?;
                }
                RawField::Opened(message) => {
                    out.write_all(&delimited_header(*tag, message.encoded_len()))?;
                    message.write_to(out)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let mut contents = kernscope_tensor::room_for(self.encoded_len())?;
        self.write_to(&mut contents)?;
        Ok(contents)
    }

    /// Of several values for a field that is not repeated, the last one counts.
    fn last(&self, tag: u32) -> Option<&RawField> {
        let (_, field) = self.0.iter().rfind(|(other, _)| *other == tag)?;
        Some(field)
    }

    fn replace(&mut self, tag: u32, fields: impl IntoIterator<Item = RawField>) {
        let start = self.0.partition_point(|(other, _)| *other < tag);
        let end = self.0.partition_point(|(other, _)| *other <= tag);
        let tagged = fields.into_iter().map(|field| (tag, field));
        self.0.splice(start..end, tagged);
    }
}

fn delimited_header(tag: u32, length: usize) -> Vec<u8> {
    let mut header = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut header);
    encode_varint(length as u64, &mut header);
    header
}
