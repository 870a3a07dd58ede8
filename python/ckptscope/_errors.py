"""An exception for each kind of the engine's errors."""


class Error(Exception):
    """Any failure of ckptscope. The message names the file, what was expected and found, and what to do."""

    __module__ = "ckptscope"


class NotFoundError(Error, KeyError):
    """No checkpoint, table, tensor or column has the name that was given."""

    __module__ = "ckptscope"
    # KeyError would put the message in quotes.
    __str__ = Exception.__str__


class DamagedError(Error):
    """Stored bytes are missing, or are not what their format or their checksum says."""

    __module__ = "ckptscope"


class ChangedError(Error):
    """The checkpoint was rewritten or removed after it was opened. Open it again."""

    __module__ = "ckptscope"


class UnreachableError(Error, OSError):
    """A file or a server could not be read or written, which says nothing of the checkpoint."""

    __module__ = "ckptscope"


class PastLimitError(Error):
    """The input is past one of the stated limits."""

    __module__ = "ckptscope"


class BadRequestError(Error, ValueError):
    """The question is malformed, or this checkpoint cannot answer it."""

    __module__ = "ckptscope"


class InternalError(Error):
    """A fault in ckptscope itself."""

    __module__ = "ckptscope"


class SalvageWarning(UserWarning):
    """Rows were left out because of damage, as `salvage=True` allows."""

    __module__ = "ckptscope"
