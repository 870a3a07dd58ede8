//! Ids on the command line, or in a file that it names.

use std::io::{self, Read};

use crate::engine::{Ids, IdsFile};
use crate::storage::disk::os_path;
use crate::{Result, error, limits};

/// Which ids.
#[derive(clap::Args)]
pub(super) struct IdArgs {
    /// Ids: decimal, hex or unsigned 64-bit; string keys, and the values of a matrix's input, one each
    #[arg(value_name = "ID", allow_negative_numbers = true, required_unless_present = "ids_file")]
    ids: Vec<String>,
    #[command(flatten)]
    file: IdsFileArgs,
    /// The ids are feature strings; hash them as the table's feature column does
    #[arg(long)]
    features: bool,
}

/// A file of ids.
#[derive(clap::Args)]
pub(super) struct IdsFileArgs {
    /// Read ids from a text or CSV file; - is standard input
    #[arg(long, value_name = "FILE")]
    ids_file: Option<String>,
    /// The file's column of ids: its heading, its number from 1, or `all`
    #[arg(long, value_name = "COLUMN", requires = "ids_file")]
    ids_column: Option<String>,
}

impl IdArgs {
    pub fn read(self) -> Result<Ids> {
        Ok(Ids { arguments: self.ids, file: self.file.read()?, features: self.features, ..Ids::default() })
    }
}

impl IdsFileArgs {
    pub fn read(self) -> Result<Option<IdsFile>> {
        let Some(name) = self.ids_file else { return Ok(None) };
        let text = read(&name).map_err(|reason| reason.within(&name))?;
        Ok(Some(IdsFile { name, text, column: self.ids_column }))
    }
}

/// The text of the file at `path`; `-` is standard input.
pub(super) fn read(path: &str) -> Result<String> {
    // Growing to the file's size would hold much of it twice.
    let size = std::fs::metadata(os_path(path)).map_or(0, |about| about.len().min(limits::IDS_FILE_BYTES));
    let mut bytes = Vec::with_capacity(size as usize + 1);
    let mut take = |file: &mut dyn Read| file.take(limits::IDS_FILE_BYTES + 1).read_to_end(&mut bytes);
    let read = match path {
        "-" => take(&mut io::stdin()),
        _ => std::fs::File::open(os_path(path)).and_then(|mut file| take(&mut file)),
    };
    limits::check(
        "bytes or more",
        read.map_err(|cause| error!(BadRequest, "{cause}"))? as u64,
        limits::IDS_FILE_BYTES,
    )?;
    String::from_utf8(bytes).map_err(|_| error!(BadRequest, "it is not UTF-8 text. Save it as CSV UTF-8"))
}
