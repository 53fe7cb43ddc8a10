"""A FUSE file system of one file, whose server answers this process and no other."""

import ctypes
import os
import struct
import threading

from harness import output_of

OPEN, FLUSH, RELEASE, INIT = 14, 25, 18, 26
REPLIES = {INIT: struct.pack("4I2HI", 7, 22, 0, 0, 0, 0, 4096), OPEN: bytes(16), FLUSH: b"",
           RELEASE: b""}
REQUEST = struct.Struct("4xIQ16xI")  # operation, id and pid
REPLY = struct.Struct("IiQ")  # size, error and id
MNT_FORCE, MNT_DETACH = 1, 2

libc = ctypes.CDLL(None, use_errno=True)


class HungFile:
    """A context manager. Until it ends, not even SIGKILL frees those who are in `victims`."""

    def __init__(self, path):
        self.path = path
        self.victims = set()
        output_of(["modprobe", "fuse"])
        path.touch()
        self._device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self._device},rootmode=100000,user_id=0,group_id=0,allow_other"
        assert libc.mount(b"hung", bytes(path), b"fuse", 0, options.encode()) == 0, \
            os.strerror(ctypes.get_errno())
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        libc.umount2(bytes(self.path), MNT_FORCE | MNT_DETACH)
        self._server.join()
        os.close(self._device)

    def _serve(self):
        while True:
            try:
                operation, request, pid = REQUEST.unpack_from(os.read(self._device, 1 << 16))
            except OSError:  # unmounted
                return
            if pid not in (0, os.getpid()):
                self.victims.add(pid)
            elif (body := REPLIES.get(operation)) is not None:
                os.write(self._device, REPLY.pack(REPLY.size + len(body), 0, request) + body)
