//! Payloads as bytes: text for `String`, raw for `Bytes`, JSON for every other type.

use crate::{Error, Result};
use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use std::any::{Any, TypeId};

/// What a queue of `T` can send: a `T` or a reference to one, `&str` for `String`, and slices or
/// vectors of bytes for [`Bytes`].
///
/// ```
/// # #[tokio::main] async fn main() -> duely::Result<()> {
/// # let duely = duely::Duely::connect("memory://").await?;
/// duely.queue::<String>("mail").send("plain text").await?;
/// duely.queue::<duely::Bytes>("scans").send(vec![0xff, 0xd8]).await?;
/// duely.queue::<(u64, bool)>("orders").send(&(7, true)).await?; // As JSON: [7,true]
/// # Ok(()) }
/// ```
#[diagnostic::on_unimplemented(
    message = "a queue of `{T}` cannot send `{Self}`",
    note = "pass a `&{T}`, and derive `serde::Serialize` for it"
)]
pub trait Payload<T> {
    #[doc(hidden)]
    fn encode(self) -> Result<Bytes>;
}

impl<T: Serialize + 'static> Payload<T> for &T {
    fn encode(self) -> Result<Bytes> {
        let any: &dyn Any = self;
        if let Some(text) = any.downcast_ref::<String>() {
            Ok(Bytes::copy_from_slice(text.as_bytes()))
        } else if let Some(bytes) = any.downcast_ref::<Bytes>() {
            Ok(bytes.clone())
        } else {
            let json = serde_json::to_vec(self).map_err(Error::invalid);
            Ok(json.map_err(|error| error.context("cannot write the payload as JSON"))?.into())
        }
    }
}

impl<T: Serialize + 'static> Payload<T> for T {
    fn encode(self) -> Result<Bytes> {
        <&T as Payload<T>>::encode(&self)
    }
}

impl Payload<String> for &str {
    fn encode(self) -> Result<Bytes> {
        Ok(Bytes::copy_from_slice(self.as_bytes()))
    }
}

impl Payload<Bytes> for &[u8] {
    fn encode(self) -> Result<Bytes> {
        Ok(Bytes::copy_from_slice(self))
    }
}

impl Payload<Bytes> for Vec<u8> {
    fn encode(self) -> Result<Bytes> {
        Ok(self.into())
    }
}

pub(crate) fn decode<T: DeserializeOwned + 'static>(payload: &Bytes) -> Result<T> {
    let raw: Box<dyn Any> = if TypeId::of::<T>() == TypeId::of::<String>() {
        Box::new(String::from_utf8(payload.to_vec()).map_err(undecodable::<T>)?)
    } else if TypeId::of::<T>() == TypeId::of::<Bytes>() {
        Box::new(payload.clone())
    } else {
        // A schedule's tick has no payload, and must reach a `Job<()>`.
        let json = if payload.is_empty() { &b"null"[..] } else { payload };
        return serde_json::from_slice(json).map_err(undecodable::<T>);
    };
    Ok(*raw.downcast().expect("the type was compared above"))
}

fn undecodable<T>(cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!(
        "cannot decode the payload as `{}`: {cause}",
        std::any::type_name::<T>()
    ))
}

pub(crate) type Headers = std::collections::BTreeMap<String, String>;

/// A JSON object, or no bytes at all for the usual job that has no headers.
pub(crate) fn encode_headers(headers: &Headers) -> Bytes {
    if headers.is_empty() {
        return Bytes::new();
    }
    serde_json::to_vec(headers).expect("a map of strings is JSON").into()
}

pub(crate) fn decode_headers(bytes: &[u8]) -> Headers {
    if bytes.is_empty() {
        Headers::new()
    } else {
        serde_json::from_slice(bytes).unwrap_or_default()
    }
}
