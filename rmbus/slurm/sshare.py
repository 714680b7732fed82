"""sshare, as far as tools call it. Its rows would be accounts, and rmbus shares among users and classes instead."""

from rmbus.slurm import notes
from rmbus.slurm.errors import Failure, tell
from rmbus.slurm.sacctmgr import NO_ACCOUNTS
from rmbus.slurm.syntax import tables
from rmbus.slurm.syntax.flags import Flag, Parser, require_this_cluster
from rmbus.slurm.syntax.tables import Column

PARSER = Parser(
    "sshare",
    "[OPTIONS]",
    [
        *tables.FLAGS,
        Flag("-o --format=FIELDS", "Such as Account%30,User"),
        Flag("-e --helpformat", "List the fields"),
        Flag("-l --long", "More columns"),
        Flag("-m --partition", "A column for the partition"),
        Flag("-A --accounts=ACCOUNTS", "Only these accounts, of none"),
        Flag("-u --users=USERS", "Only the accounts of these users, of none"),
        Flag("-U --Users", "Only the rows of users, of none"),
        Flag("-a --all", "The rows of all users, which are none"),
        Flag("-M --clusters=NAME", f"all, or {notes.CLUSTER_NAME}"),
    ],
)
_WIDTHS = {"Account": -20, "Cluster": 10, "EffectvUsage": 13, "FairShare": 10, "GrpTRESMins": 30, "GrpTRESRaw": 30}
_WIDTHS |= {"ID": 6, "LevelFS": 10, "NormShares": 11, "NormUsage": 11, "Partition": 12, "RawShares": 10}
_WIDTHS |= {"RawUsage": 11, "TRESRunMins": 30, "User": 10}
_USUAL = "RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
_LONG = "RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,GrpTRESMins,TRESRunMins"


def main(arguments: list[str]) -> int:
    options, _ = PARSER.parse(arguments)
    require_this_cluster(options)
    known = [Column[None](title, width) for title, width in _WIDTHS.items()]
    if "helpformat" in options:
        tables.print_names(known)
        return 0
    usual = f"Account,User,{'Partition,' * ('partition' in options)}{_LONG if 'long' in options else _USUAL}"
    try:
        tables.print_table(tables.columns_named(",".join(options.every("format")) or usual, known), [], options)
    except ValueError as error:
        raise Failure(error) from None
    if "noheader" not in options:
        tell("sshare", f"{NO_ACCOUNTS}; `rmbus load` and `rmbus usage` show the shares of users")
    return 0
