//! The one error type.

use std::any::Any;
use std::fmt::{self, Display};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Why something could not be done. It is plain data so that it can cross from a worker to the page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self")]
pub struct Error {
    /// What sort of failure it is. Code decides by this, never by the message.
    pub kind: ErrorKind,
    /// In words for the user: the file, the tensor, what was expected and found, and what to do.
    pub message: String,
}

/// The sorts of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ErrorKind {
    /// No checkpoint, table, tensor, column or row has the name that was given.
    NotFound,
    /// Stored bytes are missing, or are not what their format or their checksum says.
    Damaged,
    /// A file was replaced, rewritten or removed after it was listed.
    Changed,
    /// A file, a server or a worker could not be read, written or reached, which says nothing of the checkpoint.
    Unreachable,
    /// The input is past one of the [`limits`](crate::limits).
    PastLimit,
    /// The question is malformed, or this checkpoint cannot answer it.
    BadRequest,
    /// Whoever asked has stopped waiting.
    Cancelled,
    /// A fault in ckptscope itself.
    Internal,
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The error for a panic that was caught.
    pub fn of_panic(panic: &(dyn Any + Send)) -> Self {
        let words = panic.downcast_ref::<&str>().copied().or_else(|| Some(panic.downcast_ref::<String>()?));
        let words = words.unwrap_or("no reason is known");
        Self::new(
            ErrorKind::Internal,
            format!("ckptscope failed, through no fault of the checkpoint: {words}. Please report this"),
        )
    }

    /// Puts `place` in front of the message.
    pub fn within(self, place: impl Display) -> Self {
        Self::new(self.kind, format!("{place}: {self}"))
    }

    /// Whether bytes could not be had. That is never a finding about the checkpoint, and trying again may help.
    pub fn is_read_failure(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Changed | ErrorKind::Unreachable | ErrorKind::Cancelled | ErrorKind::Internal
        )
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// In JSON an error is its message.
impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&self.message)
        } else {
            Error::serialize(self, serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Error::deserialize(deserializer)
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::new(ErrorKind::Damaged, error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(ErrorKind::Damaged, format!("its JSON is not as expected: {error}"))
    }
}

/// Builds an [`Error`] from an [`ErrorKind`] and format arguments.
#[doc(hidden)]
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)*) => { $crate::Error::new($crate::ErrorKind::$kind, format!($($message)*)) };
}

/// Returns an [`Error`] built as by [`error!`].
#[doc(hidden)]
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error!($($message)*)) };
}
