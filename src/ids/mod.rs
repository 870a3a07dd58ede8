//! Ids as people type, paste and save them. Nothing is dropped or altered without a word.

mod labels;
mod number;
mod pandas;
mod python;
mod row_values;
mod sheet;

use std::borrow::Cow;

pub use labels::Labels;
pub(crate) use labels::has_columns;
pub(crate) use number::may_be_rounded;
pub use row_values::row_values;
use serde::{Deserialize, Serialize};

use crate::array::Id;
use crate::{Result, bail, limits, text};

/// What the text spells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spelling {
    /// Integer ids.
    Integers,
    /// String keys.
    Strings,
    /// Feature strings, which the model hashes to integer ids.
    Features(FeatureHash),
}

/// How many low bits of a coalesced child's id are its own.
pub(crate) const CHILD_BITS: u32 = 52;

/// How a string's FarmHash Fingerprint64 becomes an id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FeatureHash {
    /// Unsigned, modulo 2^63 - 1.
    Positive,
    /// As it is, signed.
    Signed,
    /// Its low `CHILD_BITS`.
    Child,
}

impl Spelling {
    fn id(self, string: &[u8]) -> Id {
        let key = Id::Text(string.into());
        match self {
            Self::Integers | Self::Strings => key,
            Self::Features(FeatureHash::Positive) => Id::Int((key.code() as u64 % i64::MAX as u64) as i64),
            Self::Features(FeatureHash::Signed) => Id::Int(key.code()),
            Self::Features(FeatureHash::Child) => Id::Int(key.code() & ((1 << CHILD_BITS) - 1)),
        }
    }
}

/// Ids, and how their text was read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parsed {
    /// The ids, in order, repeats included.
    pub ids: Vec<Id>,
    /// For features, the string behind each id.
    pub features: Vec<String>,
    /// What was passed over, such as a header line.
    pub notes: Vec<String>,
}

impl Parsed {
    fn push_string(&mut self, string: &[u8], spelling: Spelling) {
        self.ids.push(spelling.id(string));
        if spelling == Spelling::Strings {
            return;
        }
        let feature = String::from_utf8_lossy(string).into_owned();
        if feature.trim() != feature {
            self.note_once(format!("{feature:?} was hashed with the space around it."));
        }
        self.features.push(feature);
    }

    /// Adds a note, unless there are too many to read.
    fn note_once(&mut self, note: String) {
        const MOST_NOTES: usize = 20;
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Notes the lines with these `numbers` as having no id.
    fn note_blanks(&mut self, numbers: &[usize]) {
        if !numbers.is_empty() {
            let count = text::counted(numbers.len() as u64, "blank or missing value");
            self.notes.push(format!("Passed over {count}, on line {}.", text::examples(numbers)));
        }
    }

    /// Adds the strings in `text` if it is a list of them as Python prints one, and says whether it was.
    fn add_printed_strings(&mut self, text: &str, spelling: Spelling) -> Result<bool> {
        let Some(strings) = python::strings(&python::without_labels(text))? else { return Ok(false) };
        self.note_once(format!(
            "Read as a printed list of {}.",
            text::counted(strings.len() as u64, "string")
        ));
        strings.iter().for_each(|string| self.push_string(string, spelling));
        Ok(true)
    }

    /// Adds one command-line argument: a list of integers, or one string, or a printed list of strings.
    pub fn add_argument(&mut self, argument: &str, spelling: Spelling) -> Result<()> {
        if spelling == Spelling::Integers && argument.trim().contains('\n') {
            self.add_pasted(argument, spelling)?;
        } else if spelling == Spelling::Integers {
            let argument = python::without_labels(argument);
            if number::add_list(&argument, argument.contains(['[', '(', '{']), self)? > 0 {
                self.note_blanks(&[1]);
            }
        } else if !self.add_printed_strings(argument, spelling)? {
            self.push_string(argument.as_bytes(), spelling);
        }
        Ok(())
    }

    /// Adds exactly one id.
    pub fn add_given(&mut self, id: &Id, spelling: Spelling) -> Result<()> {
        match (id, spelling) {
            (Id::Text(text), Spelling::Integers) => {
                self.ids.push(Self::one(&String::from_utf8_lossy(text), spelling)?)
            }
            (Id::Text(text), Spelling::Features(_)) => self.push_string(text, spelling),
            (Id::Int(id), Spelling::Features(_)) => {
                bail!(BadRequest, "expected feature strings, found the number {id}")
            }
            _ => self.ids.push(id.clone()),
        }
        Ok(())
    }

    /// The one id that `text` spells.
    pub fn one(text: &str, spelling: Spelling) -> Result<Id> {
        let mut parsed = Self::default();
        parsed.add_argument(text, spelling)?;
        match <[Id; 1]>::try_from(parsed.ids) {
            Ok([id]) => Ok(id),
            Err(_) => bail!(BadRequest, "expected one id, found {text:?}"),
        }
    }

    /// The ids in command-line arguments.
    pub fn of_arguments(arguments: &[String], spelling: Spelling) -> Result<Self> {
        let mut parsed = Self::default();
        arguments.iter().try_for_each(|argument| parsed.add_argument(argument, spelling))?;
        Ok(parsed)
    }

    /// Adds pasted text. Commas separate integers; strings go one to a line, or in a bracketed list.
    pub fn add_pasted(&mut self, text: &str, spelling: Spelling) -> Result<()> {
        self.add(text, spelling, b"\t", None)
    }

    /// Adds the text of a file, which may be a sheet with a title, a header and other columns. `column` names the
    /// one with the ids, by header or by number from 1; `all` takes every field.
    pub fn add_file(&mut self, text: &str, spelling: Spelling, column: Option<&str>) -> Result<()> {
        self.add(text, spelling, b"\t;,", column)
    }

    fn add(&mut self, text: &str, spelling: Spelling, delimiters: &[u8], column: Option<&str>) -> Result<()> {
        let text = with_line_feeds(text.trim_start_matches('\u{feff}'));
        if text.contains('\0') {
            bail!(
                BadRequest,
                "expected UTF-8 text, found NUL bytes. Save the ids as CSV UTF-8 or as plain text"
            );
        }
        let lines = text.lines().filter(|line| !line.trim().is_empty()).count();
        limits::check("lines of ids", lines as u64, 2 * limits::IDS)?;
        if spelling == Spelling::Integers {
            let text = python::without_labels(&text);
            if !pandas::add(&text, column, self)? {
                sheet::integers(&text, delimiters, column, self)?;
            }
        } else if !self.add_printed_strings(&text, spelling)? {
            for string in sheet::strings(&text, delimiters, column, self)? {
                self.push_string(string.as_bytes(), spelling);
            }
        }
        check_count(self.ids.len())
    }
}

/// `text` with a line feed at the end of each line. It may be large, so it is copied only if it has to be.
fn with_line_feeds(text: &str) -> Cow<'_, str> {
    match text.lines().any(|line| line.contains('\r')) {
        true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
        false => text.into(),
    }
}

fn check_count(ids: usize) -> Result<()> {
    limits::check("ids in one lookup", ids as u64, limits::IDS)
}
