"""The `rmbus` command."""

import gc
import importlib
import signal
from typing import Any

import click

from rmbus.version import VERSION

# Each command's module and summary. A module is imported only when it is used, so that help is quick and a head small.
SECTIONS = {
    "Run work": {
        "run": ("run", "Run a command, show its output and return its exit code."),
        "submit": ("submit", "Queue a job."),
        "step": ("step", "Run a command on the ranks of a running job."),
        "wait": ("run", "Wait for work to end."),
        "ps": ("work", "List submitted work."),
        "show": ("work", "Show one piece of work and its tasks."),
        "logs": ("run", "Show the output of work."),
        "exec": ("entering", "Run a command or a shell inside a running task."),
        "signal": ("entering", "Send a signal to running work."),
        "history": ("history", "List work that has ended."),
        "cancel": ("work", "Cancel work."),
        "rerun": ("arrays", "Run the failed tasks of a job again."),
        "hold": ("queued", "Keep work from starting."),
        "release": ("queued", "Let held work start."),
        "requeue": ("queued", "Stop work, and queue it again."),
        "update": ("queued", "Change work's size, limit, name or dependencies."),
        "move": ("work", "Move work to another class."),
        "service": ("lasting", "Start, scale or stop a service."),
        "reserve": ("lasting", "Hold room for yourself."),
    },
    "Look at the cluster": {
        "status": ("inspect", "Sum it up."),
        "top": ("top", "Show it live."),
        "load": ("inspect", "Show what each class and user wants and holds."),
        "usage": ("history", "Sum the hours that were used."),
        "nodes": ("inspect", "List the nodes."),
        "heads": ("inspect", "List the master and its backups."),
        "explain": ("explain", "Say why work waits, and until when."),
        "watch": ("follow", "Follow the state."),
        "events": ("follow", "Follow the system events."),
    },
    "Administer it": {
        "vary": ("administer", "Take nodes out of use, or put them back."),
        "window": ("windows", "Close nodes for maintenance at a set time."),
        "remove-node": ("administer", "Forget nodes that have gone for good."),
        "reconfigure": ("administer", "Apply a configuration."),
        "config": ("config", "Show, check or import a configuration; preview rules."),
        "access": ("access", "Make broker accounts for users and nodes."),
        "doctor": ("doctor", "Check the broker and the cluster, and say what to mend."),
        "simulate": ("simulate", "Run scenarios or a trace through the scheduler."),
        "drop-orchestrator": ("administer", "Free all of an orchestrator's work."),
        "reset-usage": ("administer", "Let a user's jobs be ordered like a newcomer's."),
        "switch-head": ("administer", "Hand over to a backup head."),
        "backup": ("backups", "Save the cluster's state to a file."),
        "restore": ("backups", "Put a backup back."),
    },
    "Start it": {
        "up": ("up", "Run a private broker, a head and an agent here."),
        "demo": ("up", "Watch two users converge on fair shares."),
        "head": ("head", "Run a head."),
        "agent": ("agent", "Run this node's agent."),
        "slurm": ("slurm", "Install sbatch, squeue and Slurm's other commands."),
    },
}
_MODULES = {name: module for commands in SECTIONS.values() for name, (module, _) in commands.items()}


class _LazyGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        if not options.get("standalone_mode", True):
            return super().main(*arguments, **options)
        from rmbus.cli.failures import failing_plainly

        with failing_plainly():
            return super().main(*arguments, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        # Loading a command, and later a large cluster, makes many long-lived objects. At its usual pace the collector
        # would walk them again and again.
        gc.set_threshold(50_000, 20, 100)
        module = importlib.import_module(f"rmbus.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, summary) for name, (_, summary) in commands.items()])


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="rmbus")
def main() -> None:
    """Fair shares of a cluster, over RabbitMQ."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:  # The command is loaded, and now tidies up after Ctrl-C.
        signal.signal(signal.SIGINT, signal.default_int_handler)
