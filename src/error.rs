//! The one error type.

use serde::{Deserialize, Serialize};

/// Why something could not be done, in words for the user: the file, the tensor, what was expected and found,
/// and what to do. It is plain data so that it can cross from a worker to the page.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(pub String);

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Puts `place` in front of the message.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self(error.to_string())
    }
}

/// Builds an [`Error`] from format arguments.
#[macro_export]
macro_rules! error {
    ($($message:tt)*) => { $crate::Error(format!($($message)*)) };
}

/// Returns an [`Error`] built from format arguments.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error!($($message)*)) };
}
