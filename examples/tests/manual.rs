//! Makes a doctest of each Rust block in the manual.
#![cfg(doctest)]

#[doc = include_str!("../../docs/concepts.md")]
mod concepts {}

#[doc = include_str!("../../docs/listeners.md")]
mod listeners {}

#[doc = include_str!("../../docs/limits.md")]
mod limits {}

#[doc = include_str!("../../docs/delivery.md")]
mod delivery {}

#[doc = include_str!("../../docs/relay.md")]
mod relay {}

#[doc = include_str!("../../docs/http.md")]
mod http {}

#[doc = include_str!("../../README.md")]
mod readme {}
