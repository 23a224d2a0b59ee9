//! Job ids: chosen by the caller, generated, or derived from the payload.

use crate::model::time::Millis;
use data_encoding::{BASE32_DNSSEC, HEXLOWER};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;

/// An id as the stores see it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Handle {
    /// Says where the job was first put, so that finding it needs no index.
    Generated {
        due: Millis,
        serial: u64,
    },
    Chosen(String),
}

/// Starts a generated handle's bytes. No UTF-8 text holds it.
const GENERATED: u8 = 0xff;
/// The bytes of a due time, and of that with a serial.
const DUE: usize = 6;
const SPOT: usize = DUE + 7;
/// The bytes of a generated id: a due time, a serial and its queue's mark. In base 32 they take [`SPELLED`].
const ID: usize = SPOT + 3;
const SPELLED: usize = 26;
/// The bytes that an address adds to an id: a serial and its queue's mark.
const SUFFIX: usize = 7 + 3;

impl Handle {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Chosen(id) => id.as_bytes().to_vec(),
            Self::Generated { due, serial } => [&[GENERATED][..], &spot(*due, *serial)].concat(),
        }
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        match bytes {
            [GENERATED, spot @ ..] if spot.len() == SPOT => Self::from_spot(spot),
            text => Self::Chosen(String::from_utf8_lossy(text).into_owned()),
        }
    }

    fn from_spot(spot: &[u8]) -> Self {
        Self::Generated { due: number(&spot[..DUE]), serial: number(&spot[DUE..SPOT]) }
    }
}

fn spot(due: Millis, serial: u64) -> [u8; SPOT] {
    let mut spot = [0; SPOT];
    spot[..DUE].copy_from_slice(&due.to_be_bytes()[2..]);
    spot[DUE..].copy_from_slice(&serial.to_be_bytes()[1..]);
    spot
}

/// Reads a big-endian number of up to eight bytes.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Turns one queue's handles into ids and back.
///
/// A generated id ends in a mark of its queue. Serials are unique only within a queue, and a job
/// imported from another must not be taken for one of ours.
#[derive(Clone, Copy)]
pub(crate) struct Spelling([u8; 3]);

impl Spelling {
    pub(crate) fn new(namespace: &str, queue: &str) -> Self {
        let hash = Sha256::digest(format!("{namespace}/{queue}"));
        Self([hash[0], hash[1], hash[2]])
    }

    pub(crate) fn id(self, handle: &Handle) -> String {
        match handle {
            Handle::Chosen(id) => id.clone(),
            Handle::Generated { due, serial } => {
                let mut bytes = [0; ID];
                bytes[..SPOT].copy_from_slice(&spot(*due, *serial));
                bytes[SPOT..].copy_from_slice(&self.0);
                BASE32_DNSSEC.encode(&bytes)
            }
        }
    }

    pub(crate) fn handle(self, id: String) -> Handle {
        let mut bytes = [0; ID];
        if id.len() == SPELLED && BASE32_DNSSEC.decode_mut(id.as_bytes(), &mut bytes).is_ok() {
            let handle = Handle::from_spot(&bytes);
            if self.id(&handle) == id {
                return handle;
            }
        }
        Handle::Chosen(id)
    }

    /// The name of one record. An id can have several: dead ones, a running one and its successor.
    pub(crate) fn address(self, id: &str, serial: u64) -> String {
        let mut suffix = [0; SUFFIX];
        suffix[..7].copy_from_slice(&serial.to_be_bytes()[1..]);
        suffix[7..].copy_from_slice(&self.0);
        let mut address = String::with_capacity(id.len() + 1 + BASE32_DNSSEC.encode_len(SUFFIX));
        address.push_str(id);
        address.push('@');
        BASE32_DNSSEC.encode_append(&suffix, &mut address);
        address
    }

    /// The id and the serial, if the text is an address in this queue.
    pub(crate) fn split_address(self, text: &str) -> Option<(&str, u64)> {
        let (id, suffix) = text.rsplit_once('@')?;
        let bytes: [u8; SUFFIX] = BASE32_DNSSEC.decode(suffix.as_bytes()).ok()?.try_into().ok()?;
        let serial = number(&bytes[..7]);
        (serial < 1 << 53 && self.address(id, serial) == text).then_some((id, serial))
    }
}

