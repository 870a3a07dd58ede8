//! The lines of a set of rows, gathered into columns.

use super::rows::{Line, Lines, RowsHead};
use crate::Result;
use crate::array::{Array, DType, Id};
use crate::job::lookup::Status;
use crate::rows::columns::{Columns, Heading};
use crate::stored::Integrity;

/// All lines so far.
pub struct LineColumns {
    /// Each line's id, status, partition and reason; then the table's columns, any score, and the labels. What is
    /// damaged is left out.
    pub columns: Columns,
    /// Whether each line's status is [`Status::Found`].
    pub found: Vec<bool>,
    /// The least that is known of any row.
    pub integrity: Integrity,
    has_score: bool,
}

fn text(bytes: &[u8]) -> Array {
    let mut array = Array::new(DType::String);
    array.push(bytes);
    array
}

fn integer(number: i64) -> Array {
    Array::from_bytes(DType::Int64, number.to_le_bytes().into())
}

impl LineColumns {
    /// No lines yet, of the set that `head` describes.
    pub fn new(head: &RowsHead) -> Result<Self> {
        let mut headings = vec![
            head.ids.clone(),
            Heading::scalar("status", DType::String),
            Heading::scalar("partition", DType::Int64),
            Heading::scalar("reason", DType::String),
        ];
        for column in &head.columns {
            headings.push(Heading {
                name: column.name.clone(),
                dtype: column.dtype,
                shape: column.shape.clone(),
            });
        }
        headings.extend(head.score_name.iter().map(|name| Heading::scalar(name, DType::Float64)));
        for label in &head.label_headings {
            let is_taken = headings.iter().any(|heading| heading.name == *label);
            headings.push(Heading::scalar(
                &if is_taken { format!("labels/{label}") } else { label.clone() },
                DType::String,
            ));
        }
        Ok(Self {
            columns: Columns::with_room(headings, 0)?,
            found: Vec::new(),
            integrity: Integrity::Verified,
            has_score: head.score_name.is_some(),
        })
    }

    /// Adds the next lines.
    pub fn add(&mut self, lines: &Lines) -> Result<()> {
        lines.lines.iter().try_for_each(|line| self.add_line(line, lines))
    }

    fn add_line(&mut self, line: &Line, lines: &Lines) -> Result<()> {
        let status = match line.answer() {
            Some(answer) => answer.status,
            None if line.is_in_doubt() => Status::Unknown,
            None => Status::Found,
        };
        let partition = match line {
            Line::Id { answer, .. } => answer.copies.last().map(|place| place.partition),
            Line::Row { row, .. } => Some(row.place.partition),
        };
        let copies = || {
            let is_repeated = line.answer()?.copies.len() > 1;
            is_repeated.then(|| line.route(lines.modulus_is_inferred).join("; "))
        };
        let first = [
            line.id().map(|id| match id {
                Id::Int(id) => integer(id),
                Id::Text(key) => text(&key),
            }),
            Some(text(status.name().replace(' ', "-").as_bytes())),
            partition.map(|partition| integer(partition as i64)),
            line.reason().or_else(copies).map(|reason| text(reason.as_bytes())),
        ];
        let row = line.row().filter(|row| row.key.integrity().require_undamaged().is_ok());
        let stored = (0..lines.columns.len()).map(|column| row?.cells[column].undamaged());
        let mut last = Vec::new();
        if self.has_score {
            last.push(
                line.score().map(|score| Array::from_bytes(DType::Float64, score.to_le_bytes().into())),
            );
        }
        last.extend(
            (0..lines.label_headings.len()).map(|label| Some(text(line.labels().get(label)?.as_bytes()))),
        );
        self.columns
            .push(first.iter().map(Option::as_ref).chain(stored).chain(last.iter().map(Option::as_ref)))?;
        self.found.push(status == Status::Found);
        if let Some(row) = line.row() {
            self.integrity = self.integrity.clone().and(row.integrity());
        }
        Ok(())
    }
}
