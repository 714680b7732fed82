"""Each target tries one case, made from a seeded generator, and may write in a folder."""

from tests.fuzz import files, handlers

PARSERS = [files.config, files.rules, files.ducc, files.ranges, files.units, files.trace, files.scenarios]
PARSERS += [files.indexes, files.script, files.items, files.host_lists]
PARSERS += [files.batch_script, files.slurm_values, files.slurm_formats]
TARGETS = {target.__name__: target for target in (*PARSERS, handlers.messages)}
