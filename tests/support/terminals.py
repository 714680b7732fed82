"""A command under a pseudo-terminal, with the test as the person who sits at it."""

import fcntl
import os
import re
import select
import termios
import time


class Seat:
    def __init__(self, popen, *arguments, size=(24, 80)):
        """`popen` starts the command. The test keeps the device open, to see in what state it is left."""
        self._master, self._device = os.openpty()
        self.resize(*size)
        self.modes_before, self.unread = self.modes, b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._device)
        self.process = popen(
            *arguments, **streams, start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        )

    @property
    def modes(self):
        return termios.tcgetattr(self._master)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self._master, (rows, columns))

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, pattern, seconds=60):
        """Returns all that was shown up to the end of the match."""
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern.encode(), self.unread)):
            assert select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0], self.unread[-2000:]
            self.unread += os.read(self._master, 2**16)
        shown, self.unread = self.unread[: found.end()], self.unread[found.end() :]
        return shown.decode(errors="replace")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        os.close(self._master)
        os.close(self._device)
