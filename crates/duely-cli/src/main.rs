//! The `duely` command.

fn main() {}
