"""Starting decoding processes, asking them, and outliving one that hangs or crashes."""

import atexit
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Generator
from contextlib import suppress
from multiprocessing.connection import Pipe
from pathlib import Path
from queue import Empty, Queue
from typing import Any

import msgspec

from tadbench.datasets.errors import InputError, UnreadableVideo

from .messages import Reply, Request

PATIENCE_SECONDS = 120
"""How long the decoder may stay silent before it counts as hung."""

DECODER_FAULT = "the decoder"
"""How a cause starts that may lie with the machine and not with the file."""

DECODER = [sys.executable, "-P", "-m", "tadbench.datasets.video.decoder"]


def _apart(handle: int) -> dict[str, Any]:
    """How to start a process that inherits a handle, but not the terminal's Ctrl-C, which would look like a crash."""
    if sys.platform == "win32":
        os.set_handle_inheritable(handle, True)
        inherited = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
        return {"startupinfo": inherited, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"pass_fds": [handle], "start_new_session": True}


class _Decoder:
    """A decoding process, and a thread that keeps a few of its replies ready. None stands for its end."""

    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log}
            self.process = subprocess.Popen([*DECODER, str(theirs.fileno())], **streams, **_apart(theirs.fileno()))
        self._replies: Queue[Reply | None] = Queue(16)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._replies.put(msgspec.msgpack.decode(self._connection.recv_bytes(), type=Reply))
        self._replies.put(None)

    def send(self, request: Request) -> None:
        self._log.seek(0)
        self._log.truncate()
        with suppress(ConnectionError):  # The listener sees that it is gone.
            self._connection.send_bytes(msgspec.msgpack.encode(request))

    def receive(self, path: Path) -> Reply:
        """The next reply. Seconds are counted one by one, so that a suspended job does not take it for hung."""
        for _ in range(PATIENCE_SECONDS):
            with suppress(Empty):
                if reply := self._replies.get(timeout=1):
                    return reply
                raise self._death(path)
        raise UnreadableVideo(path, f"{DECODER_FAULT} hung for {PATIENCE_SECONDS} s")

    def _death(self, path: Path) -> InputError:
        """Why the process ended, with the last line that it printed."""
        status = self.process.wait()
        if status in (-signal.SIGINT, -signal.SIGTERM):
            return InputError(f"The decoder was told to stop while it read {path}. Repeat the command to go on.")
        self._log.seek(0)
        words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
        words = re.sub(r"(?:[/\\][^/\\'\"]+){2,}[/\\]", ".../", words)[:300]  # Causes end up in reports.
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        return UnreadableVideo(path, f"{DECODER_FAULT} crashed ({how})" + f": {words}" * bool(words))

    def stop(self) -> None:
        self.process.kill()
        while self._listener.is_alive():
            with suppress(Empty):
                self._replies.get(timeout=0.01)
        self.process.wait()
        self._connection.close()
        self._log.close()


_idle: list[_Decoder] = []
if hasattr(os, "register_at_fork"):  # A data loader's worker must not talk to its parent's decoders.
    os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def stop_decoders() -> None:
    """End the decoding processes that wait for work."""
    while _idle:
        _idle.pop().stop()


def _take_decoder() -> _Decoder:
    with suppress(IndexError):
        while (decoder := _idle.pop()).process.poll() is not None:
            decoder.stop()
        return decoder
    return _Decoder()


def ask(path: Path, request: Request) -> Generator[bytearray, None, None]:
    """The parts of a decoder's answer. Raises `UnreadableVideo` with the cause."""
    decoder, reply = _take_decoder(), Reply("alive")
    try:
        decoder.send(request)
        while (reply := decoder.receive(path)).kind != "done":
            if reply.kind == "data":
                yield reply.content
            elif reply.kind == "failed":
                raise UnreadableVideo(path, reply.content.decode())
    finally:
        if reply.kind in ("done", "failed"):
            _idle.append(decoder)
        else:
            decoder.stop()
