//! `duely serve`, as a real process, and the manual that describes the binary.

mod access;
mod config;
mod costs;
mod declared;
mod delivery;
mod expiry;
mod lifetime;
mod manual;
mod memory;
mod outsiders;
mod rabbitmq;
mod rig;
mod robots;
