"""A real pseudo-terminal, and the screen that a program's output would draw on it."""

import fcntl
import os
import select
import struct
import termios
import time

import pyte


class Terminal:
    def __init__(self, columns=100, lines=24):
        self.master, self.slave = os.openpty()
        self.screen = pyte.Screen(columns, lines)
        self.output = b""
        self._stream = pyte.ByteStream(self.screen)
        self.resize(columns, lines)

    def close(self):
        os.close(self.master)
        os.close(self.slave)

    def popen(self):
        """Arguments for `Popen` that make this the controlling terminal of a new session."""
        return {
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        }

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys)

    def modes(self):
        return termios.tcgetattr(self.slave)

    def text(self):
        while select.select([self.master], [], [], 0.01)[0]:
            self.output += (written := os.read(self.master, 1 << 16))
            self._stream.feed(written)
        return "\n".join(line.rstrip() for line in self.screen.display)

    def until(self, wanted, patience=30):
        """The screen, once it holds the text `wanted` or satisfies the function."""
        deadline = time.monotonic() + patience
        while True:
            text = self.text()
            if wanted(text) if callable(wanted) else wanted in text:
                return text
            assert time.monotonic() < deadline, f"{wanted!r} never showed:\n{text}"
