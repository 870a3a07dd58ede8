//! Values in the cells of a grid. Colour is blue below zero and orange above, which the common kinds of colour
//! blindness tell apart.

use ckptscope::array::{DType, Scalar};
use ckptscope::text;
use yew::prelude::*;

/// Significant digits in a cell.
pub const DIGITS: usize = 4;
/// The most characters of a string that a cell shows.
const LONGEST_TEXT: usize = 60;

/// The width in pixels of a cell that holds so many characters.
pub fn width(characters: usize) -> u32 {
    15 + 22 * characters as u32 / 3
}

/// The characters that a cell needs for `value`. All floats of a type need the same, so that scrolling moves no
/// column, and other values are never rounded.
pub fn length(dtype: DType, value: Scalar<'_>) -> usize {
    match value {
        _ if dtype == DType::Float64 => "-1.234e-100".len(),
        _ if dtype.is_float() => "-1.234e-10".len(),
        Scalar::Bytes(bytes) => bytes.len().min(LONGEST_TEXT),
        _ => value.to_string().len(),
    }
}

/// The width of columns whose cells need these [`length`]s.
pub fn column_width(lengths: impl Iterator<Item = usize>) -> u32 {
    width(lengths.fold("-1.234e-10".len(), usize::max))
}

/// `number` to [`DIGITS`] digits. If that rounds it, it keeps its trailing zeros and never reads as a whole number.
pub fn short(number: f64) -> String {
    let scientific = format!("{number:.*e}", DIGITS - 1);
    let Some(exponent) = scientific.split_once('e').and_then(|(_, exponent)| exponent.parse::<i32>().ok())
    else {
        return Scalar::F64(number).to_string();
    };
    match (scientific.parse() == Ok(number), exponent) {
        (true, -3..=5) => number.to_string(),
        (true, _) => format!("{number:e}"),
        (false, -3..=2) => format!("{number:.*}", (DIGITS as i32 - 1 - exponent) as usize),
        (false, _) => scientific,
    }
}

/// The size at which colour is strongest: a round number above nearly all of `values`, so that one absurd value
/// does not wash out the rest, and scrolling seldom changes it.
pub fn scale<'a>(values: impl Iterator<Item = Scalar<'a>>) -> f64 {
    let mut sizes: Vec<f64> = values
        .filter_map(Scalar::to_f64)
        .map(f64::abs)
        .filter(|size| size.is_finite() && *size > 0.0)
        .collect();
    let rank = sizes.len() * 97 / 100;
    let size = if sizes.is_empty() { 1.0 } else { *sizes.select_nth_unstable_by(rank, f64::total_cmp).1 };
    let power = 10f64.powf(size.log10().floor());
    [1.0, 2.0, 5.0].map(|step| step * power).into_iter().find(|round| *round >= size).unwrap_or(10.0 * power)
}

/// The class and the style that colour a cell by `number`.
pub fn tint(number: f64, scale: f64) -> (&'static str, Option<String>) {
    let class = if number < 0.0 { "cell below" } else { "cell above" };
    match number.is_finite() {
        true => (class, Some(format!("--strength:{:.2}", (number.abs() / scale).min(1.0)))),
        false => ("cell not-finite", None),
    }
}

/// One value in a grid.
pub fn draw(value: Scalar<'_>, scale: f64) -> Html {
    let shown = match value {
        // A float32 is exact if its own shortest spelling is, as with 0.1.
        Scalar::F32(number) => short(number.to_string().parse().unwrap_or(number.into())),
        Scalar::F64(number) => short(number),
        Scalar::Bytes(_) => {
            let full = value.to_string();
            let (start, rest) = full.split_at(full.floor_char_boundary(LONGEST_TEXT));
            format!("{}{}", text::printable(start), if rest.is_empty() { "" } else { "…" })
        }
        _ => value.to_string(),
    };
    let (class, style) = value.to_f64().map_or(("cell text", None), |number| tint(number, scale));
    html! { <div {class} role="gridcell" {style}>{ shown }</div> }
}

/// What a grid of floats says under itself.
pub fn rounding_note() -> Html {
    html! { <span class="aside">{ format!("Rounded to {DIGITS} digits; a selected row is exact.") }</span> }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg_attr(target_arch = "wasm32", wasm_bindgen_test::wasm_bindgen_test)]
    #[cfg_attr(not(target_arch = "wasm32"), test)]
    fn a_rounded_number_never_looks_exact() {
        let rounded = [0.050_000_3, -0.000_641_27, 28_471.3, 999.96, -139.01, -3.3421e-10, f64::MAX];
        assert_eq!(
            rounded.map(short),
            ["0.05000", "-6.413e-4", "2.847e4", "1.000e3", "-139.0", "-3.342e-10", "1.798e308"]
        );
        let exact = [0.05, 0.0, 28_470.0, 1e38, 1e-4, f64::NEG_INFINITY, f64::NAN];
        assert_eq!(exact.map(short), ["0.05", "0", "28470", "1e38", "1e-4", "-Infinity", "NaN"]);
    }
}
