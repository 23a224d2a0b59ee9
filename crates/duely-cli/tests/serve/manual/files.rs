//! The blocks that a reader would save as a file.

use super::Page;
use crate::rig::{Site, in_repository, succeeds};
use std::fs;

/// A site with every variable that the manual's configuration names. Nothing calls these URLs.
fn site_with(config: &str) -> Site {
    let secret = format!("whsec_{}", "A".repeat(32));
    let site = Site::with_config(config)
        .variable("REDIS_PASSWORD", "a")
        .variable("SHOP_TOKEN", "b")
        .variable("METRICS_TOKEN", "c")
        .variable("PAID_HOOK_URL", "http://127.0.0.1/paid")
        .variable("PAID_HOOK_SECRET", &secret)
        .variable("WEBHOOK_SECRET", &secret)
        .variable("OPS_ROBOT_URL", "http://127.0.0.1/robot/send?access_token=d")
        .variable("OPS_ROBOT_SECRET", "e")
        .variable("AMQP_URL", "amqp://127.0.0.1");
    site.write("alertmanager.md.j2", Page::read("docs/delivery.md").code("jinja").concat());
    site
}

#[test]
fn the_sample_and_every_toml_block_are_valid() {
    let sample = fs::read_to_string(in_repository("deploy/duely.toml")).unwrap();
    for config in Page::all().iter().flat_map(|page| page.code("toml")).chain([sample]) {
        let valid = (0, "the configuration is valid (duely.toml)\n".into());
        assert_eq!(site_with(&config).check(&[]), valid, "{config}");
    }
}

#[test]
fn every_python_block_passes_ruff_and_mypy() {
    let site = Site::new();
    for code in Page::all().iter().flat_map(|page| page.code("python")) {
        site.write("block.py", code);
        succeeds(site.tool("ruff").args(["check", "--no-cache", "block.py"]));
        succeeds(site.tool("ruff").args(["format", "--no-cache", "--diff", "block.py"]));
        succeeds(site.tool("mypy").args(["--strict", "block.py"]));
    }
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    let doctests = fs::read_to_string(in_repository("examples/tests/manual.rs")).unwrap();
    for page in Page::all().iter().filter(|page| !page.code("rust").is_empty()) {
        let included = doctests.contains(&format!("\"../../{}\"", page.path));
        assert!(included, "add {} to examples/tests/manual.rs", page.path);
    }
}
