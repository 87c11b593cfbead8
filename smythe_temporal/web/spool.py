"""Where an upload's documents wait until its request has been accepted."""

import os
from typing import IO

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


class Spooled:
    """A document that is written at the end of a file, piece by piece, and read back whole.

    Its key is only in this process's memory, so nobody can read what a crash leaves on the disk.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start, self.size = file, file.seek(0, os.SEEK_END), 0
        self._cipher = Cipher(algorithms.AES(os.urandom(32)), modes.CTR(bytes(16)))
        self._encryptor = self._cipher.encryptor()

    def write(self, data: bytes) -> None:
        """Appends to the document, which must be the file's last."""
        self.size += self._file.write(self._encryptor.update(data))

    def read(self) -> bytes:
        """Returns the document in clear."""
        self._file.seek(self._start)
        return self._cipher.decryptor().update(self._file.read(self.size))
