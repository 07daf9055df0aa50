"""Recognises a file's format, by its content first since clients often declare the wrong type."""

import gzip
import mmap
import os
import re
import zlib
from email.message import Message
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from core.errors import CoveyError
from core.table import Table
from service.readers.binary import read_npy, read_parquet
from service.readers.delimited import read_delimited
from service.readers.options import Content, Context, Limits, Reading, ReadOptions, excerpt
from service.readers.records import read_json
from service.readers.text import as_utf8
from service.readers.workbook import read_workbook

_FORMAT_OF_TYPE = {
    "text/csv": "CSV",
    "text/tab-separated-values": "CSV",
    "application/json": "JSON",
    "application/x-ndjson": "JSON",
    "application/x-npy": "npy",
    "application/vnd.apache.parquet": "Parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
MEDIA_TYPES = tuple(_FORMAT_OF_TYPE)

_SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1\x15": "Parquet", b"PK\x03\x04": "xlsx"}
_FOREIGN_SIGNATURES = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    b"%PDF-": "a PDF",
    b"\x80\x04\x95": "a pickle",
    b"\x80\x05\x95": "a pickle",
    b"ARROW1": "an Arrow file",
    b"\x89HDF": "an HDF5 file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}
_FOREIGN_TYPES = ("image/", "audio/", "video/", "text/html", "text/xml", "application/xml", "application/pdf")
_COMMENTS = re.compile(rb"(?m)^\s*(#|//|```)[^\r\n]*")
_READERS = {
    "CSV": (read_delimited, {"delimiter", "decimal", "header", "encoding"}),
    "JSON": (read_json, {"decimal", "encoding"}),
    "npy": (read_npy, set()),
    "Parquet": (read_parquet, {"decimal"}),
    "xlsx": (read_workbook, {"decimal", "header", "sheet"}),
}


def read_file(path: Path, media_type: str | None, options: ReadOptions, limits: Limits) -> Reading:
    """`media_type` is the Content-Type as it was sent. Blocks: call it in a thread."""
    context = Context(options, limits)
    declared = Message()
    declared["content-type"] = media_type or "text/plain"
    content = _unzipped(path, limits)
    name = _binary_format(content[:16], declared.get_content_type())
    if name is None:
        content = as_utf8(content, options.encoding or declared.get_content_charset(), context)
        name = _text_format(content, declared.get_content_type())
    return Reading(_read(name, content, context), context.warnings)


def _read(name: str, content: Content, context: Context) -> Table:
    reader, takes = _READERS[name]
    if unused := [option for option in context.options.model_dump(exclude_none=True) if option not in takes]:
        raise CoveyError(
            "invalid_request", f"The option `{unused[0]}` does not apply to {name}. Leave it out."
        )
    return reader(content, context)


def _mapped(file: IO[bytes]) -> Content:
    size = file.seek(0, os.SEEK_END)
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b""


def _unzipped(path: Path, limits: Limits) -> Content:
    with path.open("rb") as file:
        content = _mapped(file)
    limits.check_bytes(len(content))
    if content[:2] != b"\x1f\x8b":
        return content
    try:
        # Through a file, so that a small upload cannot fill the memory before it is refused.
        with gzip.open(path) as packed, TemporaryFile() as unpacked:
            while chunk := packed.read(1 << 20):
                limits.check_bytes(unpacked.tell() + len(chunk))
                unpacked.write(chunk)
            return _mapped(unpacked)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CoveyError(
            "unreadable_file", "The gzip file is damaged or cut short. Send it again."
        ) from error


def _binary_format(start: bytes, media_type: str) -> str | None:
    if not start:
        raise CoveyError("empty_data", "The file is empty. With curl, send it as --data-binary @FILE.")
    for signature, name in _SIGNATURES.items():
        if start.startswith(signature):
            return name
    for signature, what in _FOREIGN_SIGNATURES.items():
        if start.startswith(signature):
            raise _unsupported(what)
    if media_type.startswith(_FOREIGN_TYPES):
        raise _unsupported(f"declared as {excerpt(media_type)}")
    if (name := _FORMAT_OF_TYPE.get(media_type, "")) in _SIGNATURES.values():
        raise CoveyError(
            "unreadable_file",
            f"The file is declared as {name} but does not start like it. Check the Content-Type; "
            "with curl, send the file as --data-binary @FILE.",
        )
    return None


def _text_format(text: Content, media_type: str) -> str:
    # JSON below a comment is refused as JSON, where the CSV reader would make nonsense of it.
    start = b"".join(_COMMENTS.sub(b"", text[:4096]).split()).lower()
    if start.startswith((b"<!doctype", b"<html", b"<?xml")):
        raise _unsupported("HTML or XML")
    if start.startswith((b"{", b"[[", b"[{")):
        return "JSON"
    is_list = start.startswith(b"[") and start[1:2] in b'0123456789-"]'
    return _FORMAT_OF_TYPE.get(media_type, "JSON" if is_list else "CSV")


def _unsupported(what: str) -> CoveyError:
    return CoveyError(
        "unsupported_media_type",
        f"The file is {what}. Send CSV, TSV, JSON, NDJSON, npy, Parquet or xlsx, plain or gzipped.",
    )
