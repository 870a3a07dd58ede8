//! From what a graph shows, and from the files beside it, to the ties of one matrix.

mod keras;
mod projector;
mod text_file;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use keras::METADATA as KERAS_METADATA;
pub(crate) use projector::CONFIG as PROJECTOR_CONFIG;

use super::graph::Graph;
use super::graph::ties::{GraphTies, LayerState, TableSource, TextFile, Traced, Variable};
use super::model::tracked::Tracked;
use crate::array::{Array, DType, Id, Keys};
use crate::format::checkpoint::Checkpoint;
use crate::storage::{File, split_path};
use crate::stored::Reader;
use crate::table::Tensor;
use crate::table::tie::{Function, Method, Tie, Vocabulary, Way};
use crate::{Result, bail, error, limits, text};

/// What ties one matrix to values.
#[derive(Default)]
pub struct Ties {
    /// Those that the graph shows, one for each input.
    pub traced: Vec<Arc<Tie>>,
    /// Those that a Projector's config states.
    pub stated: Vec<Arc<Tie>>,
    /// How ids are dealt to its slices, where the graph shows that much and not what the ids stand for.
    pub slicing: Option<Arc<Tie>>,
    /// Why there are none, or not more.
    pub failures: Vec<String>,
}

/// Whether `tensor` is a weight with rows of numbers, each small enough to be one row of a table.
pub fn can_be_tied(checkpoint: &Checkpoint, tensor: &Tensor) -> bool {
    let row_bytes = tensor.shape.iter().skip(1).product::<u64>() * tensor.dtype.size().unwrap_or(0) as u64;
    tensor.elements() > 0
        && !tensor.shape.is_empty()
        && (1..=crate::table::dense::LARGEST_ROW_BYTES).contains(&row_bytes)
        && checkpoint.slots.held_by(&tensor.name).is_none()
}

fn key<'a>(objects: &'a Tracked, variable: &'a Variable) -> Option<&'a str> {
    match variable {
        Variable::Key(key) => Some(key),
        Variable::Object(number) => Some(&objects.nodes.get(*number)?.attributes.first()?.checkpoint_key),
    }
}

/// The names of the tensors that the graph takes rows of, whether it shows which or not.
pub(super) fn gathered(graph: Option<&Graph>, objects: &Tracked) -> BTreeSet<String> {
    let variables = graph.into_iter().flat_map(|graph| {
        let GraphTies { traced, untraced, candidates, layers, .. } = &graph.ties;
        let embeddings = layers
            .values()
            .filter_map(|state| if let LayerState::Embeddings(matrix) = state { Some(matrix) } else { None });
        let traced = traced.iter().map(|traced| &traced.variable).chain(embeddings);
        traced
            .chain(untraced.iter().map(|(variable, _)| variable))
            .chain(candidates.iter().map(|(matrix, _)| matrix))
    });
    variables.filter_map(|variable| key(objects, variable)).map(String::from).collect()
}

/// Reads the vocabularies of a checkpoint.
pub struct Loader<'a, F> {
    /// What reads them.
    pub reader: &'a Reader,
    /// The checkpoint.
    pub checkpoint: &'a Checkpoint,
    /// Gives the file at a path, if there is one.
    pub find: F,
}

