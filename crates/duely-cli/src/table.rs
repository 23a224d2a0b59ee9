//! Rows in aligned columns.

use crate::options::Global;
use crate::output;
use crate::text::escape;
use anyhow::Result;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// Prints `items` as JSON Lines, or as a table. With no items, `none` says so on stderr.
pub(crate) fn print<T: Serialize, const N: usize>(
    global: &Global,
    items: &[T],
    none: &str,
    titles: [&str; N],
    row: impl Fn(&T) -> [String; N],
) -> Result<()> {
    if global.json {
        return output::json_lines(items);
    }
    print_rows(none, titles, items.iter().map(row).collect())
}

/// Prints a table. With no rows, `none` says so on stderr.
pub(crate) fn print_rows<const N: usize>(
    none: &str,
    titles: [&str; N],
    rows: Vec<[String; N]>,
) -> Result<()> {
    if rows.is_empty() {
        output::note(none);
        return Ok(());
    }
    output::write(align([titles.map(String::from)].into_iter().chain(rows)))
}

/// Lays out rows. A column whose first cell starts with `>` is set to the right.
pub(crate) fn align<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| escape(&cell))).collect();
    let Some(titles) = rows.first_mut() else { return String::new() };
    let to_right = titles.each_ref().map(|title| title.starts_with('>'));
    for title in titles {
        *title = title.trim_start_matches('>').into();
    }
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).max().unwrap_or_default()
    });
    let mut table = String::new();
    for row in rows {
        let last = row.iter().rposition(|cell| !cell.is_empty()).unwrap_or_default();
        for (column, cell) in row.iter().enumerate().take(last + 1) {
            let padding = || " ".repeat(widths[column] - cell.width());
            table += &match (to_right[column], column == last) {
                (true, true) => format!("{}{cell}\n", padding()),
                (true, false) => format!("{}{cell}  ", padding()),
                (false, true) => format!("{cell}\n"),
                (false, false) => format!("{cell}{}  ", padding()),
            };
        }
    }
    table
}

/// The start of a long text, for a column that only hints at it.
pub(crate) fn excerpt(bytes: &[u8]) -> String {
    const WIDTH: usize = 40;
    let mut text = escape(&crate::text::payload(&bytes[..bytes.len().min(8 * WIDTH)]));
    if text.width() > WIDTH || bytes.len() > 8 * WIDTH {
        while text.width() > WIDTH - 3 {
            text.pop();
        }
        text += "...";
    }
    text
}
