//! Makes every message readable.
//!
//! RabbitMQ passes on any bytes as an id, a routing key or a header's name. lapin closes its whole
//! connection when these are not UTF-8, or when headers nest too deeply, and it cannot publish them
//! again if they hold a NUL. One such message would stop its queue for ever. So each frame is mended
//! before lapin reads it, and the message gets a header that says what was there.

use crate::queues::text;
use bytes::{BufMut, BytesMut};
use lapin::protocol::basic::{gen_properties, parse_properties};
use lapin::protocol::constants::{
    FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD,
};
use lapin::types::{AMQPValue, MAX_FIELD_NESTING};
use std::collections::HashMap;

/// The header that lists the original of each mended text, with escapes such as `\xff`.
pub const UNREADABLE_HEADER: &str = "x-duely-unreadable";

/// The most originals that the header lists, since all properties must fit in one frame.
const MAX_ORIGINALS: usize = 8;
/// A frame starts with its type (1 byte), its channel (2) and the size of its payload (4).
const FRAME_START: usize = 7;
/// lapin refuses a larger frame, so there is no reason to wait for all of one.
const MAX_FRAME: usize = 16 << 20;
/// A header frame has a class (2 bytes), a weight (2) and the body's size (8) before the properties.
pub(crate) const BEFORE_PROPERTIES: usize = 12;
/// The class and the method, as a method frame starts.
const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];
const BASIC_GET_OK: [u8; 4] = [0, 60, 0, 71];

/// Mends the frames of one connection.
#[derive(Default)]
pub(crate) struct Mender {
    /// By channel, for the message that is arriving. Its routing key and its properties come in
    /// separate frames.
    originals: HashMap<u16, Vec<String>>,
}

impl Mender {
    /// Moves every whole frame from `received` to `mended`.
    pub(crate) fn move_frames(&mut self, received: &mut BytesMut, mended: &mut BytesMut) {
        while let Some(&[kind, _, _, size @ ..]) = received.first_chunk::<FRAME_START>() {
            let size = u32::from_be_bytes(size) as usize;
            let is_known =
                matches!(kind, FRAME_METHOD | FRAME_HEADER | FRAME_BODY | FRAME_HEARTBEAT);
            if !is_known || size > MAX_FRAME {
                // This is not AMQP, and lapin will say so.
                mended.extend_from_slice(&received.split());
                return;
            }
            let length = FRAME_START + size + 1;
            if received.len() < length {
                return;
            }
            self.move_frame(&mut received.split_to(length), mended);
        }
    }

    fn move_frame(&mut self, frame: &mut [u8], mended: &mut BytesMut) {
        let kind = frame[0];
        let channel = u16::from_be_bytes([frame[1], frame[2]]);
        let end = frame.len() - 1;
        let payload = &mut frame[FRAME_START..end];

        // A walk that ends early has met a malformed frame, which is lapin's to report.
        if kind == FRAME_METHOD {
            Walk { rest: payload, originals: self.originals.entry(channel).or_default() }.method();
        } else if kind == FRAME_HEADER {
            let mut originals = self.originals.remove(&channel).unwrap_or_default();
            Walk { rest: payload, originals: &mut originals }.properties();
            if !originals.is_empty()
                && let Some(payload) = with_originals(payload, &originals)
            {
                mended.put_u8(FRAME_HEADER);
                mended.put_u16(channel);
                mended.put_u32(payload.len() as u32);
                mended.put_slice(&payload);
                mended.put_u8(FRAME_END);
                return;
            }
        }
        mended.extend_from_slice(frame);
    }
}

/// The payload of a header frame, with the [`UNREADABLE_HEADER`] added.
fn with_originals(payload: &[u8], originals: &[String]) -> Option<Vec<u8>> {
    let (start, encoded) = payload.split_at_checked(BEFORE_PROPERTIES)?;
    let (_, properties) = parse_properties(encoded).ok()?;
    let mut headers = properties.headers().clone().unwrap_or_default();
    let originals: Vec<_> = originals.iter().map(text).collect();
    headers.insert(UNREADABLE_HEADER.into(), AMQPValue::FieldArray(originals.into()));
    let properties = properties.with_headers(headers);
    let encoded = gen_properties(&properties)(Vec::new().into()).ok()?.write;
    Some([start, &encoded].concat())
}

/// How a property is encoded.
enum Property {
    Text,
    Table,
    Number { bytes: usize },
}

/// In the order of their flags, from the highest bit.
const PROPERTIES: [Property; 14] = [
    Property::Text,                // content_type
    Property::Text,                // content_encoding
    Property::Table,               // headers
    Property::Number { bytes: 1 }, // delivery_mode
    Property::Number { bytes: 1 }, // priority
    Property::Text,                // correlation_id
    Property::Text,                // reply_to
    Property::Text,                // expiration
    Property::Text,                // message_id
    Property::Number { bytes: 8 }, // timestamp
    Property::Text,                // type
    Property::Text,                // user_id
    Property::Text,                // app_id
    Property::Text,                // cluster_id
];

/// Goes through a frame's payload and mends it in place. Each step gives `None` if bytes run out.
struct Walk<'a> {
    rest: &'a mut [u8],
    originals: &'a mut Vec<String>,
}

impl<'a> Walk<'a> {
    fn method(&mut self) -> Option<()> {
        let method = self.take(4)?;
        if *method == BASIC_DELIVER {
            self.short_text()?; // The consumer's tag.
        } else if *method != BASIC_GET_OK {
            return Some(());
        }
        self.take(8 + 1)?; // The delivery's tag, and whether it is a redelivery.
        self.short_text()?; // The exchange.
        self.short_text() // The routing key.
    }