/// An id for the copies of one message, which no single queue can generate.
pub(crate) fn random() -> String {
    let time = crate::model::time::system_micros().to_be_bytes();
    BASE32_DNSSEC.encode(&[&time[1..], &fastrand::u64(..).to_be_bytes()].concat())
}

/// The handle of the record which says that a job with this one was once taken in.
pub(crate) fn receipt(handle: &Handle) -> Handle {
    let hash = Sha256::digest(handle.to_bytes());
    Handle::Chosen(format!("duely-once:{}", HEXLOWER.encode(&hash[..16])))
}

/// The id of a `unique` job. Stored ids depend on this hash, so it can never change.
pub(crate) fn unique(key: Option<&str>, payload: &[u8]) -> String {
    let key = key.unwrap_or_default();
    let mut hash = Sha256::new();
    hash.update((key.len() as u32).to_be_bytes());
    hash.update(key);
    match serde_json::from_slice::<&RawValue>(payload) {
        Ok(json) if json.get().starts_with(['{', '[']) => hash_sorted(json.get(), 32, &mut hash),
        _ => hash.update(payload),
    }
    format!("u-{}", HEXLOWER.encode(&hash.finalize()[..16]))
}

/// Hashes JSON without its white space and with each map's entries sorted. Numbers stay as
/// written: parsed as floats, two long ones would become one job.
fn hash_sorted(json: &str, depth: u8, hash: &mut Sha256) {
    let (brackets, entries) = match json.as_bytes()[0] {
        b'{' if depth > 0 => (
            b"{}",
            serde_json::from_str::<BTreeMap<String, &RawValue>>(json)
                .map(|map| map.into_iter().map(|(name, value)| (Some(name), value)).collect()),
        ),
        b'[' if depth > 0 => (
            b"[]",
            serde_json::from_str::<Vec<&RawValue>>(json)
                .map(|list| list.into_iter().map(|value| (None, value)).collect::<Vec<_>>()),
        ),
        _ => return hash.update(json),
    };
    let Ok(entries) = entries else { return hash.update(json) };
    hash.update(&brackets[..1]);
    for (index, (name, value)) in entries.into_iter().enumerate() {
        hash.update(if index > 0 { "," } else { "" });
        if let Some(name) = name {
            hash.update(format!("{}:", serde_json::Value::String(name)));
        }
        hash_sorted(value.get(), depth - 1, hash);
    }
    hash.update(&brackets[1..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unique_ids_match_their_test_vectors() {
        assert_eq!(unique(None, b"hello"), "u-44c0a0d0ddc9808a27834e778f82623f");
        let sorted = "u-6bdf71d005d2ff1de1d415f3a3e997e5";
        assert_eq!(unique(Some("k"), br#"{"a":[1,{"x":2,"y":3}],"b":"c"}"#), sorted);
        assert_eq!(unique(Some("k"), br#"{ "b": "c", "a": [1, {"y":3,"x":2}] }"#), sorted);
    }

    #[test]
    fn unique_ids_tell_apart_long_numbers_and_keys() {
        assert_ne!(
            unique(None, b"[100000000000000000001]"),
            unique(None, b"[100000000000000000002]")
        );
        assert_ne!(unique(Some("a"), b"bc"), unique(Some("ab"), b"c"));
    }

    #[test]
    fn an_address_means_a_record_only_in_its_own_queue() {
        let ours = Spelling::new("default", "a");
        let address = ours.address("ann@example.com", 7);
        assert_eq!(ours.split_address(&address), Some(("ann@example.com", 7)));
        assert_eq!(ours.split_address("ann@example.com"), None);
        assert_eq!(Spelling::new("default", "b").split_address(&address), None);
    }

    #[test]
    fn a_generated_id_is_plain_text_to_every_other_queue() {
        let ours = Spelling::new("default", "a");
        let theirs = Spelling::new("default", "b");
        let handle = Handle::Generated { due: 1_800_000_000_000, serial: 1_800_000_000_000_007 };
        let id = ours.id(&handle);
        assert_eq!(ours.handle(id.clone()), handle);
        assert_eq!(Handle::from_bytes(&handle.to_bytes()), handle);
        assert_eq!(theirs.handle(id.clone()), Handle::Chosen(id.clone()));
        assert_eq!(ours.handle(id.to_uppercase()), Handle::Chosen(id.to_uppercase()));
    }
}
