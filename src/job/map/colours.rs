//! What a map is coloured by.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::job::select::{self, Inputs, ListedFigures, Measure};
use crate::run::Context;
use crate::table::Table;
use crate::{Result, error, text};

/// More colours than this cannot be told apart.
const MOST_CLASSES: usize = 10;

/// What to colour rows by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Colour {
    /// Nothing.
    #[default]
    None,
    /// Their partition.
    Partition,
    /// A measure such as `norm`, `frequency` or `age`.
    Measure(String),
    /// The label under this heading.
    Label(String),
}

impl Colour {
    /// What a user means by `name`. Where there are labels, any but the usual measures is one of those.
    pub fn named(name: String, has_labels: bool) -> Self {
        match &*name {
            "partition" => Self::Partition,
            "norm" | "frequency" | "age" => Self::Measure(name),
            _ if has_labels => Self::Label(name),
            _ => Self::Measure(name),
        }
    }
}

/// What the colours in a drawing stand for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Legend {
    /// There are none.
    #[default]
    None,
    /// Each is a figure.
    Figures,
    /// Each is the number of one of these classes.
    Classes(Vec<String>),
}

/// Where each row's colour comes from.
#[derive(Serialize, Deserialize)]
pub(super) enum Paint {
    None,
    Partition,
    Measure(Measure),
}

pub(super) async fn paint(
    context: &Context,
    table: &Arc<Table>,
    colour: &Colour,
    inputs: &Inputs,
) -> Result<(Paint, Legend)> {
    Ok(match colour {
        Colour::None => (Paint::None, Legend::None),
        Colour::Partition if table.partitions.len() > MOST_CLASSES => (Paint::Partition, Legend::Figures),
        Colour::Partition => (
            Paint::Partition,
            Legend::Classes(
                (0..table.partitions.len()).map(|number| format!("partition {number}")).collect(),
            ),
        ),
        Colour::Measure(name) => {
            (Paint::Measure(select::measure(context, table, name, inputs).await?), Legend::Figures)
        }
        Colour::Label(heading) => {
            let labels = inputs
                .labels
                .as_ref()
                .ok_or_else(|| error!(BadRequest, "{} has no labels to colour by", table.shown_name()))?;
            let headings: Vec<&str> = labels.headings.iter().map(String::as_str).collect();
            let column = text::position_of_name(&headings, heading).ok_or_else(|| {
                error!(NotFound, "there is no label {heading:?}. There are {}", text::examples(&headings))
            })?;
            let (figures, legend) =
                classify(&Vec::from_iter((0..labels.len()).map(|number| labels.get(number, column))));
            (
                Paint::Measure(Measure::Listed(Arc::new(ListedFigures {
                    ids: labels.ids().clone(),
                    figures,
                }))),
                legend,
            )
        }
    })
}

/// A colour for each of `texts`: its number, if they are many different numbers, and else its class. The rarer
/// classes count as one, and an empty text has none.
fn classify(texts: &[&str]) -> (Vec<f64>, Legend) {
    let mut counts: HashMap<&str, u64> = HashMap::new();
    texts.iter().filter(|text| !text.is_empty()).for_each(|text| *counts.entry(text).or_default() += 1);
    if counts.len() > MOST_CLASSES && counts.keys().all(|text| text.parse::<f64>().is_ok()) {
        return (texts.iter().map(|text| text.parse().unwrap_or(f64::NAN)).collect(), Legend::Figures);
    }
    let mut common: Vec<(&str, u64)> = counts.into_iter().collect();
    common.sort_unstable_by_key(|(text, count)| (std::cmp::Reverse(*count), *text));
    let others =
        common.split_off(if common.len() > MOST_CLASSES { MOST_CLASSES - 1 } else { common.len() }).len();
    let class = |text: &&str| match common.iter().position(|(common, _)| common == text) {
        _ if text.is_empty() => f64::NAN,
        class => class.unwrap_or(common.len()) as f64,
    };
    let rest = (others > 0).then(|| format!("{} others", text::count(others as u64)));
    (
        texts.iter().map(class).collect(),
        Legend::Classes(common.iter().map(|(text, _)| (*text).into()).chain(rest).collect()),
    )
}