    fn properties(&mut self) -> Option<()> {
        self.take(BEFORE_PROPERTIES)?;
        let flags = u16::from_be_bytes(*self.take(2)?.first_chunk()?);
        for (index, property) in PROPERTIES.iter().enumerate() {
            if flags & (0x8000 >> index) == 0 {
                continue;
            }
            match property {
                Property::Text => self.short_text()?,
                Property::Table => self.table(0)?,
                Property::Number { bytes } => self.skip(*bytes)?,
            }
        }
        Some(())
    }

    fn table(&mut self, depth: usize) -> Option<()> {
        let mut entries = Walk { rest: self.take_sized()?, originals: self.originals };
        while !entries.rest.is_empty() {
            entries.short_text()?;
            entries.value(depth + 1)?;
        }
        Some(())
    }

    fn array(&mut self, depth: usize) -> Option<()> {
        let mut items = Walk { rest: self.take_sized()?, originals: self.originals };
        while !items.rest.is_empty() {
            items.value(depth + 1)?;
        }
        Some(())
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        let kind = self.take(1)?.first_mut()?;
        if matches!(*kind, b'F' | b'A') && depth >= MAX_FIELD_NESTING {
            // An array of bytes has the same layout: a size, and then the contents.
            *kind = b'x';
            self.note("a header that nests too deeply".into());
        }
        match *kind {
            b'F' => self.table(depth),
            b'A' => self.array(depth),
            b'S' | b'x' => self.take_sized().map(drop),
            b'V' => Some(()),
            b't' | b'b' | b'B' => self.skip(1),
            b's' | b'u' | b'U' => self.skip(2),
            b'I' | b'i' | b'f' => self.skip(4),
            b'D' => self.skip(5),
            b'l' | b'L' | b'd' | b'T' => self.skip(8),
            _ => None,
        }
    }

    /// Puts a `?` in place of each byte that lapin could not read or write.
    fn short_text(&mut self) -> Option<()> {
        let size = self.take(1)?[0];
        let bytes = self.take(size.into())?;
        if str::from_utf8(bytes).is_ok() && !bytes.contains(&0) {
            return Some(());
        }
        self.note(bytes.escape_ascii().to_string());
        let mut mended = String::new();
        for chunk in bytes.utf8_chunks() {
            mended += &chunk.valid().replace('\0', "?");
            mended += &"?".repeat(chunk.invalid().len());
        }
        bytes.copy_from_slice(mended.as_bytes());
        Some(())
    }

    fn note(&mut self, original: String) {
        if self.originals.len() < MAX_ORIGINALS {
            self.originals.push(original);
        }
    }

    fn take(&mut self, count: usize) -> Option<&'a mut [u8]> {
        self.rest.split_off_mut(..count)
    }

    /// Takes what follows a size of four bytes.
    fn take_sized(&mut self) -> Option<&'a mut [u8]> {
        let size = u32::from_be_bytes(*self.take(4)?.first_chunk()?);
        self.take(size as usize)
    }

    fn skip(&mut self, count: usize) -> Option<()> {
        self.take(count).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use lapin::BasicProperties;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&[kind, 0, 1][..], &sized(payload), &[FRAME_END]].concat()
    }

    fn sized(bytes: &[u8]) -> Vec<u8> {
        [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat()
    }

    /// A header frame whose only property is a table with these entries.
    fn header_frame(entries: &[u8]) -> Vec<u8> {
        frame(FRAME_HEADER, &[&[0; BEFORE_PROPERTIES][..], &[0x20, 0], &sized(entries)].concat())
    }

    /// Passes the bytes through a mender, one at a time.
    fn mend(bytes: &[u8]) -> Vec<u8> {
        let mut mender = Mender::default();
        let mut received = BytesMut::new();
        let mut mended = BytesMut::new();
        for &byte in bytes {
            received.put_u8(byte);
            mender.move_frames(&mut received, &mut mended);
        }
        mended.to_vec()
    }

    fn properties(frame: &[u8]) -> BasicProperties {
        parse_properties(&frame[FRAME_START + BEFORE_PROPERTIES..]).unwrap().1
    }

    #[test]
    fn readable_frames_pass_unchanged() {
        let frames = [header_frame("\x03名S\0\0\0\x01\0".as_bytes()), frame(FRAME_BODY, b"\xff\0")];
        assert_eq!(mend(&frames.concat()), frames.concat());
    }

    #[test]
    fn a_name_is_mended_after_a_value_of_any_type() {
        let sizes = [("V", 0), ("tbB", 1), ("su", 2), ("IifSxAF", 4), ("D", 5), ("lLdT", 8)];
        for (kinds, size) in sizes {
            for kind in kinds.bytes() {
                let entries = [&[1, b'a', kind][..], &vec![0; size], b"\x03b\xff\0V"].concat();
                let headers = properties(&mend(&header_frame(&entries))).headers().clone().unwrap();
                assert!(headers.contains_key("b??"), "{}: {headers:?}", kind as char);
                let originals = AMQPValue::FieldArray(vec![text(r"b\xff\x00")].into());
                assert_eq!(headers.inner()[UNREADABLE_HEADER], originals);
            }
        }
    }

    #[test]
    fn headers_of_any_depth_can_be_read() {
        let mut entries = Vec::new();
        for depth in 1..MAX_FIELD_NESTING + 5 {
            entries = [&b"\x01aF"[..], &sized(&entries)].concat();
            let headers = properties(&mend(&header_frame(&entries))).headers().clone().unwrap();
            assert_eq!(headers.contains_key(UNREADABLE_HEADER), depth >= MAX_FIELD_NESTING);
        }
    }
}
