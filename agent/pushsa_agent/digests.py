"""Hashes from PyNaCl. The standard library's would load OpenSSL, a tenth of an agent's memory."""

from collections.abc import Iterable

from nacl.bindings import crypto_hash_sha256
from nacl.hashlib import blake2b

_BLOCK_BYTES = 64  # of SHA-256


def digest(parts: Iterable[bytes], key: bytes = b"") -> bytes:
    """BLAKE2b, of 32 bytes."""
    state = blake2b(digest_size=32, key=key)
    for part in parts:
        state.update(part)
    return state.digest()


def hmac_sha256(key: bytes, message: bytes) -> bytes:
    """RFC 2104, for a key of one block or less. Run folders store these."""
    inner, outer = (bytes(b ^ pad for b in key.ljust(_BLOCK_BYTES, b"\0")) for pad in (0x36, 0x5C))
    return crypto_hash_sha256(outer + crypto_hash_sha256(inner + message))
