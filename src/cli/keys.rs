//! What the ids of a matrix are, and the user's labels.

use super::ids::read;
use super::output::Output;
use super::session::Session;
use crate::engine::queries::attach::Attach;
use crate::engine::{At, Attachment, LabelsFile, TableAt};
use crate::storage::disk::os_path;
use crate::table::KeyedBy;
use crate::{Result, bail};

/// What ties matrices to values, where the checkpoint's own graph does not.
#[derive(clap::Args)]
#[command(next_help_heading = "Matrices")]
pub(super) struct VocabularyArg {
    /// A SavedModel whose graph has the vocabularies, or a file with the value of each row on a line
    #[arg(long, value_name = "PATH")]
    vocabulary: Option<String>,
}

impl VocabularyArg {
    /// The file of values, if it is one.
    fn file(&self) -> Option<&str> {
        let is_of_model = |path: &str| [".pb", ".meta", ".index"].iter().any(|ending| path.ends_with(ending));
        self.vocabulary
            .as_deref()
            .filter(|path| *path == "-" || os_path(path).is_file() && !is_of_model(path))
    }

    /// The PATH of the model, if it is one.
    pub fn model(&self) -> Option<&str> {
        self.vocabulary.as_deref().filter(|_| self.file().is_none())
    }

    /// `at` with the file of values, if there is one, for the matrix called `name`.
    pub fn apply(&self, session: &Session, mut at: At, name: Option<&str>, out: &mut Output) -> Result<At> {
        match (self.file(), name) {
            (Some(file), Some(name)) => at.values.push((name.into(), attach(session, file, out)?)),
            (Some(file), None) => bail!(
                BadRequest,
                "{file} has the values of one matrix. Name that matrix, or give a SavedModel"
            ),
            (None, _) => {}
        }
        Ok(at)
    }
}

/// What the ids of a matrix are.
#[derive(clap::Args)]
#[command(next_help_heading = "Matrices")]
pub(super) struct KeyArgs {
    /// Take the values of this input, where several share the matrix
    #[arg(long, value_name = "NAME")]
    input: Option<String>,
    /// Take row numbers, and not the model's values
    #[arg(long, conflicts_with = "input")]
    rows: bool,
    #[command(flatten)]
    pub vocabulary: VocabularyArg,
}

impl KeyArgs {
    pub fn keyed_by(&self) -> KeyedBy {
        match &self.input {
            Some(input) => KeyedBy::Input(input.clone()),
            None if self.rows => KeyedBy::RowNumbers,
            None => KeyedBy::Model,
        }
    }
}

/// The user's labels.
#[derive(clap::Args)]
#[command(next_help_heading = "Labels")]
pub(super) struct LabelArgs {
    /// Join the columns of this CSV or TSV file by id
    #[arg(long, value_name = "FILE")]
    labels: Option<String>,
    /// Its column of ids: a heading, or a number from 1
    #[arg(long, value_name = "COLUMN", requires = "labels")]
    labels_column: Option<String>,
}

impl LabelArgs {
    pub fn is_given(&self) -> bool {
        self.labels.is_some()
    }

    /// `table` with these labels.
    pub fn apply(&self, session: &Session, table: TableAt, out: &mut Output) -> Result<TableAt> {
        let file = self.labels.as_ref().map(|path| attach(session, path, out)).transpose()?;
        Ok(TableAt {
            labels: file.map(|file| LabelsFile { file, column: self.labels_column.clone() }),
            ..table
        })
    }
}

fn attach(session: &Session, path: &str, out: &mut Output) -> Result<Attachment> {
    let text = read(path).map_err(|reason| reason.within(path))?;
    session.ask(Attach { name: crate::storage::split_path(path).1.into(), text }, out)
}
