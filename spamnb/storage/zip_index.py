"""Where each array lies in an uncompressed npz. numpy cannot map one, and is slow to import."""

import struct
from typing import NamedTuple
from zlib import crc32

_END = struct.Struct("<4s6xH4xI2x")
_ENTRY = struct.Struct("<4s6xH4xI4xIHHH8xI")
_LOCAL = struct.Struct("<4s22xHH")
_NPY = struct.Struct("<8sH")
_MOST_MEMBERS = 64


class Member(NamedTuple):
    """One .npy file of the archive."""

    content: memoryview
    checksum: int
    data: memoryview  # the array's own bytes

    def is_intact(self) -> bool:
        """Check all of it against the archive's checksum."""
        return crc32(self.content) == self.checksum


def npy_members(archive: memoryview) -> dict[str, Member]:
    """Return the members by array name. Raises ValueError or struct.error for anything else."""
    signature, count, position = _END.unpack(archive[-_END.size :])
    if signature != b"PK\5\6" or count > _MOST_MEMBERS:
        raise ValueError("not a zip archive")
    members = {}
    for _ in range(count):
        signature, method, checksum, size, *lengths, offset = _ENTRY.unpack_from(archive, position)
        position += _ENTRY.size
        name = bytes(archive[position : position + lengths[0]]).decode()
        position += sum(lengths)
        local_signature, *lengths = _LOCAL.unpack_from(archive, offset)
        content = archive[offset + _LOCAL.size + sum(lengths) :][:size]
        magic, header_size = _NPY.unpack_from(content)
        if method or signature + local_signature + magic != b"PK\1\2PK\3\4\x93NUMPY\1\0":
            raise ValueError("not a stored array")
        members[name.removesuffix(".npy")] = Member(
            content, checksum, content[_NPY.size + header_size :]
        )
    return members
