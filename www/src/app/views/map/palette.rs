//! From a drawing's colours to those on the screen, and their legend.

use ckptscope::job::map::{Drawing, Legend};
use ckptscope::text;
use yew::prelude::*;

use crate::app::widgets;

pub type Rgb = [u8; 3];

const PLAIN: Rgb = [0x3d, 0x84, 0xf0];
/// For a row that has no colour where others do.
const UNCOLOURED: Rgb = [0x8d, 0x97, 0xa5];
/// They differ in lightness as well as in hue, and show on a light and on a dark page.
const CLASSES: [Rgb; 10] = [
    [0x2f, 0x76, 0xe4],
    [0xf0, 0x8c, 0x1e],
    [0x1f, 0xb0, 0x8c],
    [0xd6, 0x33, 0x6c],
    [0x8a, 0x63, 0xd9],
    [0xb5, 0xbd, 0x22],
    [0x4c, 0xc4, 0xee],
    [0x9c, 0x5a, 0x2c],
    [0xf5, 0x9a, 0xc8],
    [0x4d, 0x7a, 0x55],
];
/// From the least figure to the greatest.
const RAMP: [Rgb; 4] = [[0x5b, 0x3f, 0xc4], [0x2a, 0x8f, 0xd0], [0x3c, 0xbb, 0x75], [0xf0, 0xb4, 0x1e]];

pub struct Palette {
    legend: Legend,
    /// The least and the greatest figure in view.
    range: Option<[f64; 2]>,
    has_uncoloured: bool,
}

pub fn css([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

impl Palette {
    pub fn of(drawing: &Drawing) -> Self {
        let cells = drawing.density.iter().flat_map(|density| density.colours.iter().zip(&density.counts));
        let cells = cells.filter(|(_, count)| **count > 0).map(|(colour, _)| *colour);
        let colours = cells.chain(drawing.points.iter().map(|point| point.colour.unwrap_or(f64::NAN)));
        let range = colours.clone().filter(|colour| colour.is_finite()).map(|colour| [colour; 2]);
        Self {
            legend: drawing.legend.clone(),
            range: range.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]),
            has_uncoloured: drawing.legend != Legend::None
                && colours.into_iter().any(|colour| !colour.is_finite()),
        }
    }

    pub fn rgb(&self, colour: Option<f64>) -> Rgb {
        match (&self.legend, colour.filter(|colour| colour.is_finite()).zip(self.range)) {
            (Legend::None, _) => PLAIN,
            (_, None) => UNCOLOURED,
            (Legend::Classes(_), Some((class, _))) => CLASSES[class as usize % CLASSES.len()],
            (Legend::Figures, Some((figure, [least, greatest]))) => {
                let place =
                    (figure - least) / (greatest - least).max(f64::MIN_POSITIVE) * (RAMP.len() - 1) as f64;
                let stop = (place as usize).min(RAMP.len() - 2);
                let mix = |from: u8, to: u8| {
                    f64::from(from) + (f64::from(to) - f64::from(from)) * (place - stop as f64)
                };
                [0, 1, 2].map(|channel| mix(RAMP[stop][channel], RAMP[stop + 1][channel]) as u8)
            }
        }
    }

    /// What a colour stands for.
    pub fn describe(&self, colour: Option<f64>) -> Option<String> {
        let colour = colour.filter(|colour| colour.is_finite())?;
        match &self.legend {
            Legend::Classes(classes) => classes.get(colour as usize).cloned(),
            _ => Some(text::rounded(colour, 4)),
        }
    }

    pub fn legend(&self) -> Html {
        let key = |rgb: Rgb, name: &str| html! { <li><span class="dot" style={format!("background:{}", css(rgb))} />{ widgets::name(name) }</li> };
        let keys = match (&self.legend, self.range) {
            (Legend::Classes(classes), _) => {
                classes.iter().zip(CLASSES).map(|(name, rgb)| key(rgb, name)).collect()
            }
            (Legend::Figures, Some([least, greatest])) => {
                let style = format!("background-image:linear-gradient(90deg,{})", text::join(RAMP.map(css)));
                html! { <li>{ text::rounded(least, 3) }<span class="scale" {style} />{ text::rounded(greatest, 3) }</li> }
            }
            _ => Html::default(),
        };
        html! { <>{ keys }{ widgets::maybe(self.has_uncoloured.then(|| key(UNCOLOURED, "none"))) }</> }
    }
}
