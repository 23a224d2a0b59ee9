//! The listener attribute of Duely.
