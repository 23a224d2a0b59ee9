//! Real servers on loopback for Duely's tests.