impl<F: AsyncFn(&str) -> Result<Option<File>>> Loader<'_, F> {
    /// The names of the tensors that may have ties.
    pub async fn matrices(&self) -> Vec<String> {
        let stated = self.projected().await.unwrap_or_default();
        let stated = stated.iter().filter_map(|(name, _)| Some(self.checkpoint.item(name).ok()?.name()));
        let mut names: Vec<String> =
            stated.map(String::from).chain(self.checkpoint.gathered.clone()).collect();
        names.sort();
        names.dedup();
        names.retain(|name| {
            self.checkpoint.bundle.tensor(name).is_some_and(|tensor| can_be_tied(self.checkpoint, tensor))
        });
        names
    }

    /// The ties of `tensor`. A failure to read is noted by the reader, and ends the job.
    pub async fn ties(&self, tensor: &Tensor) -> Ties {
        let mut ties = Ties::default();
        if let Some(graph) = &self.checkpoint.graph {
            self.add_traced(&graph.ties, tensor, &mut ties).await;
        }
        match self.projector_ties(tensor).await {
            Ok(stated) => ties.stated = stated,
            Err(reason) => ties.failures.push(reason.message),
        }
        ties
    }

    async fn add_traced(&self, graph: &GraphTies, tensor: &Tensor, ties: &mut Ties) {
        let is_it = |variable: &Variable| key(&self.checkpoint.objects, variable) == Some(&tensor.name);
        let mut vocabularies = HashMap::new();
        let mut configured = Vec::new();
        if !graph.layers.is_empty()
            && let Some(model) = self.checkpoint.candidate.saved_model()
        {
            let metadata = self.read(&format!("{model}{}", keras::METADATA)).await;
            match metadata.and_then(|bytes| keras::trace(&bytes.unwrap_or_default(), &graph.layers, is_it, tensor.rows())) {
Ok(found) if found.is_empty() => ties.failures.push(format!("the model was saved without traces, and no {} shows a layer that turns values into its rows", keras::METADATA)),
Ok(found) => configured = found,
Err(reason) => ties.failures.push(reason.within(keras::METADATA).message),
}
        }
        for traced in graph.traced.iter().filter(|traced| is_it(&traced.variable)).chain(&configured) {
            match self.load(graph, traced, tensor, &mut vocabularies).await {
                Ok(tie) => {
                    let tie = Arc::new(tie);
                    let is_arithmetic = !traced
                        .formula
                        .has(|function| matches!(function, Function::Find(_) | Function::Hash(..)));
                    if is_arithmetic {
                        ties.slicing = Some(tie.clone());
                    }
                    // Ids from an unknown source that are the rows' own numbers say nothing new.
                    let is_own_row = |slice: &crate::table::tie::Gather| {
                        tie.way(&Id::Int(slice.rows.start as i64)).rows() == [slice.rows.start]
                    };
                    match &traced.ended_at {
                        Some(op) if is_arithmetic && traced.formula.gathers.iter().all(is_own_row) => {
                            ties.failures.push(format!(
                                "its rows are chosen by {op} ({}), which is not followed",
                                traced.input
                            ));
                        }
                        _ => ties.traced.push(tie),
                    }
                }
                Err(reason) => ties.failures.push(reason.message),
            }
        }
        for (_, names) in graph.candidates.iter().filter(|(matrix, _)| is_it(matrix)) {
            match self.candidate_names(names, tensor).await {
                Ok(tie) => ties.traced.push(Arc::new(tie)),
                Err(reason) => ties.failures.push(reason.message),
            }
        }
        let untraced = graph.untraced.iter().filter(|(variable, _)| is_it(variable));
        ties.failures.extend(untraced.map(|(_, reason)| reason.clone()));
    }

    async fn load(
        &self,
        graph: &GraphTies,
        traced: &Traced,
        tensor: &Tensor,
        loaded: &mut HashMap<usize, Arc<Vocabulary>>,
    ) -> Result<Tie> {
        if traced.rows != tensor.rows() {
            bail!(
                Damaged,
                "the graph gives it {}, and it has {}",
                text::counted(traced.rows, "row"),
                text::count(tensor.rows())
            );
        }
        let mut vocabularies = Vec::new();
        for (table, key) in &traced.tables {
            if !loaded.contains_key(table) {
                loaded.insert(*table, Arc::new(self.vocabulary(&graph.tables[*table], *key).await?));
            }
            vocabularies.push(loaded[table].clone());
        }
        let caveat = traced.ended_at.as_ref().map(|op| {
            format!(
                "Values are those that the node {} ({op}) gives. The graph does not show how the model's input becomes those.",
                traced.input
            )
        });
        let method = Method::Formula(traced.formula.clone(), vocabularies);
        Ok(Tie { input: traced.input.clone(), key: traced.key, method, caveat })
    }

    async fn vocabulary(&self, source: &TableSource, key: DType) -> Result<Vocabulary> {
        let paired = |keys: &Array, numbers: &Array| {
            if !keys.dtype.is_key()
                || !matches!(numbers.dtype, DType::Int32 | DType::Int64)
                || keys.len() != numbers.len()
            {
                bail!(
                    Damaged,
                    "expected its vocabulary to pair keys with integers, found {} {} keys and {} {} values",
                    keys.len(),
                    keys.dtype,
                    numbers.len(),
                    numbers.dtype
                );
            }
            Ok((Keys::from(keys), Keys::from(numbers).codes))
        };
        let (keys, numbers) = match source {
            TableSource::Constants(keys, numbers) => paired(keys, numbers)?,
            TableSource::Tensors(keys, numbers) => {
                paired(&self.tensor(keys).await?, &self.tensor(numbers).await?)?
            }
            TableSource::File(file) => text_file::parse(&self.asset(file).await?, file, key)
                .map_err(|reason| reason.within(&file.name))?,
        };
        let mut vocabulary = Vocabulary::new(&keys, numbers);
        vocabulary.is_restored = matches!(source, TableSource::Tensors(..));
        match vocabulary.repeated() {
            Some(key) => {
                Err(error!(Damaged, "its vocabulary gives {key} two rows, so the model cannot load it"))
            }
            None => Ok(vocabulary),
        }
    }

    async fn tensor(&self, name: &str) -> Result<Array> {
        let tensor = self.checkpoint.bundle.tensor(name);
        let tensor = tensor
            .ok_or_else(|| error!(NotFound, "its vocabulary is the tensor {name}, which is missing"))?;
        limits::check("values in a vocabulary", tensor.elements(), limits::VOCABULARY_VALUES)?;
        self.reader.read_all(&tensor.cells()).await
    }

    async fn asset(&self, TextFile { name, is_asset, .. }: &TextFile) -> Result<Vec<u8>> {
        let Some(model) = self.checkpoint.candidate.saved_model().filter(|_| *is_asset) else {
            bail!(NotFound, "its vocabulary is the file {name} on the machine that trained it");
        };
        let name = split_path(name).1;
        let bytes = self.read(&format!("{model}assets/{name}")).await?;
        bytes.ok_or_else(|| error!(NotFound, "its vocabulary is the file assets/{name}, which is missing"))
    }

    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(file) = (self.find)(path).await? else { return Ok(None) };
        self.reader.source.read(&file, 0..file.size).await.map(Some)
    }

    /// The tie of a matrix of candidates to the variable that names its rows.
    async fn candidate_names(&self, names: &Variable, matrix: &Tensor) -> Result<Tie> {
        let name = key(&self.checkpoint.objects, names).unwrap_or_default();
        let values = self.tensor(name).await?;
        if !values.dtype.is_key() || values.len() as u64 != matrix.rows() {
            bail!(
                Damaged,
                "expected {} ids in {name}, found {} of {}",
                matrix.rows(),
                values.len(),
                values.dtype
            );
        }
        let input = split_path(super::bundle::short_name(self.checkpoint.aliases.shown(name))).1;
        Ok(Tie::of_list(input, &Keys::from(&values), None))
    }

    /// The tensors and files of values that a Projector's config beside the checkpoint names.
    async fn projected(&self) -> Result<Vec<(String, String)>> {
        let beside = split_path(&self.checkpoint.candidate.prefix).0;
        let config = self.read(&format!("{beside}{}", projector::CONFIG)).await?.unwrap_or_default();
        Ok(projector::embeddings(&String::from_utf8_lossy(&config)))
    }

    async fn projector_ties(&self, tensor: &Tensor) -> Result<Vec<Arc<Tie>>> {
        let beside = split_path(&self.checkpoint.candidate.prefix).0;
        let mut ties = Vec::new();
        for (name, file) in self.projected().await? {
            if self.checkpoint.item(&name).is_ok_and(|item| *item.name() == *tensor.name) {
                let bytes = self.read(&format!("{beside}{file}")).await?;
                let bytes = bytes.ok_or_else(|| {
                    error!(NotFound, "{} names {file}, which is not beside it", projector::CONFIG)
                })?;
                let values = crate::ids::row_values("", &String::from_utf8_lossy(&bytes), tensor.rows());
                let caveat = format!(
                    "Values are from {file}, as {} states. The model does not confirm them.",
                    projector::CONFIG
                );
                ties.push(Arc::new(Tie::of_list(
                    &file,
                    &values.map_err(|reason| reason.within(&file))?,
                    Some(caveat),
                )));
            }
        }
        Ok(ties)
    }
}

