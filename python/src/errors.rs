//! The engine's errors as exceptions.

use ckptscope::{Error, ErrorKind};
use pyo3::{PyErr, import_exception};

import_exception!(ckptscope._errors, BadRequestError);
import_exception!(ckptscope._errors, ChangedError);
import_exception!(ckptscope._errors, DamagedError);
import_exception!(ckptscope._errors, InternalError);
import_exception!(ckptscope._errors, NotFoundError);
import_exception!(ckptscope._errors, PastLimitError);
import_exception!(ckptscope._errors, SalvageWarning);
import_exception!(ckptscope._errors, UnreachableError);

/// The exception for `error`.
pub fn raise(error: Error) -> PyErr {
    // A traceback is printed on a terminal.
    let message = ckptscope::text::printable(&error.message).to_string();
    match error.kind {
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::Damaged => DamagedError::new_err(message),
        ErrorKind::Changed => ChangedError::new_err(message),
        ErrorKind::Unreachable | ErrorKind::Cancelled => UnreachableError::new_err(message),
        ErrorKind::PastLimit => PastLimitError::new_err(message),
        ErrorKind::BadRequest => BadRequestError::new_err(message),
        ErrorKind::Internal => InternalError::new_err(message),
    }
}
