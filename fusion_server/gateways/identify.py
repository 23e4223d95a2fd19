"""Telling which known tag an advertisement is of, if any."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from crossfix.fusion_server.gateways.adverts import Advert
from crossfix.fusion_server.gateways.keys import TagKeys
from crossfix.shared.reports.identities import identity_of

#: An address is remembered for one to two times `MEMORY_S` after it was last heard, unless there are `MAX_ADDRESSES`.
MEMORY_S, MAX_ADDRESSES = 600.0, 100_000
#: The first hex digit of a resolvable private address, whose top bits are 01.
RESOLVABLE = "4567"
_BLOCK_BYTES = 16
#: This bounds the memory that a flood of new addresses takes.
_KEYS_AT_ONCE = 128


class Identifier:
    """A tag is known by its address, its beacon's id, a gateway's name for it or its IRK. Times are monotonic."""

    def __init__(self) -> None:
        self._known: Collection[str] = ()
        self._keys: Mapping[str, TagKeys] = {}
        self._by_identity: dict[str, str] = {}
        self._irks: dict[str, bytes] = {}
        self._ciphers: list[tuple[str, CipherContext]] = []
        #: By the hash of an address: its tag, or None if no IRK resolves it. Python salts that hash in each process, so
        #: no stranger's address is kept. There are two generations.
        self._learnt: dict[int, str | None] = {}
        self._older: dict[int, str | None] = {}
        self._turned_s = 0.0

    def follow(self, known: Collection[str], keys: Mapping[str, TagKeys], now_s: float) -> None:
        """Take the ids of the known tags, and their keys. Each must be a new object after a change."""
        if now_s > self._turned_s + MEMORY_S or len(self._learnt) > MAX_ADDRESSES:
            self._older, self._learnt, self._turned_s = self._learnt, {}, now_s
        if known is self._known and keys is self._keys:
            return
        self._known, self._keys, self._by_identity = known, keys, known_identities(known)
        if (irks := {tag: own.irk for tag, own in keys.items() if own.irk and tag in known}) != self._irks:
            self._irks, self._learnt, self._older = irks, {}, {}
            # Programs differ on the order of an IRK's bytes.
            self._ciphers = [(tag, _cipher(key)) for tag, irk in irks.items() for key in (irk, irk[::-1])]

    def resolve(self, addresses: Iterable[str]) -> None:
        """Try every IRK on those of some addresses that are new. One call for many costs little more than for one.

        An address is an IRK's if AES-128 of its first three bytes ends in its last three (Bluetooth Core
        Specification, volume 3, part H, 2.2.2).
        """
        if not self._ciphers:
            return
        private = {each for each in addresses if each[0] in RESOLVABLE}
        if not (new := [each for each in private if hash(each) not in self._learnt and hash(each) not in self._older]):
            return
        self._learnt |= dict.fromkeys(map(hash, new))
        parts = np.frombuffer(bytes.fromhex("".join(new)), np.uint8).reshape(len(new), 2, 3)
        blocks = np.pad(parts[:, 0], ((0, 0), (_BLOCK_BYTES - 3, 0))).tobytes()
        for start in range(0, len(self._ciphers), _KEYS_AT_ONCE):
            ciphers = self._ciphers[start : start + _KEYS_AT_ONCE]
            encrypted = np.frombuffer(b"".join([cipher.update(blocks) for _, cipher in ciphers]), np.uint8)
            ends = encrypted.reshape(len(ciphers), len(new), _BLOCK_BYTES)[..., -3:]  # (key, address, byte)
            for key, row in np.argwhere((ends == parts[:, 1]).all(axis=2)).tolist():
                self._learnt[hash(new[row])] = ciphers[key][0]

    def tag_of(self, advert: Advert) -> str | None:
        """Return an advertisement's tag. Its address must have been through `resolve`."""
        if tag := self._by_identity.get(advert.address):
            return tag
        key = hash(advert.address)
        tag = self._by_identity.get(advert.beacon or "") or (advert.alias if advert.alias in self._known else None)
        # A beacon sends its id and its telemetry in different frames, which share only the address.
        tag = tag or self._learnt.get(key) or self._older.get(key)
        if tag or key in self._older:
            self._learnt[key] = tag
        return tag if tag in self._known else None

    def forget(self, tag: str) -> None:
        """Drop the addresses that a tag has had."""
        self._learnt, self._older = (
            {k: v for k, v in each.items() if v != tag} for each in (self._learnt, self._older)
        )


def known_identities(known: Iterable[str]) -> dict[str, str]:
    """Return the known tags' ids by their identities. Of two spellings of one, the first in order counts."""
    return {identity: tag for tag in sorted(known, reverse=True) if (identity := identity_of(tag))}


def _cipher(irk: bytes) -> CipherContext:
    return Cipher(algorithms.AES(irk), modes.ECB()).encryptor()
