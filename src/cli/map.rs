//! `ckptscope map`

use super::Outcome;
use super::keys::{KeyArgs, LabelArgs};
use super::output::Output;
use super::session::{OpenArgs, Session};
use crate::engine::queries::map::{Map, Mapped};
use crate::job::map::{Colour, Drawing};
use crate::{Result, bail, text};

/// The columns and lines of characters in a sketch.
const SKETCH: [usize; 2] = [60, 20];

/// Place a table's rows on their first two principal components
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ckptscope map runs/ctr item_id\n  ckptscope map runs/ctr item_id --window=0.5,1,-0.2,0.2 --json\n  ckptscope rows runs/ctr item_id --where \"0.5 <= pc1 <= 1 and pc2 > 0\""
)]
pub(super) struct Args {
    /// A checkpoint's prefix, any of its files, or its folder
    path: String,
    /// The table or matrix
    name: String,
    /// Only this part: from and to along the first component, then along the second
    #[arg(long, value_name = "X0,X1,Y0,Y1", value_delimiter = ',', allow_hyphen_values = true)]
    window: Vec<f64>,
    /// For the JSON, colour by partition, norm, frequency, age or a label
    #[arg(long, alias = "color", value_name = "NAME")]
    colour: Option<String>,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    labels: LabelArgs,
    #[command(flatten)]
    open: OpenArgs,
}

pub(super) fn run(args: Args, out: &mut Output) -> Result<Outcome> {
    let window = match args.window[..] {
        [] => None,
        [left, right, bottom, top] => Some([[left, right], [bottom, top]]),
        _ => bail!(BadRequest, "expected four numbers in --window, found {}", args.window.len()),
    };
    let colour = args.colour.map_or(Colour::None, |name| Colour::named(name, args.labels.is_given()));
    let (session, table) = Session::open_table(&args.path, &args.name, &args.open, &args.keys, out)?;
    let table = args.labels.apply(&session, table, out)?;
    let mapped = session.ask(Map { table, window, colour }, out)?;
    if out.json {
        out.json(&mapped);
    } else {
        print(&mapped, out);
    }
    Ok(Outcome::Fine)
}

fn print(mapped: &Mapped, out: &mut Output) {
    let counts = sketch(&mapped.drawing);
    let most = counts.as_flattened().iter().copied().max().unwrap_or(0).max(1) as f64;
    let shade = |count: &u64| {
        ['·', '░', '▒', '▓', '█'][((*count as f64).ln_1p() / most.ln_1p() * 4.0).ceil() as usize]
    };
    counts.iter().rev().for_each(|line| out.line(line.iter().map(shade).collect::<String>()));
    let [across, up] = mapped
        .drawing
        .window
        .map(|[low, high]| format!("{} to {}", text::rounded(low, 3), text::rounded(high, 3)));
    out.line(format!(
        "pc1 across from {across}, and pc2 up from {up}. ░▒▓█ up to {}.",
        text::counted(most as u64, "row")
    ));
    out.line(mapped.caption());
}

/// The rows under each character.
fn sketch(Drawing { window, points, density, .. }: &Drawing) -> [[u64; SKETCH[0]]; SKETCH[1]] {
    let mut counts = [[0; SKETCH[0]]; SKETCH[1]];
    let mut add = |shares: [f64; 2], rows: u64| {
        let [column, line] =
            [0, 1].map(|axis| ((shares[axis] * SKETCH[axis] as f64) as usize).min(SKETCH[axis] - 1));
        counts[line][column] += rows;
    };
    for point in points {
        add(
            [0, 1].map(|axis| (point.place[axis] - window[axis][0]) / (window[axis][1] - window[axis][0])),
            1,
        );
    }
    if let Some(density) = density {
        let size = [density.columns, density.counts.len() / density.columns];
        for (cell, rows) in density.counts.iter().enumerate() {
            let place = [cell % size[0], cell / size[0]];
            add([0, 1].map(|axis| (place[axis] as f64 + 0.5) / size[axis] as f64), *rows);
        }
    }
    counts
}
