"""What every reply has, and the exception that becomes a refusal."""

from typing import Literal

from rmbus.messages.fields import Message

ErrorCode = Literal["not_authorized", "unrecognized", "invalid", "not_found", "conflict", "too_large", "unavailable"]


class Reply(Message, tag="reply", kw_only=True):
    """Every reply has these fields. A refusal has only these.

    With `retry_after`, the request had no effect, and may be sent again after so many seconds.
    `about` names the request's field that was at fault, in some refusals.
    """

    ok: bool
    message: str
    error: ErrorCode | None = None
    retry_after: float | None = None
    about: str | None = None


class Refused(Exception):
    """The sender's message can't be acted on."""

    def __init__(
        self, error: ErrorCode, message: str, retry_after: float | None = None, *, about: str | None = None
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.error = error
        self.about = about

    def reply(self) -> Reply:
        return Reply(ok=False, error=self.error, message=str(self), retry_after=self.retry_after, about=self.about)
