"""Fingerprints of prompts, which show what two prompts share and nothing of their text."""

import functools
import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from time import monotonic
from typing import Any

from ._lines import Line
from ._link import ask
from ._log import log_once

# Past its least size, a piece ends at each token with a chance of 3 in 256: so after about 120.
MIN_PIECE, MAX_PIECE = 32, 1024
_IS_CUT = bytes(value < 3 for value in range(256))
# The tokens that decide a cut.
_WINDOW = 8
_TOKEN_BYTES = 4
# Ingest reads no more than these.
MAX_PIECES = 1 << 14
# The prefixes that are remembered as sent, in about 10 MB.
MAX_CHAINS = 1 << 17
_CHAIN_FACTOR, _CHAIN_MASK = 0x9E3779B97F4A7C15, (1 << 64) - 1
KEY_TIMEOUT_SECONDS, KEY_RETRY_SECONDS = 1.0, 5.0


class Fingerprint:
    """A prompt, for Engine.start_request, which tells why the prefix cache missed it.

    `tokens` are its ids, in a list or an array. They are read later, so only append to them.
    `salt` is whatever keeps its cache apart from other requests'. `media` has the offset, the
    tokens and the hash of each image or sound, for which the ids only hold a place.
    """

    __slots__ = ("_length", "_media", "_salt", "_tokens")

    def __init__(
        self,
        tokens: Sequence[int],
        *,
        salt: str | None = None,
        media: Iterable[tuple[int, int, str]] = (),
    ) -> None:
        self._tokens, self._salt, self._media = tokens, salt, media
        self._length = len(tokens) if hasattr(tokens, "__len__") else 0

    def _pieces(self, key: bytes) -> Iterator[tuple[bytes, int]]:
        """Yield the hash and the size of each piece. No loop here runs once for each token."""
        table, factor, keyed = _secrets(key, repr(self._salt))
        data = self._bytes()
        count = len(data) // _TOKEN_BYTES
        # A rolling hash, as one long multiplication: each byte of the product mixes a window.
        mixed = int.from_bytes(data[::_TOKEN_BYTES].translate(table), "little") * factor
        cuts = mixed.to_bytes(count + _WINDOW, "little").translate(_IS_CUT)
        start = 0
        while start < count:
            limit = min(start + MAX_PIECE, count)
            end = cuts.find(1, start + MIN_PIECE - 1, limit) + 1 or limit
            piece = keyed.copy()
            piece.update(data[start * _TOKEN_BYTES : end * _TOKEN_BYTES])
            yield piece.digest(), end - start
            start = end

    def _bytes(self) -> bytearray:
        """Return the ids as 32-bit numbers, with each item of media in place of its own."""
        # A copy, since the engine could not append to an array while a view of it is open.
        tokens: Any = self._tokens
        stride = {4: 1, 8: 2}.get(getattr(tokens, "itemsize", 0))
        words = array("I", tokens.tobytes())[::stride] if stride else array("I", tokens)
        data = bytearray(words[: self._length])
        for offset, length, identity in self._media:
            place = slice(offset * _TOKEN_BYTES, (offset + length) * _TOKEN_BYTES)
            data[place] = hashlib.shake_128(str(identity).encode()).digest(len(data[place]))
        return data


@functools.lru_cache(maxsize=16)
def _secrets(key: bytes, salt: str) -> tuple[bytes, int, "hashlib.blake2b"]:
    """Return the table and the factor that decide the cuts, and the hash of the pieces."""
    # The cuts are keyed too, or the sizes of the pieces would let a reader test a guess.
    secret = hashlib.shake_256(key + salt.encode()).digest(256 + _WINDOW + 32)
    factor = int.from_bytes(secret[256:-32], "little") | 1
    return secret[:256], factor, hashlib.blake2b(key=secret[-32:], digest_size=8)


class Fingerprinter:
    """Writes the fingerprints of one connection, on the writer's thread."""

    def __init__(self) -> None:
        self._key = b""  # ingest gives all its engines the same
        self._retry_at = 0.0
        self._chains: set[int] = set()

    def fill_in(self, arrival: Line) -> None:
        """Put pieces in the place of a note's Fingerprint, or else leave that out."""
        fingerprint = arrival.pop("fingerprint")
        if not self._key and monotonic() >= self._retry_at:
            self._key = ask([{"type": "key"}], KEY_TIMEOUT_SECONDS)
            self._retry_at = monotonic() + KEY_RETRY_SECONDS
        try:
            if self._key and (entries := self._entries(fingerprint._pieces(self._key))):
                arrival["fingerprint"] = entries
        except Exception as fault:
            log_once("otelllm: dropped a bad fingerprint: %s.", type(fault).__name__)

    def _entries(self, pieces: Iterator[tuple[bytes, int]]) -> list[tuple[object, ...]]:
        """Return the entries of the event, with one for all the leading pieces sent before."""
        if len(self._chains) > MAX_CHAINS:
            self._chains.clear()
        chains = self._chains
        entries: list[tuple[object, ...]] = []
        chain = shared_chain = shared_tokens = 0
        for digest, tokens in islice(pieces, MAX_PIECES):
            chain = (chain * _CHAIN_FACTOR + int.from_bytes(digest, "big") + 1) & _CHAIN_MASK
            if chain in chains:
                shared_chain, shared_tokens = chain, shared_tokens + tokens
            else:
                chains.add(chain)
                entries.append((digest.hex(), tokens))
        if shared_tokens:
            entries.insert(0, (f"{shared_chain:x}", shared_tokens, "shared"))
        return entries
