"""The kinds of request about submitted work, and the fields that they share."""

from typing import Annotated, Literal

from msgspec import Meta

from rmbus.messages.fields import Name, Text
from rmbus.messages.requests import Request
from rmbus.messages.scripts import MAX_ITEM_LENGTH

APPS_OWNER = "rmbus"  # The `owner` of submitted work in the state stream.
MAX_LAUNCH_BYTES = 256 * 1024
MAX_LIFETIME = 1e9
MAX_SELECTED = 1000
MAX_NOTES = 16

AppId = Annotated[Name, Meta(description="An application's id, or only its last number.")]
TaskId = Annotated[Name, Meta(description="An application's id. ID.3, or a task's own number, names one task.")]
Argument = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
Item = Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=MAX_ITEM_LENGTH)]
Notes = Annotated[
    dict[Name, Text], Meta(max_length=MAX_NOTES, description="Only recorded, such as an account. Public.")
]
OutputMode = Literal["append", "truncate"]
Environment = dict[Annotated[str, Meta(pattern=r"^[^\x00=]+$")], Argument]
Variables = Annotated[
    dict[
        Annotated[str, Meta(pattern=r"^[^\x00=]+$", max_length=100)],
        Annotated[str, Meta(pattern=r"^[^\x00]*$", max_length=200)],
    ],
    Meta(max_length=64, description="Set for each task, from patterns such as {rank}, in place of PyTorch's."),
]
StopNotices = Annotated[
    dict[Name, Annotated[str, Meta(max_length=200)]],
    Meta(max_length=16, description="By cause, or * for any: a line for its errors' file when a task is stopped."),
]
Names = Annotated[list[Name], Meta(max_length=MAX_SELECTED)]
Wait = Annotated[float, Meta(ge=0, le=60)]
Lifetime = Annotated[float, Meta(gt=0, le=MAX_LIFETIME)]
Priority = Annotated[
    int, Meta(ge=-(2**31), lt=2**31, description="Among one user's work in a class, larger goes first.")
]
LimitName = Literal["as", "core", "cpu", "data", "fsize", "nofile", "nproc", "stack"]
Limits = Annotated[
    dict[LimitName, Annotated[int, Meta(ge=-1, le=2**63 - 1)]],
    Meta(description="Soft limits, named as in setrlimit(2). -1 is no limit."),
]
FilePattern = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=1024,
        pattern=r"^[^\x00]*$",
        description="A file, from `folder` if it is relative. It may have placeholders, such as {id} and {task:04}.",
    ),
]


class AppRequest(Request):
    """A request about submitted work."""


class AppChange(AppRequest):
    """It needs a sender, and a repeated id takes effect once."""