impl Ties {
    /// The tie in which the user's file called `name` has the value of each of the model's ids for `tensor`.
    pub fn of_file(&self, name: &str, text: &str, tensor: &Tensor) -> Result<Tie> {
        let mut values =
            crate::ids::row_values(name, text, tensor.rows()).map_err(|reason| reason.within(name))?;
        let mut caveat =
            format!("Values are from {name}, a line for each row. The model does not confirm them.");
        if let Some(slicing) = self.slicing.as_ref().filter(|_| tensor.slices.len() > 1) {
            let mut lines = vec![None; values.len()];
            for line in 0..values.len() {
                if let Way::Rows(rows, _) = slicing.way(&Id::Int(line as i64)) {
                    lines[rows[0] as usize] = Some(line);
                }
            }
            let lines: Option<Vec<usize>> = lines.into_iter().collect();
            values = values.pick(&lines.ok_or_else(|| {
                error!(BadRequest, "the graph does not give each line of {name} a row of its own")
            })?);
        } else if tensor.slices.len() > 1 {
            caveat += " They are taken in stored order, which is wrong if the model deals ids to the slices by \"mod\".";
        }
        Ok(Tie::of_list(name, &values, Some(caveat)))
    }

    /// Whether the graph shows the whole way from one of the model's inputs, through a vocabulary or a hash.
    pub fn is_settled(&self) -> bool {
        self.traced.iter().any(|tie| {
            tie.caveat.is_none() && self.slicing.as_ref().is_none_or(|slicing| !Arc::ptr_eq(tie, slicing))
        })
    }

    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = &Arc<Tie>> {
        self.traced.iter().chain(&self.stated)
    }

    /// The [likely](Self::likely) ones, without any that is like an earlier one.
    pub fn distinct(&self) -> Vec<&Arc<Tie>> {
        let mut distinct: Vec<&Arc<Tie>> = Vec::new();
        for tie in self.likely() {
            if distinct.iter().all(|earlier| earlier.disagreement(tie).is_some()) {
                distinct.push(tie);
            }
        }
        distinct
    }

    /// Those that a user who names no input may mean.
    pub fn likely(&self) -> &[Arc<Tie>] {
        if self.traced.is_empty() { &self.stated } else { &self.traced }
    }
}
