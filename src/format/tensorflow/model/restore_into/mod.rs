//! What restoring a checkpoint into another model would do.

mod by_name;
mod by_object;
mod by_order;
mod tables;

use serde::{Deserialize, Serialize};

use crate::array::Id;
use crate::format::checkpoint::Checkpoint;
use crate::format::tensorflow::graph::Graph;
use crate::table::Tensor;
use crate::{Result, bail, text};

/// How a variable of the model and the checkpoint disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mismatch {
    /// It is stored, but not where the restore looks.
    Moved,
    /// It is stored in another shape or type, or in other shards.
    Reshaped,
    /// The model has it, and the checkpoint does not.
    Missing,
    /// The checkpoint has it, and the model does not.
    Unused,
}

impl Mismatch {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        ["moved", "reshaped", "missing", "unused"][self as usize]
    }
}

/// What the restore does about a [`Mismatch`]. The worst sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Consequence {
    /// It raises an error.
    Fails,
    /// It raises one, or leaves a variable in a shape that the model cannot use. Which, the files do not tell.
    FailsOrSpoils,
    /// It raises none, and a variable gets values that are not its own.
    LoadsWrong,
    /// It raises none, and trained values are not loaded.
    LosesValues,
    /// A new variable keeps its initial values.
    Initialises,
    /// Nothing.
    Harmless,
}

/// One variable that does not simply restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    /// How it differs.
    pub kind: Mismatch,
    /// What its author calls it.
    pub name: String,
    /// What the restore does.
    pub consequence: Consequence,
    /// Both in words.
    pub detail: String,
}

/// What a restore would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// The variables and tables that find their own values.
    pub matched: u64,
    /// The others, the worst first.
    pub differences: Vec<Difference>,
    /// How the restore goes, and what is inferred.
    pub notes: Vec<String>,
    /// Whether the restore goes by layers that the model's files do not keep, so that it may do worse than is told.
    pub lacks_layers: bool,
}

/// What is known of the model.
#[derive(Clone, Copy)]
pub enum Model<'a> {
    /// A checkpoint that it wrote, or its SavedModel.
    Saved(&'a Checkpoint),
    /// Its graph alone.
    Graph(&'a Graph),
}

/// What restoring `checkpoint` into `model` would do.
pub fn forecast(checkpoint: &Checkpoint, model: Model<'_>) -> Result<Forecast> {
    let has_objects = |checkpoint: &Checkpoint| !checkpoint.objects.nodes.is_empty();
    let sides = [Some(checkpoint), if let Model::Saved(model) = model { Some(model) } else { None }];
    for side in sides.into_iter().flatten() {
        let has_lost_objects =
            side.bundle.tensor(super::tracked::OBJECT_GRAPH).is_some() && !has_objects(side);
        if let Some(gap) = side.bundle.gaps.first() {
            bail!(Damaged, "not all variables of {} are known: {gap}", side.candidate.label);
        } else if has_lost_objects {
            bail!(
                Damaged,
                "the object graph of {} cannot be read, and a restore goes by that",
                side.candidate.label
            );
        }
    }
    let mut forecast = match model {
        Model::Graph(graph) => by_name::into_graph(checkpoint, graph)?,
        Model::Saved(model) if model.tables.is_empty() && model.weights().next().is_none() => {
            bail!(
                BadRequest,
                "{} holds no weights. Build the model before it is saved",
                model.candidate.label
            )
        }
        Model::Saved(model) if has_objects(checkpoint) && has_objects(model) => {
            by_object::restore(checkpoint, model)
        }
        Model::Saved(model) => by_name::into_saved(checkpoint, model),
    };
    forecast.differences.sort_by_key(|difference| (difference.consequence, difference.kind));
    Ok(forecast)
}

impl Forecast {
    fn add(&mut self, kind: Mismatch, name: &str, consequence: Consequence, detail: impl ToString) {
        self.differences.push(Difference {
            kind,
            name: name.into(),
            consequence,
            detail: detail.to_string(),
        });
    }

    /// Notes that the variable called `name`, which is like `wanted`, is given `stored`.
    fn load(&mut self, name: &str, wanted: &Tensor, stored: &Tensor, consequence: Consequence) {
        match misfit(wanted, stored) {
            Some(misfit) => self.add_reshaped(name, &misfit, consequence),
            None => self.matched += 1,
        }
    }

    fn add_reshaped(&mut self, name: &str, misfit: &str, consequence: Consequence) {
        let outcome = match consequence {
            Consequence::Fails => "The restore fails.",
            Consequence::LoadsWrong => {
                "A v1 Saver raises no error, and leaves the variable in the stored shape."
            }
            _ => "The restore fails, or leaves it unusable.",
        };
        self.add(Mismatch::Reshaped, name, consequence, format!("{misfit}. {outcome}"));
    }

    /// Notes what the checkpoint has and nothing loads.
    fn add_unused(&mut self, name: &str) {
        self.add(Mismatch::Unused, name, Consequence::Harmless, "The model has no place for it.");
    }

    /// Notes that the model leads values to other rows of the matrix `name` than the checkpoint's model did.
    pub fn add_rekeyed(&mut self, name: &str, example: &Id) {
        if self
            .differences
            .iter()
            .all(|other| other.name != name || other.consequence == Consequence::Harmless)
        {
            let detail = format!(
                "The model's vocabulary or hash is not the checkpoint's. The restore raises no error, and values such as {:?} get the vectors of others.",
                example.to_string()
            );
            self.matched = self.matched.saturating_sub(1);
            let (kind, consequence) = (Mismatch::Moved, Consequence::LoadsWrong);
            let at = self.differences.partition_point(|other| other.consequence <= consequence);
            self.differences.insert(at, Difference { kind, name: name.into(), consequence, detail });
        }
    }

    /// The worst that the restore does.
    pub fn consequence(&self) -> Consequence {
        self.differences
            .iter()
            .map(|difference| difference.consequence)
            .min()
            .unwrap_or(Consequence::Harmless)
    }

    /// That in one line.
    pub fn verdict(&self) -> String {
        let worst = self.consequence();
        let count = self.differences.iter().filter(|difference| difference.consequence == worst).count();
        let variables = text::counted(count as u64, "variable");
        match worst {
            Consequence::Initialises | Consequence::Harmless if self.lacks_layers => format!(
                "Names and shapes fit for {}. Whether a restore finds them cannot be told, because it goes by layers and \
 this SavedModel keeps none. Give a checkpoint that the new code has saved.",
                text::counted(self.matched, "variable")
            ),
            Consequence::Fails => format!("The restore will fail, because of {variables}."),
            Consequence::FailsOrSpoils => format!("The restore will fail, or leave {variables} unusable."),
            Consequence::LoadsWrong => {
                format!("The restore will raise no error, and load the wrong values into {variables}.")
            }
            Consequence::LosesValues => {
                format!("The restore will raise no error, and leave {variables} without trained values.")
            }
            Consequence::Initialises => format!(
                "The restore will load {}, and leave {variables} as initialised.",
                text::counted(self.matched, "variable")
            ),
            Consequence::Harmless => {
                format!("The restore will load the whole model: {}.", text::counted(self.matched, "variable"))
            }
        }
    }
}

/// How `stored` differs from `wanted` in shape or type, if it does.
fn misfit(wanted: &Tensor, stored: &Tensor) -> Option<String> {
    let [wants, has] =
        [wanted, stored].map(|tensor| format!("{} {}", tensor.dtype, text::shape(&tensor.shape)));
    (wants != has).then(|| format!("The model wants {wants}, and the checkpoint has {has}"))
}
