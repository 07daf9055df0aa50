"""Bytes to text."""

import codecs
import io

import chardet
import numpy as np
import pyarrow as pa

from core.errors import CoveyError
from service.readers.options import Content, Context, excerpt

_CHUNK = 1 << 20
# Unicode and the common Windows code pages. With rarer ones on offer, a few accents mislead the detector.
_DETECTED = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("gb18030", "big5hkscs", "cp932", "cp949", "cp874"),
]
_NOT_FOR_FILES = {"punycode", "idna", "unicode-escape", "raw-unicode-escape", "undefined"}


def as_utf8(content: Content, declared: str | None, context: Context) -> Content:
    """The text in UTF-8 with no byte-order mark. The parsers count on its being valid."""
    encoding = declared or chardet.detect(_telling_part(content), include_encodings=_DETECTED)["encoding"]
    if encoding is None:
        raise CoveyError(
            "unreadable_file",
            "The file is not text, npy, Parquet or xlsx. If it is text, give its `encoding`.",
        )
    try:
        codec = codecs.lookup(encoding).name
        if codec in _NOT_FOR_FILES:
            raise LookupError(codec)
        if codec not in ("ascii", "utf-8", "utf-8-sig"):
            text = io.TextIOWrapper(io.BytesIO(content), codec, newline="")
            content = b"".join(part.encode() for part in iter(lambda: text.read(_CHUNK), ""))
        _check_utf8(content)
    except (UnicodeError, pa.ArrowInvalid) as error:
        detail = f"The text is not valid {excerpt(encoding)}. Give the file's `encoding`, such as cp1252."
        raise CoveyError("unreadable_file", detail) from error
    except (LookupError, ValueError) as error:
        detail = f"There is no text encoding {excerpt(encoding)}. Try utf-8, utf-16, cp1252 or gb18030."
        raise CoveyError("invalid_request", detail) from error
    if not declared and not codec.startswith(("ascii", "utf")):
        context.warn(f"The text was read as {encoding}. If letters look wrong, give the file's `encoding`.")
    return content[3:] if content[:3] == codecs.BOM_UTF8 else content


def _check_utf8(content: Content) -> None:
    """All at once, which is far quicker than a parser's check of each cell."""
    ends = pa.py_buffer(np.array([0, len(content)], np.int64))
    pa.LargeStringArray.from_buffers(1, ends, pa.py_buffer(content)).validate(full=True)


def _telling_part(content: Content) -> bytes:
    """The detector reads only so much, and a long file's first accent may come late."""
    octets = np.frombuffer(content, np.uint8)
    for start in range(0, len(octets), _CHUNK):
        if (chunk := octets[start : start + _CHUNK]).max() >= 128:
            begin = max(0, start + int((chunk >= 128).argmax()) - 4096) // 4 * 4
            return content[begin : begin + _CHUNK]
    return content[:4096]
