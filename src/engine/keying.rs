//! What a table's ids are: for a matrix the values that its model ties to it, and for any table the user's labels.

use std::rc::Rc;
use std::sync::Arc;

use super::cache::{Key, bytes_of};
use super::{At, Job, TableAt};
use crate::format::vocabulary::{self, Loader, Ties};
use crate::format::{Checkpoint, Item, short_name};
use crate::ids::{Labels, Spelling};
use crate::job::diff;
use crate::storage::File;
use crate::table::tie::Tie;
use crate::table::{IdKind, KeyedBy, Table, Tensor};
use crate::{Result, bail, error, text};

impl Job {
    /// What reads the vocabularies of `checkpoint`, which is the one at `at`.
    async fn loader<'a>(
        &'a self,
        at: &At,
        checkpoint: &'a Checkpoint,
    ) -> Result<Loader<'a, impl AsyncFn(&str) -> Result<Option<File>>>> {
        let located = self.located(at).await?;
        let find = async move |path: &str| match located.folder().file(path) {
            Some(file) => Ok(Some(file.clone())),
            None => self.engine.finder.unlisted(path).await,
        };
        Ok(Loader { reader: &self.context.reader, checkpoint, find })
    }

    /// What ties the tensor that is stored as `name` to values.
    pub(super) async fn ties(&self, at: &At, name: &str) -> Result<Rc<Ties>> {
        let at = &at.with_graph();
        let load = async |job: &Job| {
            let checkpoint = job.checkpoint_without_notes(at).await?;
            let tensor =
                checkpoint.bundle.tensor(name).filter(|tensor| vocabulary::can_be_tied(&checkpoint, tensor));
            let Some(tensor) = tensor else { return Ok(Ties::default()) };
            let mut ties = job.loader(at, &checkpoint).await?.ties(tensor).await;
            let is_settled = ties.is_settled();
            if let Some(model) = at.model.as_ref().filter(|_| !is_settled) {
                ties = job.ties_in_model(&model.with_graph(), &checkpoint, tensor).await?;
            }
            let is_it = |given: &str| {
                checkpoint
                    .item(checkpoint.completed(given).unwrap_or(given))
                    .is_ok_and(|item| item.name() == name)
            };
            let file = at.values.iter().find(|(matrix, _)| is_it(matrix));
            if is_settled && (file.is_some() || at.model.is_some()) {
                job.note([format!(
                    "{} has its own vocabulary for {}, so the given one is not used.",
                    at.label,
                    checkpoint.aliases.shown(name)
                )]);
            } else if let Some((_, file)) = file {
                let tie = ties.of_file(&file.name, &job.attached(file).await?, tensor)?;
                ties.stated.extend(std::mem::replace(&mut ties.traced, vec![Arc::new(tie)]));
            } else if ties.failures.is_empty() && at.model.is_none() {
                ties.failures.push(match checkpoint.graph {
                    Some(_) => "the graph takes no rows of it".into(),
                    None => "there is no graph to say which value has which row".into(),
                });
            }
            Ok(ties)
        };
        let bytes = |ties: &Ties| Some(ties.all().map(|tie| tie.bytes()).sum());
        self.cached(&self.engine.opened, Key::of::<Ties>(&(at, name)), load, bytes).await
    }

    /// The ties that the graph of `model` has for its counterpart of `tensor`.
    async fn ties_in_model(&self, model: &At, checkpoint: &Checkpoint, tensor: &Tensor) -> Result<Ties> {
        let theirs = self.checkpoint_without_notes(model).await?;
        let label = &model.label;
        let Some(twin) = diff::counterpart_by_name(&theirs, checkpoint, &tensor.name) else {
            return Ok(Ties {
                failures: vec![format!(
                    "{label} has no variable called {}",
                    checkpoint.aliases.shown(&tensor.name)
                )],
                ..Ties::default()
            });
        };
        let mut ties = self.loader(model, &theirs).await?.ties(twin).await;
        if twin.rows() != tensor.rows() && ties.all().next().is_some() {
            bail!(
                BadRequest,
                "expected {} in {}, as {label} has, found {}. Give the model that was saved with this checkpoint",
                text::counted(twin.rows(), "row"),
                checkpoint.aliases.shown(&tensor.name),
                text::count(tensor.rows())
            );
        } else if ties.failures.is_empty() {
            ties.failures.push(format!("{label} has no graph that takes rows of it"));
        }
        Ok(ties)
    }

    /// The stored names of the matrices that something ties to values.
    pub(super) async fn tied_matrices(&self, at: &At) -> Result<Vec<String>> {
        let at = &at.with_graph();
        let checkpoint = self.checkpoint_without_notes(at).await?;
        let mut names = self.loader(at, &checkpoint).await?.matrices().await;
        if let Some(model) = &at.model {
            let model = &model.with_graph();
            let theirs = self.checkpoint_without_notes(model).await?;
            let lent = self.loader(model, &theirs).await?.matrices().await;
            let twins = lent.iter().filter_map(|name| diff::counterpart_by_name(&checkpoint, &theirs, name));
            names.extend(twins.map(|twin| twin.name.to_string()));
        }
        names
            .extend(at.values.iter().filter_map(|(name, _)| Some(checkpoint.item(name).ok()?.name().into())));
        names.sort();
        names.dedup();
        let mut tied = Vec::new();
        for name in names {
            if !self.ties(at, &name).await?.likely().is_empty() {
                tied.push(name);
            }
        }
        Ok(tied)
    }

    /// The matrix called `name`, once for each input that gives it other rows.
    pub(super) async fn by_each_input(&self, at: &At, name: &str) -> Result<Vec<TableAt>> {
        let ties = self.ties(at, name).await?;
        let by = |tie: &Arc<Tie>| TableAt { keyed_by: KeyedBy::Input(tie.input.clone()), ..at.table(name) };
        Ok(ties.distinct().into_iter().map(by).collect())
    }

    /// `table` with the ids that `at` asks for.
    pub(super) async fn keyed(&self, table: Arc<Table>, at: &TableAt) -> Result<Arc<Table>> {
        let name = table.shown_name();
        match (&table.id_kind, &at.keyed_by) {
            (IdKind::Stored, KeyedBy::Model) | (IdKind::RowNumbers, KeyedBy::RowNumbers) => return Ok(table),
            (IdKind::Stored, _) => {
                bail!(BadRequest, "{name} stores its ids, so --rows and --input do not apply to it")
            }
            _ => {}
        }
        let ties = self.ties(&at.at, &table.name).await?;
        let inputs: Vec<&str> = ties.all().map(|tie| &*tie.input).collect();
        let untied = || {
            format!(
                "Nothing ties it to the model's values: {}. Give it a vocabulary (--vocabulary): the SavedModel, or a \
                 file with the value of each row on a line",
                ties.failures.first().map_or("it is no matrix of weights", String::as_str)
            )
        };
        let tie = match (&at.keyed_by, &ties.distinct()[..]) {
            (KeyedBy::Input(_), []) => bail!(NotFound, "{name} has no inputs. {}", untied()),
            (KeyedBy::Input(input), _) => text::position_of_name(&inputs, input)
                .and_then(|position| ties.all().nth(position))
                .ok_or_else(|| {
                    error!(NotFound, "{name} has no input {input:?}. It has {}", text::examples(&inputs))
                })?,
            (_, [])
                if matches!(
                    self.checkpoint_without_notes(&at.at).await?.item(&table.name),
                    Ok(Item::Table(_))
                ) =>
            {
                return Ok(table);
            }
            (_, []) => return Ok(Arc::new(Table { untied: Some(untied()), ..Table::clone(&table) })),
            (_, [only]) => only,
            _ => bail!(
                BadRequest,
                "the inputs {} share {name}, and one value may have another row under each. Choose one (--input), or go \
                 by row numbers (--rows)",
                text::examples(&inputs)
            ),
        };
        Ok(Arc::new(Table::clone(&table).tied_by(tie.clone())))
    }

    /// `stored`, which is of the checkpoint at `at`, keyed by the input that `other` is keyed by or by its only one.
    pub(super) async fn keyed_like(&self, stored: Arc<Table>, at: &At, other: &Table) -> Result<Arc<Table>> {
        let (IdKind::RowNumbers, IdKind::Values(input)) = (&stored.id_kind, other.sought_kind()) else {
            return Ok(stored);
        };
        let ties = self.ties(at, &stored.name).await?;
        let has_only_one = ties.distinct().len() == 1 && !ties.all().any(|tie| tie.input == input);
        let keyed_by = if has_only_one { KeyedBy::Model } else { KeyedBy::Input(input) };
        self.keyed(stored.clone(), &TableAt { keyed_by, ..at.table(&stored.name) }).await
    }

    /// `at`, with row numbers as ids if it is a tensor.
    pub(super) async fn as_stored(&self, at: &TableAt) -> Result<TableAt> {
        let checkpoint = self.checkpoint(&at.at).await?;
        let keyed_by = match checkpoint.item(self.full_name(&checkpoint, &at.name))? {
            Item::Table(_) => KeyedBy::Model,
            Item::Tensor(..) => KeyedBy::RowNumbers,
        };
        Ok(TableAt { keyed_by, labels: None, ..at.clone() })
    }

    /// The labels that `at` gives to the rows of `listed`, which are some of its own.
    pub(super) async fn labels(&self, at: &TableAt, listed: &Table) -> Result<Option<Arc<Labels>>> {
        let Some(sheet) = &at.labels else { return Ok(None) };
        let kind = listed.sought_kind();
        if listed.id_kind != kind {
            self.note(["Labels go by value, and these rows have only numbers, so none are shown."]);
            return Ok(None);
        }
        let input = if let IdKind::Values(input) = &kind { input } else { kind.heading() };
        let ties = if listed.tied.is_some() { self.ties(&at.at, &listed.name).await? } else { Rc::default() };
        let mut called = vec![input];
        called.extend(ties.all().map(|tie| &*tie.input));
        called.extend(short_name(listed.shown_name()).rsplit('/'));
        let parse = async |job: &Job| {
            let text = job.attached(&sheet.file).await?;
            let parse = |spelling: Spelling| Labels::parse(&text, spelling, sheet.column.as_deref(), &called);
            // Where the model hashes strings to ids, a sheet may well have the strings.
            let labels = parse(listed.spelling(false)?)
                .or_else(|reason| parse(listed.spelling(true).map_err(|_| reason)?));
            labels.map(Arc::new).map_err(|reason| listed.refusal(reason.within(&sheet.file.name)))
        };
        let key = Key::of::<Labels>(&(sheet, &called, listed.key, listed.feature_hash));
        let labels = self.cached(&self.engine.opened, key, parse, |labels| Some(bytes_of(labels))).await?;
        self.note(&labels.notes);
        if let Some(tied) = &listed.tied
            && !labels.ids().keys().iter().any(|id| tied.tie.way(&id).is_known())
        {
            bail!(
                BadRequest,
                "{}: none of its ids is a value of {input}. {}",
                sheet.file.name,
                labels.notes[0]
            );
        }
        Ok(Some(Arc::clone(&labels)))
    }
}
