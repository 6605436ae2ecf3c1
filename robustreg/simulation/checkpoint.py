"""The folder in which a study saves its rows as it runs. docs/simulation.md gives the format."""

import errno
import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

import robustreg
from robustreg.simulation.fingerprint import fingerprint
from robustreg.simulation.rows import Rows, take

FORMAT, VERSION = "robustreg-study", 2
_MANIFEST, _LOCK, _UNFINISHED = "study.json", "study.lock", "study.partial"
_MARKER = "study.busy"  # exists during a run, where the file system has no locks
_NO_LOCKS = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}
_FIRST_MANIFEST = "study.version-1.json"
_PREFIX = "column."  # numpy.savez has arguments of its own, whose names a column might share

Manifest = dict[str, Any]
Editions = dict[str, int]  # how often each method has been redone


class CheckpointError(ValueError):
    """The folder belongs to something else, is in use or is stale. It has not been changed.

    `methods` lists those whose stored rows the call does not reproduce, as `redo=` takes them.
    """

    methods: Sequence[str] = ()


class Checkpoint:
    """One study's folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def stored(self) -> Manifest | None:
        """The description of the study in the folder, or None if the folder is free."""
        if not self.folder.exists():
            return None
        if not self.folder.is_dir():
            raise self.refusal("is a file, not a folder")
        names = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        if _MANIFEST not in names:
            if names - {_LOCK, _MARKER, _UNFINISHED}:
                raise self.refusal("holds other files and no study")
            return None
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
        except ValueError:
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise self.refusal(f"has a {_MANIFEST} that does not describe a study")
        if manifest.get("version") not in range(1, VERSION + 1):
            raise self.refusal(
                f"has format version {manifest.get('version')}, and this release reads up to "
                f"{VERSION}",
                "upgrade robustreg",
            )
        if not manifest.keys() >= {"random_state", "generator", "measures", "scenarios"}:
            raise self.refusal(f"has an incomplete {_MANIFEST}")
        return {"editions": {}, "redoing": []} | manifest

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other runs out of the folder."""
        from filelock import FileLock, SoftFileLock, Timeout

        self.stored()  # before the lock, which would leave a file in a stranger's folder
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            try:
                held = FileLock(self.folder / _LOCK).acquire(blocking=False)
            except (NotImplementedError, OSError) as error:
                if isinstance(error, OSError) and error.errno not in _NO_LOCKS:
                    raise
                held = SoftFileLock(self.folder / _MARKER).acquire(blocking=False)
        except Timeout as error:
            raise self.refusal(
                "is in use by another run",
                "wait for it. If no run is left, this file system cannot free the lock of a killed "
                f"one: delete {error.lock_file} and call again",
            ) from None
        with held:
            yield

    def describe(self, study: Manifest) -> None:
        """Store the description, keeping that of format version 1 beside it."""
        stored = self.stored()
        if stored and stored["version"] == 1:
            original = (self.folder / _MANIFEST).read_bytes()
            self._write(_FIRST_MANIFEST, lambda file: file.write(original))
        elif stored and all(stored.get(name) == value for name, value in study.items()):
            return
        header = {"format": FORMAT, "version": VERSION, "robustreg": robustreg.__version__}
        text = json.dumps(header | study, indent=1)
        self._write(_MANIFEST, lambda file: file.write(text.encode()))

    def load(self, key: str, editions: Editions, replaced: bool = False) -> list[Rows]:
        """The saved parts of one scenario. A damaged one is skipped, so that it is run again.

        Rows of a method's earlier editions are left out or, with `replaced`, get another label.
        """
        parts = []
        for path in self._files.get(_name(key), ()):
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                    arrays = dict(saved)
            except (BadZipFile, EOFError, ValueError):
                warnings.warn(f"{path} is damaged, and is ignored.", stacklevel=2)
                continue
            edition = arrays.pop("edition", np.zeros(len(arrays[_PREFIX + "method"]), int))
            rows = {
                name.removeprefix(_PREFIX): _shared_text(v) if v.dtype.kind == "U" else v
                for name, v in arrays.items()
            }
            earlier = edition != _editions_of(rows, editions)
            for row in np.flatnonzero(earlier & replaced):
                rows["method"][row] = replaced_label(rows["method"][row], edition[row])
            parts.append(rows if replaced else take(rows, ~earlier))
        return parts

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for path in sorted(self.folder.glob("*.npz")):
            files.setdefault(path.name.partition("-")[0], []).append(path)
        return files

    def save(self, key: str, rows: Rows, editions: Editions) -> None:
        arrays: dict[str, Any] = {
            _PREFIX + name: column.astype(str) if column.dtype == object else column
            for name, column in rows.items()
        }
        arrays["edition"] = _editions_of(rows, editions)
        methods = [(label, editions.get(label, 0)) for label in sorted(set(rows["method"]))]
        name = f"{_name(key)}-{rows['replication'][0]}-{_name(json.dumps(methods))[:8]}.npz"
        if (self.folder / name).exists():  # its rows would not be missing if it could be read
            (self.folder / name).replace(self.folder / f"{name}.damaged")
        self._write(name, lambda file: np.savez(file, **arrays))

    def _write(self, name: str, fill: Callable[[IO[bytes]], object]) -> None:
        unfinished = self.folder / _UNFINISHED
        try:
            with unfinished.open("wb") as file:
                fill(file)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self.folder / name)
        except OSError as error:
            error.add_note(f"What is already in {self.folder} is intact: the same call resumes.")
            raise
        finally:
            unfinished.unlink(missing_ok=True)

    def refusal(self, reason: str, remedy: str = "name another folder") -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self.folder} {reason}. It was left as it is; {remedy}."
        )


def replaced_label(label: str, edition: int) -> str:
    return f"{label} (before redo {edition + 1})"


def stored_level(manifest: Manifest) -> float | None:
    """The level of the intervals. Version 1 has it only inside a hash, with any custom measures."""
    if "level" in manifest:
        return manifest["level"]
    levels = (k / 1000 for k in range(999, 0, -1))
    return next((v for v in levels if fingerprint([{}, v]) == manifest["measures"]), None)


def _editions_of(rows: Rows, editions: Editions) -> Any:
    current = np.zeros(len(rows["method"]), int)
    for label, edition in editions.items():
        current[rows["method"] == label] = edition
    return current


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _shared_text(column: Any) -> Any:
    """Text as objects, with one copy of each distinct string."""
    distinct, codes = np.unique(column, return_inverse=True)
    return distinct.astype(object)[codes]
