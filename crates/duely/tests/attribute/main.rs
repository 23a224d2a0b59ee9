//! `#[listener]`: what it builds, and what it refuses to compile.

mod discovery;
mod shapes;
mod spawned;

#[test]
fn a_mistake_is_a_compile_error_that_points_at_it() {
    trybuild::TestCases::new().compile_fail("tests/attribute/mistakes/*.rs");
}
