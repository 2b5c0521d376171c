"""A document as a file of JSON, with the format's name, its version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import msgspec

from ..limits import MOST_FILE_BYTES
from .format import NAME, VERSION, Document, Header

_FOREIGN = f'it is not a saved model, which has "format": "{NAME}" and a version.'


def require_room(size: int) -> None:
    """Refuse to save what takes at least this many bytes, if it could not be loaded."""
    if size > MOST_FILE_BYTES:
        raise ValueError(
            f"The file would take at least {size:,} bytes, and the limit is {MOST_FILE_BYTES:,}. Save a part "
            "of a path, such as path[::10], or pickle without_rows()."
        )


def write(document: Document, path: str | os.PathLike[str]) -> None:
    """Write the file whole, or leave what was there as it was."""
    try:  # so that it is known to load
        content = msgspec.to_builtins(msgspec.json.decode(msgspec.json.encode(document), type=Document))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"Cannot save the model: {error}.") from None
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
    for place in target.parent, target:  # renaming would replace even a file that is protected
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"{place} is read-only. Save the model elsewhere, or allow writing there.")
    draft = target.with_name(f".saving-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[Document, bool]:
    """The document, and whether it matches its checksum. A ValueError says what is wrong with "it".

    Parsing stops at the first value of a wrong type, so no memory goes on what cannot be a model.
    """
    try:
        text = _read_text(path)
        _require_known(msgspec.json.decode(text, type=Header))
    except RecursionError:
        raise ValueError("it is nested far more deeply than a saved model is.") from None
    except msgspec.ValidationError:
        raise ValueError(_FOREIGN) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"it is cut short, damaged or not JSON ({error}).") from None
    try:
        # Not strict, so that 1.0 is read as 1. The checksum catches any change of meaning.
        document = msgspec.json.decode(text, type=Document, strict=False)
    except msgspec.DecodeError as error:
        raise ValueError(f"it is damaged: {error!s:.300}.") from None
    return document, checksum(text) == document.checksum


def _read_text(path: str | os.PathLike[str]) -> str:
    with Path(path).expanduser().open("rb") as file:
        # Reading sets aside all that it is asked for. A pipe has no size.
        content = file.read(min(os.fstat(file.fileno()).st_size or MOST_FILE_BYTES, MOST_FILE_BYTES) + 1)
    if len(content) > MOST_FILE_BYTES:
        raise ValueError(f"it is larger than a saved model can be, which is {MOST_FILE_BYTES:,} bytes.")
    if content.startswith(b"\x80"):
        raise ValueError(
            "it looks like a pickle. If you trust it, open it with pickle.load, and call save()."
        )
    return content.decode(json.detect_encoding(content))


def _require_known(header: Header) -> None:
    if header.format != NAME:
        raise ValueError(_FOREIGN)
    if isinstance(header.version, float) and header.version > VERSION:
        raise ValueError(
            f"it has version {header.version:g} of the format, and this release reads up to {VERSION}. "
            "Upgrade penalized."
        )
    if header.version != VERSION:
        raise ValueError(f"it is damaged: its version is {header.version!r:.40}.")


def checksum(text: str | bytes) -> str:
    """A digest of what some JSON says, whatever its layout, its order of keys and its spelling of numbers."""
    content: dict[str, Any] = json.loads(text, parse_int=float)
    content.pop("checksum", None)
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    for end in ",]}":
        canonical = canonical.replace(f"-0.0{end}", f"0.0{end}")
    return hashlib.sha256(canonical.encode("ascii")).hexdigest()
