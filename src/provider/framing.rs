//! One JSON object to a line, as every agent program writes them.

use std::io;

use bytes::BytesMut;
use serde_json::Value;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder};

const MAX_LINE_BYTES: usize = 64 << 20;

/// Splits on LF alone, because U+2028 arrives raw inside strings. A line that is not a JSON object is skipped:
/// wrappers and plug-ins print banners to the same stream.
pub struct Framing(AnyDelimiterCodec);

#[derive(Debug, thiserror::Error)]
pub enum FramingError {
    #[error("wrote a line of more than 64 MiB")]
    TooLong,
    #[error("could not be read: {0}")]
    Io(#[from] io::Error),
}

impl Default for Framing {
    fn default() -> Self {
        Self(AnyDelimiterCodec::new_with_max_length(
            b"\n".into(),
            Vec::new(),
            MAX_LINE_BYTES,
        ))
    }
}

impl Decoder for Framing {
    type Item = Value;
    type Error = FramingError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Value>, FramingError> {
        while let Some(line) = self.0.decode(buffer)? {
            if let Some(message) = parse(&line) {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> Result<Option<Value>, FramingError> {
        match self.decode(buffer)? {
            Some(message) => Ok(Some(message)),
            None => {
                let last_line = self.0.decode_eof(buffer)?;
                Ok(last_line.and_then(|line| parse(&line)))
            }
        }
    }
}

impl From<AnyDelimiterCodecError> for FramingError {
    fn from(error: AnyDelimiterCodecError) -> Self {
        match error {
            AnyDelimiterCodecError::MaxChunkLengthExceeded => Self::TooLong,
            AnyDelimiterCodecError::Io(error) => Self::Io(error),
        }
    }
}

fn parse(line: &[u8]) -> Option<Value> {
    let text = String::from_utf8_lossy(line);
    if let Ok(object) = serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        return Some(Value::Object(object));
    }
    tracing::debug!(bytes = line.len(), "skipped a line that is not a message");
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn decode(bytes: &[u8], chunk_size: usize) -> Result<Vec<Value>, FramingError> {
        let (mut framing, mut buffer, mut messages) = (Framing::default(), BytesMut::new(), Vec::new());
        for chunk in bytes.chunks(chunk_size) {
            buffer.extend_from_slice(chunk);
            while let Some(message) = framing.decode(&mut buffer)? {
                messages.push(message);
            }
        }
        messages.extend(framing.decode_eof(&mut buffer)?);
        Ok(messages)
    }

    #[test]
    fn messages_survive_noise_and_any_chunking() {
        let stream = "\u{feff}{\"a\":\"x\u{2028}y\"}\r\nWelcome!\n\n[1]\n{\"cut\n{\"b\":2}";
        for size in 1..=stream.len() {
            let messages = decode(stream.as_bytes(), size).unwrap();
            assert_eq!(messages, [json!({"a": "x\u{2028}y"}), json!({"b": 2})]);
        }
    }

    #[test]
    fn a_bad_byte_does_not_lose_its_message() {
        assert_eq!(
            decode(b"{\"a\":\"\xff\"}\n", 4).unwrap(),
            [json!({"a": "\u{fffd}"})]
        );
    }
}
