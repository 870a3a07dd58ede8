//! Ids as people type, paste and save them. Nothing is dropped or altered without a word.

mod number;
mod sheet;

use serde::{Deserialize, Serialize};

use crate::array::{DType, Id};
use crate::{Result, bail, limits};

/// What the text spells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Spelling {
    /// Integer ids.
    Integers,
    /// String keys.
    Strings,
    /// Feature strings, which DeepRec's feature columns hash to integer ids.
    Features,
}

impl Spelling {
    /// How to read ids for a table whose keys are `key`.
    pub fn of(key: DType, features: bool) -> Self {
        match key {
            DType::String => Self::Strings,
            _ if features => Self::Features,
            _ => Self::Integers,
        }
    }

    fn id(self, string: &str) -> Id {
        let key = Id::Text(string.into());
        if self == Self::Features { Id::Int((key.code() as u64 % i64::MAX as u64) as i64) } else { key }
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
    fn push_string(&mut self, string: &str, spelling: Spelling) {
        self.ids.push(spelling.id(string));
        if spelling == Spelling::Features {
            self.features.push(string.into());
        }
    }

    /// Adds one command-line argument: a list of integers, or exactly one string.
    pub fn add_argument(&mut self, argument: &str, spelling: Spelling) -> Result<()> {
        match spelling {
            Spelling::Integers => self.ids.extend(number::list(argument)?),
            _ => self.push_string(argument, spelling),
        }
        Ok(())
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
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        if text.contains('\0') {
            bail!("expected UTF-8 text, found NUL bytes. Save the ids as CSV UTF-8 or as plain text");
        }
        let lines = text.lines().filter(|line| !line.trim().is_empty()).count();
        limits::check("lines of ids", lines as u64, 2 * limits::IDS)?;
        match spelling {
            Spelling::Integers => sheet::integers(&text, delimiters, column, self)?,
            _ => sheet::strings(&text, delimiters, column, &mut self.notes)?
                .iter()
                .for_each(|string| self.push_string(string, spelling)),
        }
        check_count(self.ids.len())
    }
}

fn check_count(ids: usize) -> Result<()> {
    limits::check("ids in one lookup", ids as u64, limits::IDS)
}
