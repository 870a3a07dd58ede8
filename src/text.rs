//! Numbers and names as people read them, shared by the page and the command.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

/// `1234567` as `1,234,567`.
pub fn count(n: u64) -> String {
    let digits = n.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 row`, `2 rows`.
pub fn counted(n: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(n), if n == 1 { "" } else { "s" })
}

/// A size in decimal units, to three digits.
pub fn bytes(n: u64) -> String {
    let mut value = n as f64;
    for unit in ["B", "kB", "MB", "GB", "TB", "PB"] {
        if value < 999.5 {
            let decimals = if unit == "B" || value >= 99.95 { 0 } else { 1 + usize::from(value < 9.995) };
            return format!("{value:.decimals$} {unit}");
        }
        value /= 1000.0;
    }
    format!("{value:.1} EB")
}

/// `part` as a percentage of `whole`. Only none reads 0% and only all reads 100%.
pub fn percent(part: u64, whole: u64) -> String {
    let share = 100.0 * part as f64 / whole.max(1) as f64;
    match share {
        _ if part == 0 => "0%".into(),
        _ if part == whole => "100%".into(),
        ..0.1 => "<0.1%".into(),
        99.9..=100.0 => ">99.9%".into(),
        _ => format!("{share:.1}%"),
    }
}

/// The shortest form that reads back the same.
pub(crate) fn float(value: f64) -> impl Display {
    fmt::from_fn(move |f| match value {
        f64::INFINITY => f.write_str("Infinity"),
        f64::NEG_INFINITY => f.write_str("-Infinity"),
        _ => write!(f, "{value:?}"),
    })
}

/// A computed figure to `digits` significant digits. Stored values are never rounded.
pub fn rounded(value: f64, digits: usize) -> String {
    // The largest numbers round up to infinity.
    let rounded = format!("{value:.*e}", digits - 1)
        .parse()
        .ok()
        .filter(|rounded: &f64| rounded.is_finite())
        .unwrap_or(value);
    let short = float(rounded).to_string();
    short.strip_suffix(".0").unwrap_or(&short).to_owned()
}

/// What to call a checkpoint beside the others of its run: its step, or failing that its label.
pub fn step(label: &str, step: Option<u64>) -> String {
    step.map_or_else(|| label.into(), count)
}

/// `[2, 3]`.
pub fn shape(dims: &[impl Display]) -> String {
    format!("[{}]", join(dims))
}

/// The items with commas between them.
pub fn join(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut joined = String::new();
    for (number, item) in items.into_iter().enumerate() {
        joined += if number > 0 { ", " } else { "" };
        // Writing to a `String` cannot fail.
        _ = write!(joined, "{item}");
    }
    joined
}

/// The first few items, and how many more there are.
pub fn examples(items: &[impl Display]) -> String {
    const SHOWN: usize = 5;
    match items.len().saturating_sub(SHOWN) {
        0 => join(items),
        more => format!("{} and {} more", join(&items[..SHOWN]), count(more as u64)),
    }
}

/// Where `name` is among `names`: as it is, or else in another letter case if only one fits.
pub(crate) fn position_of_name(names: &[&str], name: &str) -> Option<usize> {
    let name_lower = name.trim().to_lowercase();
    let mut loose = (0..names.len()).filter(|position| names[*position].to_lowercase() == name_lower);
    names.iter().position(|other| *other == name).or_else(|| loose.next().filter(|_| loose.next().is_none()))
}

/// Whether a character would drive a terminal or reorder the text around it.
pub fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether `text` is printable ASCII, which is quicker to tell than that it has no [hidden](is_hidden) character.
pub(crate) fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte))
}

/// Spells out the characters that are [hidden](is_hidden).
pub fn printable(text: &str) -> Cow<'_, str> {
    if is_plain(text) || !text.contains(is_hidden) {
        return text.into();
    }
    text.chars().map(|c| if is_hidden(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Bytes as lower-case hex.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        assert_eq!(count(1_234_567), "1,234,567");
        assert_eq!([bytes(999), bytes(999_999), bytes(20_480_000)], ["999 B", "1.00 MB", "20.5 MB"]);
        assert_eq!([percent(1, 10_000), percent(9_999, 10_000)], ["<0.1%", ">99.9%"]);
        assert_eq!([rounded(0.123456, 3), rounded(2.0, 3), rounded(1.2345e38, 3)], ["0.123", "2", "1.23e38"]);
    }

    #[test]
    fn escapes_stay_text() {
        assert_eq!(printable("a\x1b[2J\u{202e}用"), "a\\u{1b}[2J\\u{202e}用");
    }
}
