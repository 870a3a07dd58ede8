"""Writes small TensorFlow checkpoints, with none of the code under test."""

import struct
from pathlib import Path
from typing import Any

import numpy.typing as npt

DTYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int64": 9, "bool": 10, "float16": 19}
TABLE_MAGIC = 0xDB4775248B80FB57


def masked_crc(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def integer(field: int, number: int) -> bytes:
    return varint(field << 3) + varint(number)


def message(field: int, body: bytes) -> bytes:
    return varint(field << 3 | 2) + varint(len(body)) + body


def add_block(table: bytearray, entries: dict[bytes, bytes]) -> bytes:
    """Appends a block, and returns its handle."""
    body = b"".join(varint(0) + varint(len(key)) + varint(len(value)) + key + value for key, value in entries.items())
    body += struct.pack("<II", 0, 1)
    handle = varint(len(table)) + varint(len(body))
    table += body + b"\0" + masked_crc(body + b"\0")
    return handle


def write(prefix: Path, tensors: dict[str, npt.NDArray[Any]]) -> None:
    data = b""
    entries = {b"": integer(1, 1) + message(3, integer(1, 1))}
    for name, array in sorted(tensors.items()):
        raw = array.tobytes()
        shape = b"".join(message(2, integer(1, size)) for size in array.shape)
        entry = integer(1, DTYPES[array.dtype.name]) + message(2, shape) + integer(4, len(data)) + integer(5, len(raw))
        entries[name.encode()] = entry + varint(6 << 3 | 5) + masked_crc(raw)
        data += raw
    table = bytearray()
    block = add_block(table, entries)
    handles = add_block(table, {}) + add_block(table, {max(entries): block})
    Path(f"{prefix}.index").write_bytes(table + handles.ljust(40, b"\0") + struct.pack("<Q", TABLE_MAGIC))
    Path(f"{prefix}.data-00000-of-00001").write_bytes(data)
