"""The GNU build ID of an ELF file, by which perf knows that a file is the one that ran."""

from __future__ import annotations

import os
import stat
import struct

#: The most that a mapping's record has room for.
_LONGEST = 20
_PT_NOTE, _NT_GNU_BUILD_ID = 4, 3
_MOST_NOTES = 64 << 10
_NOTE = struct.Struct("=III")  # the sizes of its name and of its content, and its type
# By ELF class: the file header's e_phoff, e_phentsize and e_phnum, and a program header's p_type,
# p_offset, p_filesz and p_align.
_LAYOUTS = {
    b"\x7fELF\1": (struct.Struct("=28xI10xHH"), struct.Struct("=II8xI8xI")),
    b"\x7fELF\2": (struct.Struct("=32xQ14xHH"), struct.Struct("=I4xQ16xQ8xQ")),
}


def in_notes(notes: bytes, alignment: int = 4) -> bytes:
    """Empty if there is none."""
    at = 0
    while at + _NOTE.size <= len(notes):
        name_size, size, kind = _NOTE.unpack_from(notes, at)
        name = at + _NOTE.size
        content = name + name_size + -(name + name_size) % alignment
        if kind == _NT_GNU_BUILD_ID and notes[name : name + name_size] == b"GNU\0":
            is_sound = size <= _LONGEST and content + size <= len(notes)
            return notes[content : content + size] if is_sound else b""
        at = content + size + -size % alignment
    return b""


def of_file(path: bytes, inode: int) -> bytes:
    """Empty if there is none, or if `path` is no longer the file with that inode."""
    try:
        status = os.stat(path)
        if status.st_ino != inode or not stat.S_ISREG(status.st_mode):
            return b""
        with open(path, "rb", buffering=0) as file:
            return _of_elf(file.fileno())
    except (OSError, OverflowError, struct.error):
        return b""


def _of_elf(descriptor: int) -> bytes:
    start = os.pread(descriptor, 64, 0)
    if start[:5] not in _LAYOUTS:
        return b""
    file_header, program_header = _LAYOUTS[start[:5]]
    table, step, segments = file_header.unpack_from(start)
    for number in range(segments):
        entry = os.pread(descriptor, program_header.size, table + number * step)
        kind, offset, size, alignment = program_header.unpack(entry)
        if kind == _PT_NOTE:
            notes = os.pread(descriptor, min(size, _MOST_NOTES), offset)
            if found := in_notes(notes, 8 if alignment == 8 else 4):
                return found
    return b""
