"""Where the `rmbus` program starts."""

import gc
import signal


def start() -> None:
    """Until the command runs, and after it, Ctrl-C has nothing to tidy up and would only print a traceback."""
    _let_interrupts_kill()
    from rmbus.cli import main

    try:
        main(prog_name="rmbus")
    finally:
        _let_interrupts_kill()
        gc.freeze()  # Otherwise Python looks through every loaded module for garbage as it exits.


def _let_interrupts_kill() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


if __name__ == "__main__":
    start()
