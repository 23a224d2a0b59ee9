//! The Markdown table.

use crate::row::{Bound, Row};
use crate::trial::Trial;
use crate::trials::Trials;

/// Prints the table and any errors, and says whether every row could be measured.
pub fn print(rows: &[Row], trials: &Trials) -> bool {
    println!("| Row | Unit | Duely | Beside | Ratio | Target | Result |");
    println!("|---|---|--:|---|--:|--:|---|");
    let failures = rows.iter().filter(|row| !print_row(row, trials)).count();
    println!();
    for record in &trials.records {
        for error in &record.errors {
            println!("- A run of {}: {error}.", record.label);
        }
    }
    failures == 0
}

fn print_row(row: &Row, trials: &Trials) -> bool {
    let median = |trial| trials.record(trial).median(row.figure.name);
    let ours = median(&row.duely);
    let ratios: Vec<_> = row.rivals.iter().map(|rival| Some(ours? / median(rival)?)).collect();
    let judged = if ratios.is_empty() { vec![ours] } else { ratios.clone() };

    // A peer may lose a run and be judged on the rest. Duely may not.
    let measured = trials.record(&row.duely).errors.is_empty() && !judged.contains(&None);
    let result = match row.target {
        _ if !measured => "**failed**",
        Some(target) if judged.iter().flatten().all(|&value| target.is_met_by(value)) => "met",
        Some(_) => "**missed**",
        None => "",
    };
    let times = if ratios.is_empty() { "" } else { "×" };
    let target = match row.target {
        Some(Bound::AtLeast(bound)) => format!("≥ {bound}{times}"),
        Some(Bound::AtMost(bound)) => format!("≤ {bound}{times}"),
        None => String::new(),
    };
    let beside: Vec<_> =
        row.rivals.iter().map(|rival| describe(row, rival, median(rival))).collect();
    let ratios: Vec<_> = ratios.into_iter().map(|ratio| number(ratio) + times).collect();
    let beside = beside.join("; ");
    let ratios = ratios.join("; ");
    let name = &row.name;
    let unit = row.figure.unit;
    let ours = number(ours);
    println!("| {name} | {unit} | {ours} | {beside} | {ratios} | {target} | {result} |");
    measured
}

fn describe(row: &Row, rival: &Trial, value: Option<f64>) -> String {
    let name = if rival.system == row.duely.system { "itself" } else { rival.system.name };
    let mut text = format!("{name} {}", number(value));
    if rival.plan.jobs != row.duely.plan.jobs {
        text += &format!(" ({} jobs)", grouped(rival.plan.jobs));
    }
    text
}

/// About three significant digits, which is more than the noise leaves.
fn number(value: Option<f64>) -> String {
    match value {
        None => "?".into(),
        Some(value) if value < 10.0 => format!("{value:.2}"),
        Some(value) if value < 100.0 => format!("{value:.1}"),
        Some(value) => {
            let step = 10_f64.powf(value.log10().floor() - 2.0);
            grouped(((value / step).round() * step) as u64)
        }
    }
}

fn grouped(n: u64) -> String {
    if n < 1000 { n.to_string() } else { format!("{},{:03}", grouped(n / 1000), n % 1000) }
}
