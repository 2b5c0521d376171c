"""A document as a file of JSON, with the format's name, its version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from ..limits import MOST_FILE_BYTES
from .format import NAME, VERSION, Document


def require_room(size: int) -> None:
    """Refuse to save what takes at least this many bytes, if it could not be loaded."""
    if size > MOST_FILE_BYTES:
        raise ValueError(
            f"The file would take at least {size:,} bytes, and the limit is {MOST_FILE_BYTES:,}. Save a part "
            "of a path, such as path[::10], or pickle without_rows()."
        )


def write(document: Document, path: str | os.PathLike[str]) -> None:
    """Write the file whole, or leave what was there as it was."""
    document = msgspec.convert(msgspec.to_builtins(document), Document)  # so that it is known to load
    content = {"format": NAME, "version": VERSION} | msgspec.to_builtins(document)
    lines = [f'"{key}": {json.dumps(value, allow_nan=False)}' for key, value in content.items()]
    require_room(sum(map(len, lines)))
    lines.append(f'"checksum": "{checksum("{" + ",".join(lines) + "}")}"')
    text = "{\n" + ",\n".join(lines) + "\n}\n"
    require_room(len(text))
    _replace(Path(path).expanduser().resolve(), text.encode("ascii"))


def _replace(target: Path, content: bytes) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    if target.exists() and not target.is_file():
        raise OSError(f"{target} is a folder or a device. Give the name of a file, such as model.json.")
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=target.parent) as folder:
        with (draft := Path(folder, target.name)).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def read(path: str | os.PathLike[str]) -> tuple[Document, bool]:
    """The document, and whether it matches its checksum. A ValueError says what is wrong with "it"."""
    with Path(path).expanduser().open("rb") as file:
        text = file.read(MOST_FILE_BYTES + 1)
    if len(text) > MOST_FILE_BYTES:
        raise ValueError(f"it is larger than a saved model can be, which is {MOST_FILE_BYTES:,} bytes.")
    if text.startswith(b"\x80"):
        raise ValueError(
            "it looks like a pickle. If you trust it, open it with pickle.load, and call save()."
        )
    try:
        content = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested far more deeply than a saved model is.") from None
    except ValueError as error:
        raise ValueError(f"it is cut short, damaged or not JSON ({error}).") from None
    if not isinstance(content, dict) or content.pop("format", None) != NAME:
        raise ValueError(f'it is not a saved model, which has "format": "{NAME}".')
    version, expected = content.pop("version", None), content.pop("checksum", None)
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"it has version {version} of the format, and this release reads up to {VERSION}. "
            "Upgrade penalized."
        )
    if version != VERSION:
        raise ValueError(f"it is damaged: its version is {version!r:.40}.")
    try:
        # Not strict, so that 1.0 is read as 1. The checksum catches any change of meaning.
        return msgspec.convert(content, Document, strict=False), checksum(text) == expected
    except ValueError as error:
        raise ValueError(f"it is damaged: {error!s:.300}.") from None


def checksum(text: str | bytes) -> str:
    """A digest of what some JSON says, whatever its layout, its order of keys and its spelling of numbers."""
    content: dict[str, Any] = json.loads(text, parse_int=float)
    content.pop("checksum", None)
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    for end in ",]}":
        canonical = canonical.replace(f"-0.0{end}", f"0.0{end}")
    return hashlib.sha256(canonical.encode("ascii")).hexdigest()
