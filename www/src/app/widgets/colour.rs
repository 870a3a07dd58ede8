//! Cells coloured by value: blue below zero and orange above, which the common kinds of colour blindness tell apart.

use ckptscope::array::Scalar;
use ckptscope::text;
use yew::prelude::*;

/// Significant digits in a cell of a grid.
pub const DIGITS: usize = 4;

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

/// One value in a grid.
pub fn cell(value: Scalar<'_>, scale: f64) -> Html {
    let shown = match value {
        Scalar::F32(_) | Scalar::F64(_) => text::rounded(value.to_f64().unwrap_or_default(), DIGITS),
        Scalar::Bytes(bytes) => {
            text::printable(&Scalar::Bytes(bytes).to_string().chars().take(60).collect::<String>()).into()
        }
        _ => value.to_string(),
    };
    let (class, strength) = match value.to_f64() {
        Some(number) if !number.is_finite() => ("cell not-finite", None),
        Some(number) => {
            (if number < 0.0 { "cell below" } else { "cell above" }, Some((number.abs() / scale).min(1.0)))
        }
        None => ("cell text", None),
    };
    html! { <div {class} role="gridcell" style={strength.map(|strength| format!("--strength:{strength:.2}"))}>{ shown }</div> }
}

pub fn legend() -> Html {
    html! {
        <span class="legend muted">
            { "negative" }<span class="ramp" />{ "positive, up to the ± in each heading. " }
            { format!("Cells show {DIGITS} digits; select a row for exact values.") }
        </span>
    }
}
