import pytest

from rmbus.slurm.install import install
from rmbus.slurm.start import COMMANDS


def test_installing_twice_gives_every_command(tmp_path):
    install(tmp_path / "bin")
    install(tmp_path / "bin")
    assert sorted(path.name for path in (tmp_path / "bin").iterdir()) == sorted(COMMANDS)


def test_a_real_slurm_is_left_as_it_is(tmp_path):
    (tmp_path / "squeue").write_bytes(b"\x7fELF")
    with pytest.raises(ValueError, match="has squeue already"):
        install(tmp_path)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("squeue", b"\x7fELF")]


def test_the_commands_are_on_the_path_of_tests(slurm):
    assert slurm.output("command -v sbatch") == str(slurm.site.folder / "bin" / "sbatch")
