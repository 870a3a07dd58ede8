//! What queries are about: checkpoints, tables, tensors and rows.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::Id;
use crate::format::Types;
use crate::ids::{Parsed, Spelling};
use crate::job::diff::{DiffList, Tolerance};
use crate::job::select::Criteria;
use crate::table::{KeyedBy, Table};
use crate::{Result, bail};

/// One version of a checkpoint, and how it is opened. [`Steps`](super::queries::steps::Steps) gives these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct At {
    /// The path under which it was found.
    pub path: String,
    /// Its label among the checkpoints there.
    pub label: String,
    /// A digest of its files. A query fails with [`Changed`](crate::ErrorKind::Changed) once they have another.
    pub version: u64,
    /// Whether even a large graph is read.
    pub waits_for_graph: bool,
    /// The user's word on types that its files leave open.
    pub types: Vec<Types>,
    /// Another checkpoint, whose graph ties this one's matrices to their inputs.
    pub model: Option<Box<At>>,
    /// Matrices by name, each with a file that has the value of each of its rows.
    pub values: Vec<(String, Attachment)>,
}

/// A text file that the engine has been [given](super::queries::attach::Attach).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    /// What to call it in a message.
    pub name: String,
    /// A digest of its text.
    pub digest: u64,
    /// Whether it has several columns, as labels do and a list of values does not.
    pub has_columns: bool,
}

/// A sheet of labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelsFile {
    /// The file.
    pub file: Attachment,
    /// The column with the ids: its heading, or its number from 1.
    pub column: Option<String>,
}

impl At {
    /// The table called `name`, or the tensor of that name as a table.
    pub fn table(&self, name: &str) -> TableAt {
        TableAt {
            at: self.clone(),
            name: name.into(),
            filtered: false,
            keyed_by: KeyedBy::Model,
            labels: None,
        }
    }

    /// The same, to be opened only once its graph is read, however large that is. Checks and ties need it.
    pub fn with_graph(&self) -> Self {
        Self { waits_for_graph: true, ..self.clone() }
    }

    /// The same without the user's vocabularies, on which the checkpoint itself does not depend.
    pub(super) fn bare(&self) -> Self {
        Self { model: None, values: Vec::new(), ..self.clone() }
    }
}

/// A table, or a tensor as a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableAt {
    /// Its checkpoint.
    pub at: At,
    /// Its name, or whole parts of it that fit no other.
    pub name: String,
    /// Whether it is the ids that the table's admission filter holds back.
    pub filtered: bool,
    /// For a matrix, what its ids are.
    pub keyed_by: KeyedBy,
    /// The user's own columns for its ids.
    pub labels: Option<LabelsFile>,
}

/// A stored tensor, or a sparse one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorAt {
    /// Its checkpoint.
    pub at: At,
    /// Its name.
    pub name: String,
}

/// An old and a new checkpoint, and how to compare them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    /// The old and the new.
    pub sides: [At; 2],
    /// The columns of tables to compare, or none for all that both sides have.
    pub columns: Vec<String>,
    /// How far apart equal numbers may be. Without one, equal means equal bits.
    pub tolerance: Option<Tolerance>,
    /// What the one table or tensor that is compared is called in the old checkpoint, if that differs.
    pub old_name: Option<String>,
    /// What the ids of matrices are.
    pub keyed_by: KeyedBy,
}

impl Pair {
    /// On `side`, 0 for the old and 1 for the new, the table that the new one calls `name`. A tensor may have moved,
    /// which only the engine can tell.
    pub fn table(&self, side: usize, name: &str) -> TableAt {
        let name = self.old_name.as_deref().filter(|_| side == 0).unwrap_or(name);
        TableAt { keyed_by: self.keyed_by.clone(), ..self.sides[side].table(name) }
    }
}

/// Which of a table's rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowSet {
    /// All, in stored order.
    All,
    /// Those that meet conditions, or rank highest.
    Matching(Criteria),
    /// These ids, whether they have rows or not.
    Ids(Ids),
    /// One of the lists of a comparison. The table is named in the new checkpoint, though removed rows are read
    /// from the old.
    Compared(Arc<Pair>, DiffList),
}

/// Ids in any of the forms that users give them in. They are read in the order of the fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ids {
    /// Ids, one each. Where the table has integers, a text is one integer, or one feature string.
    pub given: Vec<Id>,
    /// Command-line arguments: each a list of integers, or one string.
    pub arguments: Vec<String>,
    /// Pasted text.
    pub pasted: Option<Arc<str>>,
    /// A list or a sheet.
    pub file: Option<IdsFile>,
    /// Whether the text is feature strings, which are to be hashed.
    pub features: bool,
}

/// The text of a file of ids.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdsFile {
    /// What to call it in a message.
    pub name: String,
    /// Its content.
    pub text: String,
    /// The column with the ids: its heading, its number from 1, or `all`.
    pub column: Option<String>,
}

impl Ids {
    /// The ids in one command-line argument, or in one field of a form.
    pub fn typed(text: &str) -> Self {
        Self { arguments: vec![text.into()], ..Self::default() }
    }

    /// The ids, as `table` spells them.
    pub(super) fn parse(&self, table: &Table) -> Result<Parsed> {
        self.parse_as(table.spelling(self.features)?).map_err(|reason| table.refusal(reason))
    }

    pub(super) fn parse_as(&self, spelling: Spelling) -> Result<Parsed> {
        let mut parsed = Parsed::default();
        for id in &self.given {
            parsed.add_given(id, spelling)?;
        }
        for argument in &self.arguments {
            parsed.add_argument(argument, spelling)?;
        }
        if let Some(text) = &self.pasted {
            parsed.add_pasted(text, spelling)?;
        }
        if let Some(IdsFile { name, text, column }) = &self.file {
            parsed.add_file(text, spelling, column.as_deref()).map_err(|reason| reason.within(name))?;
        }
        if parsed.ids.is_empty() {
            bail!(BadRequest, "no ids were given");
        }
        Ok(parsed)
    }
}
