"""A virtual Debian machine with systemd and cgroup v2. Its network reaches the test's broker and nothing else."""

import compileall
import json
import os
import shutil
import socket
import subprocess
import sys
import tomllib
import zlib
from contextlib import contextmanager
from pathlib import Path

from rmbus.local.broker import end_with_parent
from tests.support.processes import QUICK

TOOLS = Path(".tools/vm").absolute()
BROKER_ADDRESS = "10.0.2.100:5672"  # QEMU passes this address of its private network to the broker on loopback.
SITE_PACKAGES = "lib/python3.11/site-packages"


class Machine:
    def __init__(self, control):
        self._control = control

    def sh(self, script):
        """Run it as root, and return its output."""
        self._control.write(json.dumps("set -e\n" + script).encode() + b"\n")
        self._control.flush()
        code, output, errors = json.loads(self._control.readline())
        assert code == 0, f"{script}\n{output}{errors}"
        return output.strip()

    def holds(self, condition):
        return self.sh(f"if {condition}; then echo yes; fi").endswith("yes")


@contextmanager
def booted(folder, broker):
    _make_disk(folder, broker.url("head").replace(f"127.0.0.1:{broker.ports.amqp}", BROKER_ADDRESS))
    ours, theirs = socket.socketpair()
    forward = f"guestfwd=tcp:{BROKER_ADDRESS}-cmd:socat - TCP:127.0.0.1:{broker.ports.amqp}"
    options = [
        ("-m", "2G"),
        ("-smp", "2"),
        ("-display", "none"),
        ("-serial", f"file:{folder}/console.log"),
        ("-kernel", TOOLS / "kernel"),
        ("-initrd", TOOLS / "initrd"),
        ("-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off"),
        ("-drive", f"file={TOOLS}/root.img,format=raw,if=virtio,snapshot=on"),
        ("-drive", f"file={folder}/rmbus.img,format=raw,if=virtio"),
        ("-nic", f"user,model=virtio-net-pci,restrict=on,{forward}"),
        ("-device", "virtio-rng-pci"),
        ("-device", "virtio-serial"),
        ("-chardev", f"socket,id=control,fd={theirs.fileno()}"),
        ("-device", "virtserialport,chardev=control"),
    ]
    command = ["qemu-system-x86_64", *(word for option in options for word in option)]
    qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], preexec_fn=end_with_parent)
    theirs.close()
    try:
        with ours, ours.makefile("rwb") as control:
            assert control.readline() == b"ready\n", f"see {folder}/console.log"
            yield Machine(control)
    finally:
        qemu.kill()
        qemu.wait()
        (folder / "rmbus.img").unlink()


def _make_disk(folder, url):
    """It becomes /opt/rmbus: a virtual environment with this checkout, and files for /etc."""
    root = folder / "rmbus"
    shutil.copytree(_dependencies(), root / SITE_PACKAGES)
    shutil.copytree("rmbus", root / SITE_PACKAGES / "rmbus")
    compileall.compile_dir(root / SITE_PACKAGES / "rmbus", quiet=1)
    files = {
        "pyvenv.cfg": "home = /usr/bin\n",
        "boot": Path("tests/vm/boot").read_text(),
        "bin/rmbus": "#!/opt/rmbus/bin/python\nfrom rmbus.cli import main\nmain()\n",
        "etc/rmbus/rmbus.toml": QUICK.replace('lease = "1s"', 'lease = "20s"\nheartbeat = "1s"'),
        "etc/rmbus/head.env": f"RMBUS_BROKER={url}\n",
        "etc/rmbus/agent.env": f"RMBUS_BROKER={url}\n",
        "tls.conf": Path("deploy/rmbus-head-tls.conf").read_text(),
        "logind.conf": Path("deploy/logind.conf").read_text(),
    }
    files |= {f"etc/systemd/system/{unit.name}": unit.read_text() for unit in Path("deploy").glob("*.service")}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o755 if text.startswith("#!") else 0o644)
    (root / "bin/python").symlink_to("/usr/bin/python3")
    mke2fs = shutil.which("mke2fs", path=os.environ["PATH"] + ":/usr/sbin")
    subprocess.run([mke2fs, "-q", "-t", "ext4", "-d", root, folder / "rmbus.img", "300M"], check=True)
    shutil.rmtree(root)


def _dependencies():
    wanted = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
    folder = TOOLS / f"packages-{zlib.crc32(repr(wanted).encode() + Path('constraints.txt').read_bytes()):08x}"
    if not folder.exists():
        platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(17, 37)]
        target = ["--python-version=3.11", "--only-binary=:all:", "--platform=manylinux2014_x86_64", *platforms]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint=constraints.txt"]
        subprocess.run([*pip, *target, "--target", folder, *wanted], check=True)
    return folder
