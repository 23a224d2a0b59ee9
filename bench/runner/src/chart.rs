//! A bar for each row that has a peer: how many times better Duely is than the best of them.

use crate::row::Row;
use crate::trials::Trials;
use std::fmt::Write;

const WIDTH: f64 = 760.0;
const LINE: f64 = 20.0;
/// Where 1× lies, and how far each doubling reaches.
const LEVEL: f64 = 300.0;
const DOUBLING: f64 = 60.0;
const STYLE: &str = "text{font:12px sans-serif;fill:#1f2933;dominant-baseline:middle}";

pub fn svg(rows: &[Row], trials: &Trials) -> String {
    let bars: Vec<_> = rows.iter().filter_map(|row| Some((row, lead(row, trials)?))).collect();
    let height = LINE * (bars.len() as f64 + 3.0);
    let x = |times: f64| LEVEL + DOUBLING * times.log2();
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' width='{WIDTH}'>\n\
         <style>{STYLE}</style><rect width='100%' height='100%' fill='#fff'/>\n\
         <text x='10' y='14' style='font-weight:bold'>Times better than the best peer</text>\n"
    );
    for times in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0] {
        let x = x(times);
        let colour = if times == 1.0 { "#1f2933" } else { "#d9dee3" };
        let _ = writeln!(
            svg,
            "<path d='M{x} 40V{height}' stroke='{colour}'/>\
             <text x='{x}' y='30' text-anchor='middle'>{times}×</text>"
        );
    }
    for (index, (row, (times, peer))) in bars.into_iter().enumerate() {
        let y = LINE * (index as f64 + 2.5);
        let end = x(times);
        let colour = if times >= 1.0 { "#2f6fde" } else { "#d9480f" };
        let _ = writeln!(
            svg,
            "<text x='10' y='{y}'>{}</text>\
             <path d='M{LEVEL} {y}H{end:.0}' stroke='{colour}' stroke-width='13'/>\
             <text x='{:.0}' y='{y}'>{times:.2}× {peer}</text>",
            row.name,
            end.max(LEVEL) + 6.0,
        );
    }
    svg + "</svg>\n"
}

/// Duely's lead over the best peer, and that peer's name.
fn lead(row: &Row, trials: &Trials) -> Option<(f64, &'static str)> {
    let median = |trial| trials.record(trial).median(row.figure.name);
    let ours = median(&row.duely)?;
    let peers = row.rivals.iter().filter(|rival| !rival.system.is_duely());
    let leads = peers.filter_map(|peer| {
        let ratio = ours / median(peer)?;
        Some((if row.figure.name == "rate" { ratio } else { ratio.recip() }, peer.system.name))
    });
    leads.min_by(|a, b| a.0.total_cmp(&b.0))
}
