"""Encryption keys. The first encrypts, and each of them decrypts, so keys can be rotated."""

import base64
import hmac
import os

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.errors import MissingKey

# What is sealed: this header, the key's id, a random nonce, then AES-256-GCM's output.
HEADER = b"\x00smythe/aes-gcm.v1\x00"
KEY_BYTES, ID_BYTES, NONCE_BYTES = 32, 4, 12


class Forged(Exception):
    """Sealed data was changed, or moved from the place that it was sealed for."""


class Key:
    """One secret, from which come a cipher, a keyed hash for names, and a public id."""

    def __init__(self, secret: bytes) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # only once it is needed

        self.id = _derive(secret, b"id")[:ID_BYTES].hex()
        self._cipher = AESGCM(_derive(secret, b"cipher"))
        self._naming = _derive(secret, b"names")

    def disguise(self, name: str) -> str:
        """Returns a keyed hash of a name."""
        return _derive(self._naming, name.encode()).hex()

    def seal(self, data: bytes, place: str) -> bytes:
        """Encrypts data, so that it opens only for the same `place`."""
        nonce = os.urandom(NONCE_BYTES)
        sealed = self._cipher.encrypt(nonce, data, HEADER + place.encode())
        return HEADER + bytes.fromhex(self.id) + nonce + sealed

    def unseal(self, sealed: bytes, place: str) -> bytes:
        """Decrypts what `seal` gave, or raises `Forged`."""
        from cryptography.exceptions import InvalidTag

        body = memoryview(sealed)[len(HEADER) + ID_BYTES :]
        nonce, rest = body[:NONCE_BYTES], body[NONCE_BYTES:]
        try:
            return self._cipher.decrypt(nonce, rest, HEADER + place.encode())
        except (InvalidTag, ValueError):
            raise Forged from None


class Keyring:
    """The keys of SMYTHE_ENCRYPTION_KEY. It is empty when encryption is off."""

    def __init__(self, setting: str = "") -> None:
        texts = setting.split(",") if setting else []
        self.keys = [Key(_secret(number, text)) for number, text in enumerate(texts, 1)]
        self.current = self.keys[0] if self.keys else None
        self.ids = [key.id for key in self.keys]

    def unseal(self, sealed: bytes, place: str) -> bytes:
        """Decrypts with whichever key sealed the data, or raises `MissingKey` or `Forged`."""
        wanted = sealed[len(HEADER) : len(HEADER) + ID_BYTES].hex()
        if not is_sealed(sealed) or len(wanted) < 2 * ID_BYTES:
            raise Forged
        for key in self.keys:
            if key.id == wanted:
                return key.unseal(sealed, place)
        held = f"has only {', '.join(self.ids)}" if self.keys else "is not set"
        raise MissingKey(
            f"The run is encrypted with the key {wanted}, and SMYTHE_ENCRYPTION_KEY {held}. "
            "Add that key to it."
        )


def is_sealed(data: bytes) -> bool:
    """Whether the data begins as `Key.seal` begins it."""
    return data.startswith(HEADER)


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return hmac.digest(secret, purpose, "sha256")


def _secret(number: int, text: str) -> bytes:
    try:
        secret = base64.b64decode(text.strip(), altchars=b"-_", validate=True)
    except ValueError:
        secret = b""
    if len(secret) != KEY_BYTES:
        raise BadInput(
            f"Key {number} in SMYTHE_ENCRYPTION_KEY is not {KEY_BYTES} bytes in base64. "
            "Separate keys with commas, and make one with: openssl rand -base64 32"
        )
    return secret
