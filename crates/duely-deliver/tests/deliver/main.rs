//! Delivery to mock receivers on a test clock, and the relay on a real broker.

mod answers;
mod configuration;
mod digests;
mod escaping;
mod long_messages;
mod overload;
mod relay;
mod rig;
mod robots;
mod secrets;
mod template_limits;
mod templates;
mod webhooks;
