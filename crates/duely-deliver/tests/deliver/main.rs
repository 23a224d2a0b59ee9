//! Delivery to mock receivers on a test clock, and the relay on a real broker.

mod configuration;
mod digests;
mod long_messages;
mod relay;
mod rig;
mod robots;
mod secrets;
mod templates;
mod webhooks;
