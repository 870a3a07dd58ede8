//! Integer ids in free text.

use crate::array::Id;
use crate::{Result, bail, error};

/// Words that Python prints around lists of ids.
const WRAPPERS: [&str; 12] = [
    "array",
    "np.array",
    "np.int64",
    "np.uint64",
    "np.int32",
    "tensor",
    "tf.Tensor",
    "<tf.Tensor:",
    "numpy=array",
    ">",
    "set",
    "list",
];

fn is_separator(c: char) -> bool {
    c.is_whitespace() || ",;|[](){}\"'`“”‘’，；、\u{200b}\u{feff}".contains(c)
}

/// The pieces of `text` that should be ids.
pub(super) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    // What stands in `shape=(…)` is sizes, not ids.
    let stretches = text.split("shape=(").enumerate().map(|(number, stretch)| {
        stretch.split_once(')').filter(|_| number > 0).map_or(stretch, |(_, rest)| rest)
    });
    let tokens = stretches.flat_map(|stretch| stretch.split(is_separator));
    tokens.filter(|token| !token.is_empty() && !WRAPPERS.contains(token) && !token.starts_with("dtype="))
}

/// Whether a token starts as a number does, and so is meant as an id rather than as a heading.
pub(super) fn is_numeric(token: &str) -> bool {
    token.trim_start_matches(['-', '+', '−', '=']).starts_with(|c: char| c.is_numeric() || c == '.')
}

/// All ids in `text`.
pub(super) fn list(text: &str) -> Result<Vec<Id>> {
    for (index, stretch) in text.split('"').enumerate() {
        let ambiguous = |piece: &&str| is_grouped(piece, ',') && (index % 2 == 1 || piece.contains(",0"));
        if let Some(piece) = stretch.split([' ', '\t', ';', '\n']).find(ambiguous) {
            bail!(
                "{piece} could be one id with thousands separators, or several. Remove the commas, or add spaces after them"
            );
        }
    }
    super::check_count(tokens(text).count())?;
    tokens(text).map(parse).collect()
}

/// Whether `text` is digits in groups of three, as in `1,234,567`.
pub(super) fn is_grouped(text: &str, separator: char) -> bool {
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let Some((first, rest)) = text.trim_start_matches('-').split_once(separator) else { return false };
    (1..=3).contains(&first.len())
        && digits(first)
        && rest.split(separator).all(|group| group.len() == 3 && digits(group))
}

/// One id: decimal or hex, signed or unsigned. An unsigned one past 2^63 stands for the same 64 bits.
pub(super) fn parse(token: &str) -> Result<Id> {
    let text =
        token.trim_start_matches('=').trim_end_matches(['L', 'l']).replace('−', "-").to_ascii_lowercase();
    let (negative, text) =
        text.strip_prefix('-').map_or((false, text.trim_start_matches('+')), |rest| (true, rest));
    let (radix, digits) = text.strip_prefix("0x").map_or((10, text), |hex| (16, hex));
    if radix == 10 && digits.contains('e') && digits.replace(',', ".").parse::<f64>().is_ok() {
        bail!(
            "{token} is in scientific notation, so digits were lost. Copy the id as text; in a spreadsheet, format the column as Text before importing"
        );
    }
    // pandas writes `5.0` once a column has a blank, and by then an id past 2^53 is already rounded.
    let (digits, was_float) = digits
        .strip_suffix(".0")
        .or(digits.strip_suffix(".00"))
        .map_or((digits, false), |whole| (whole, true));
    let digits = digits.replace('_', "");
    if digits.is_empty() || !digits.chars().all(|c| c.is_digit(radix)) {
        bail!(
            "expected an integer id, found {token:?}{}",
            if token.contains("...") { ". The list was shortened when it was printed" } else { "" }
        );
    }
    let too_large = || error!("{token} does not fit in 64 bits, so it cannot be an id");
    let magnitude = u64::from_str_radix(&digits, radix).map_err(|_| too_large())?;
    if was_float && magnitude >= 1 << 53 {
        bail!("{token} was stored as a float, so digits were lost. Export the ids as integers or as text");
    }
    match negative {
        true => 0i64.checked_sub_unsigned(magnitude).map(Id::Int).ok_or_else(too_large),
        false => Ok(Id::Int(magnitude as i64)),
    }
}
