//! What a user asks of an export.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::array::DType;
use crate::table::ColumnAt;
use crate::{Error, error, text};

/// The formats that can be written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), derive(clap::ValueEnum))]
pub enum Format {
    /// Parquet, with a fixed-size list for each vector.
    #[default]
    Parquet,
    /// One NumPy array.
    Npy,
    /// A NumPy array for each column.
    Npz,
    /// JSON Lines.
    Jsonl,
    /// CSV, with a field for each element.
    Csv,
    /// The Embedding Projector's two TSV files.
    #[cfg_attr(all(feature = "cli", not(target_arch = "wasm32")), value(alias = "tsv"))]
    Projector,
    /// safetensors, with an array for each column.
    Safetensors,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 7] =
        [Self::Parquet, Self::Npy, Self::Npz, Self::Safetensors, Self::Jsonl, Self::Csv, Self::Projector];

    /// How its files' names end.
    pub fn ending(self) -> &'static str {
        ["parquet", "npy", "npz", "jsonl", "csv", "tsv", "safetensors"][self as usize]
    }

    /// What to call it.
    pub fn label(self) -> &'static str {
        ["Parquet", "NumPy .npy", "NumPy .npz", "JSON Lines", "CSV", "Embedding Projector", "safetensors"]
            [self as usize]
    }

    /// Its type that holds every value of `dtype` exactly. A complex number that it lacks is two such values.
    pub fn holding(self, dtype: DType) -> DType {
        use DType as D;
        match dtype {
            D::Float16 | D::Complex64 | D::Complex128 if matches!(self, Self::Npy | Self::Npz) => dtype,
            D::Float16 | D::BFloat16 | D::Float8E4M3Fn | D::Float8E5M2 | D::Complex64
                if self == Self::Safetensors =>
            {
                dtype
            }
            D::Float64 | D::Complex128 => D::Float64,
            narrow if narrow.is_float() || narrow.is_complex() => D::Float32,
            D::Int2 | D::Int4 | D::QInt8 => D::Int8,
            D::UInt2 | D::UInt4 | D::QUInt8 => D::UInt8,
            D::QInt16 => D::Int16,
            D::QUInt16 => D::UInt16,
            D::QInt32 => D::Int32,
            other => other,
        }
    }

    /// The format in which to write `output`, where the user names none. Standard output takes JSON Lines.
    pub fn for_output(output: &str) -> Result<Self, Error> {
        let implied =
            if output == "-" { Some(Self::Jsonl) } else { Self::of_file(output.trim_end_matches('/')) };
        let endings = text::join(Self::ALL.map(|format| format!(".{}", format.ending())));
        implied.ok_or_else(|| {
            error!(BadRequest, "{output} does not end in one of {endings}. Rename it, or give --format")
        })
    }

    /// The format that a file's name implies.
    pub fn of_file(name: &str) -> Option<Self> {
        match name.rsplit_once('.')?.1.to_lowercase().as_str() {
            "ndjson" => Some(Self::Jsonl),
            ending => Self::ALL.into_iter().find(|format| format.ending() == ending),
        }
    }
}

/// One of several equal shares of the stored rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// Which share, from 1.
    pub number: u32,
    /// How many there are.
    pub of: u32,
}

impl Share {
    /// Itself, if there is such a share.
    pub(super) fn checked(self) -> Result<Self, Error> {
        match (1..=self.of).contains(&self.number) {
            true => Ok(self),
            false => Err(error!(BadRequest, "expected a share from 1 to {}, found {}", self.of, self.number)),
        }
    }
}

impl FromStr for Share {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let part = text
            .split_once('/')
            .and_then(|(number, of)| Some(Self { number: number.parse().ok()?, of: of.parse().ok()? }));
        part.and_then(|part| part.checked().ok())
            .ok_or_else(|| error!(BadRequest, "expected K/N with K from 1 to N, such as 3/8, found {text:?}"))
    }
}

/// How to export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ExportOptions {
    /// The format.
    pub format: Format,
    /// The columns, or none for all. The ids always go out, except in an `.npy` of one named column.
    pub columns: Vec<String>,
    /// Only this partition's rows.
    pub partition: Option<usize>,
    /// Only this share of the rows.
    pub part: Option<Share>,
    /// Whether each partition gets a file of its own.
    pub per_partition: bool,
    /// Whether to leave out the rows that damage touches, rather than fail.
    pub salvage: bool,
    /// If the table stands for a tensor, that tensor's shape.
    pub tensor_shape: Option<Vec<u64>>,
    /// For a ranked selection, the name under which its figures go out.
    pub score: Option<String>,
    /// The damage that may have kept rows out of the selection. Only a salvage goes on with any.
    pub doubts: Vec<Error>,
    /// The columns that the selection was chosen by. A salvage leaves out the rows in which these are damaged too.
    pub measured: Vec<ColumnAt>,
}

impl ExportOptions {
    /// Whether the export is several files.
    pub(crate) fn has_several_files(&self) -> bool {
        self.per_partition || self.format == Format::Projector
    }
}
