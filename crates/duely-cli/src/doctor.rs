//! `duely doctor`.

use crate::options::Global;
use crate::{output, table};
use anyhow::{Result, ensure};
use duely::Level;

pub(crate) async fn run(global: &Global) -> Result<()> {
    let findings = global.connect().await?.doctor().await?;
    let problems = findings.iter().filter(|finding| finding.level == Level::Problem).count();
    let printed = match global.json {
        true => output::json_lines(findings),
        false => output::write(table::align(findings.into_iter().flat_map(|it| {
            let advice = it.advice.map(|advice| [String::new(), String::new(), advice]);
            [[it.level.to_string(), it.subject, it.found]].into_iter().chain(advice)
        }))),
    };
    ensure!(problems == 0, "found {problems} problem{}", if problems == 1 { "" } else { "s" });
    printed
}
