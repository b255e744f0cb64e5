"""Files as text and as JSON, gzipped or not."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 512 * 2**20
"""The largest text that is read, after unpacking: about ten times the largest published patchset."""
MAX_PIECES = 25 * 10**6
"""Of lines, commas and opening brackets, each of which becomes an object in memory. That patchset has 2 million."""
MAX_DEPTH = 100
"""How deep JSON and YAML may nest."""

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def suffix_of(path: PathLike) -> str:
    """The name's ending in lower case, before any ``.gz``."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]


def read_text(path: PathLike) -> str:
    """The file's UTF-8 text, without a byte-order mark and with line feeds for line ends."""
    try:
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            content = bytearray()
            while chunk := stream.read(2**22):
                content += chunk
                if len(content) > MAX_BYTES:
                    raise InputError(f"{path}: holds more than the limit of {MAX_BYTES >> 20} MiB of text")
        if len(content) > MAX_PIECES and len(content) - len(content.translate(None, b"\n,[{<")) > MAX_PIECES:
            raise InputError(f"{path}: holds more than the limit of {MAX_PIECES:,} lines, commas and brackets")
        text = content.decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip data are damaged: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def parse_json(text: str, source: PathLike, pairs: Callable[[list[tuple[str, Any]]], Any] | None = None) -> Any:
    """The JSON value in the text. ``pairs`` builds each object from its keys and values."""
    if _depth(text) > MAX_DEPTH:
        raise InputError(f"{source}: the JSON is nested more than {MAX_DEPTH} deep")
    try:
        value = json.loads(text, object_pairs_hook=pairs)
        if re.search(r"\\u[dD]", text):
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}") from None
    except UnicodeEncodeError as error:
        raise InputError(f"{source}: not valid JSON: {error.object[error.start]!a} is half of a character") from None
    except ValueError as error:
        raise InputError(f"{source}: {error}") from None


def _depth(text: str) -> int:
    """How deep the brackets outside strings nest."""
    marks = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = np.frombuffer(re.sub(rb'"[^"]*"?', b"", marks.replace(b'""', b"")), np.int8)
    return int(np.cumsum((brackets & 2) - 1, dtype=np.int32).max(initial=0))  # Only [ and { have that bit.


def read_json(path: PathLike) -> Any:
    """The JSON value in the file."""
    return parse_json(read_text(path), path)
