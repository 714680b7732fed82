"""`make manual`: writes the real output under each command whose example is out of date. It takes pages' names too."""

import sys
import tempfile
from pathlib import Path

from tests.manual import reference
from tests.manual.examples import PAGES, steps
from tests.manual.reader import disagreements, shell_for
from tests.support.brokers import private_broker

reference.write()
with private_broker() as broker:
    for page in map(Path, sys.argv[1:] or PAGES):
        if not any(steps(page)):
            continue
        with tempfile.TemporaryDirectory() as folder, shell_for(page, broker, Path(folder)) as shell:
            stale = list(disagreements(page, shell, patience=2))
        text = page.read_text()
        for command, real in reversed(stale):
            start, end = command.span
            text = text[:start] + "".join(f"{line.rstrip()}\n" for line in real.splitlines()) + text[end:]
        page.write_text(text)
        print(f"{page}: {len(stale)} rewritten", flush=True)
