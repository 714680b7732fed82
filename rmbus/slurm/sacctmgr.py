"""sacctmgr, as far as tools call it.

rmbus records any account or QOS and keeps no list of them. Tools take an empty list to mean that every name is allowed.
"""

from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, stop, tell
from rmbus.slurm.syntax import tables
from rmbus.slurm.syntax.flags import Flag, Parser
from rmbus.slurm.syntax.tables import Column, UnknownField

PARSER = Parser(
    "sacctmgr",
    "[OPTIONS] list account|association|cluster|qos|user|wckey [CONDITION...] [format=FIELDS]",
    [
        *tables.FLAGS,
        Flag("-s --associations", "The same as the word `withassoc`"),
        Flag("-Q --quiet", "Don't say why a list is empty"),
        Flag("-i --immediate", "Ask no questions, as always"),
        Flag("-r --readonly", "Change nothing, as always"),
        Flag("-h --help", "Show this"),
    ],
)
NO_ACCOUNTS = "rmbus records any account or QOS, and keeps no list of them"

_WIDTHS = (
    "Account%10,Admin%9,Cluster%10,ControlHost%15,ControlPort%12,Def Acct%10,Def QOS%9,Def WCKey%10,Descr%20,Flags%40,"
    "GraceTime%10,GrpJobs%7,GrpSubmit%9,GrpTRES%13,GrpTRESMins%13,GrpTRESRunMins%13,GrpWall%11,MaxCPUMins%11,MaxCPUs%8,"
    "MaxJobs%7,MaxJobsPA%9,MaxJobsPU%9,MaxNodes%8,MaxSubmit%9,MaxSubmitPA%11,MaxSubmitPU%11,MaxTRES%13,MaxTRESMins%13,"
    "MaxTRESPA%13,MaxTRESPerNode%14,MaxTRESPU%13,MaxWall%11,MinTRES%13,Name%10,Org%20,Partition%10,Preempt%10,"
    "PreemptMode%11,Priority%10,QOS%20,RPC%5,Share%9,UsageFactor%11,User%10,WCKey%10"
)
_COLUMNS = [Column[str](title, int(width)) for title, width in (each.split("%") for each in _WIDTHS.split(","))]
_COLUMNS = [column._replace(show=str) if column.title == "Cluster" else column for column in _COLUMNS]
_SHORT_FOR = {"default": "def", "defaccount": "defacct", "description": "descr", "organization": "org"}
_SHORT_FOR |= {"fairshare": "share", "peruser": "pu", "peraccount": "pa", "submitjobs": "submit", "adminlevel": "admin"}
_FORMATS = {
    "accounts": "Account,Descr,Org",
    "associations": "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,MaxJobs,MaxTRES,MaxWall,QOS,DefQOS",
    "clusters": "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,MaxJobs,MaxTRES,MaxWall,QOS,DefQOS",
    "qos": "Name,Priority,GraceTime,Preempt,PreemptMode,Flags,UsageFactor,GrpTRES,MaxTRES,MaxWall,MaxJobsPU",
    "users": "User,DefAcct,Admin",
    "wckeys": "WCKey,Cluster,User",
}
_WITH_ASSOCIATIONS = ",Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,QOS,DefQOS"


def main(arguments: list[str]) -> int:
    options, words = PARSER.parse(arguments)
    verb, entity, *rest = [word.lower() for word in words] + [""] * (2 - len(words))
    if not (verb and ("list".startswith(verb) or "show".startswith(verb))):
        raise Failure(f"{repr(verb[:40]) if verb else 'A prompt'} is not supported by rmbus: it has `list` and `show`")
    if not (kind := next((name for name in _FORMATS if entity and name.startswith(entity)), None)):
        raise Failure(f"{entity[:40]!r} can't be listed by rmbus: it lists {', '.join(_FORMATS)}")
    is_long = kind in ("users", "accounts") and ("associations" in options or "withassoc" in rest)
    given = ",".join(word.removeprefix("format=") for word in rest if word.startswith("format="))
    for long, short in _SHORT_FOR.items():
        given = given.replace(long, short)
    try:
        columns = tables.columns_named(given or _FORMATS[kind] + _WITH_ASSOCIATIONS * is_long, _COLUMNS)
    except UnknownField as error:
        stop(f"Unknown field '{error.name}'")
    except ValueError as error:
        raise Failure(error) from None
    tables.print_table(columns, [notes.CLUSTER_NAME] if kind == "clusters" and _allows_ours(rest) else [], options)
    if kind != "clusters" and options.keys().isdisjoint(("noheader", "quiet")):
        tell("sacctmgr", NO_ACCOUNTS)
    return 0


def _allows_ours(words: list[str]) -> bool:
    """Whether the conditions name this cluster, or none."""
    conditions = [word for word in words if word != "where" and not word.startswith(("format=", "with"))]
    return all(notes.CLUSTER_NAME in word.rpartition("=")[2].split(",") for word in conditions)
