//! `duely serve`, as a real process.

mod access;
mod config;
mod delivery;
mod expiry;
mod lifetime;
mod outsiders;
mod rig;
mod robots;
