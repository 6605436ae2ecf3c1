"""The folder in which a study saves its rows as it runs. docs/simulation.md gives the format."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile

import numpy as np

import robustreg
from robustreg.simulation.rows import Rows

FORMAT, VERSION = "robustreg-study", 1
_MANIFEST, _LOCK, _UNFINISHED = "study.json", "study.lock", "study.partial"
_PREFIX = "column."  # numpy.savez has arguments of its own, whose names a column might share

Manifest = dict[str, Any]


class CheckpointError(ValueError):
    """The folder belongs to something else, or is in use. It has not been changed."""


class Checkpoint:
    """One study's folder."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()

    def stored(self) -> Manifest | None:
        """The description of the study in the folder, or None if the folder is free."""
        if not self.folder.exists():
            return None
        if not self.folder.is_dir():
            raise self._refusal("is a file, not a folder")
        names = {path.name for path in self.folder.iterdir() if not path.name.startswith(".")}
        if _MANIFEST not in names:
            if names - {_LOCK, _UNFINISHED}:
                raise self._refusal("holds other files and no study")
            return None
        try:
            manifest = json.loads((self.folder / _MANIFEST).read_bytes())
        except ValueError:
            manifest = None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise self._refusal(f"has a {_MANIFEST} that does not describe a study")
        if manifest.get("version") != VERSION:
            raise self._refusal(f"has format version {manifest.get('version')}, not {VERSION}")
        if not manifest.keys() >= {"random_state", "generator", "measures", "scenarios"}:
            raise self._refusal(f"has an incomplete {_MANIFEST}")
        return manifest

    @contextmanager
    def claim(self, study: Manifest) -> Iterator[None]:
        """Hold the folder for this study, which must be the stored one or an extension of it."""
        from filelock import FileLock, Timeout

        self._verify(study)  # before the lock, which would leave a file in a stranger's folder
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / _LOCK).acquire(blocking=False)
        except Timeout:
            raise self._refusal("is in use by another run") from None
        with held:
            stored = self._verify(study) or {}
            if any(stored.get(name) != value for name, value in study.items()):
                header = {"format": FORMAT, "version": VERSION, "robustreg": robustreg.__version__}
                text = json.dumps(header | study, indent=1)
                self._write(_MANIFEST, lambda file: file.write(text.encode()))
            yield

    def load(self, key: str) -> list[Rows]:
        """The saved parts of one scenario. A damaged one is skipped, so that it is run again."""
        parts = []
        for path in self._files.get(_name(key), ()):
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                    rows = {name.removeprefix(_PREFIX): saved[name] for name in saved}
            except (BadZipFile, EOFError, ValueError):
                warnings.warn(f"{path} is damaged, and is ignored.", stacklevel=2)
                continue
            parts.append(
                {k: _shared_text(v) if v.dtype.kind == "U" else v for k, v in rows.items()}
            )
        return parts

    @cached_property
    def _files(self) -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for path in sorted(self.folder.glob("*.npz")):
            files.setdefault(path.name.partition("-")[0], []).append(path)
        return files

    def save(self, key: str, rows: Rows) -> None:
        columns: dict[str, Any] = {
            _PREFIX + name: column.astype(str) if column.dtype == object else column
            for name, column in rows.items()
        }
        methods = _name(json.dumps(sorted(set(rows["method"]))))[:8]
        name = f"{_name(key)}-{rows['replication'][0]}-{methods}.npz"
        self._write(name, lambda file: np.savez(file, **columns))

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

    def _verify(self, study: Manifest) -> Manifest | None:
        stored = self.stored()
        if stored is not None:
            for difference in _differences(stored, study):
                raise self._refusal(f"holds a different study: {difference}")
        return stored

    def _refusal(self, reason: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self.folder} {reason}. It was left as it is; name another folder."
        )


def _differences(old: Manifest, new: Manifest) -> Iterator[str]:
    if old["random_state"] != new["random_state"]:
        yield f"its random_state is {old['random_state']}"
    for part in ("generator", "measures"):
        if old[part] != new[part]:
            yield f"the {part} changed"
    for key, scenario in old["scenarios"].items():
        current = new["scenarios"].get(key)
        if current is None:
            yield f"it has the scenario {key}, which this call lacks"
            continue
        if scenario["arguments"] != current["arguments"]:
            yield f"the objects behind the labels of scenario {key} changed"
        for label, method in scenario["methods"].items():
            if label not in current["methods"]:
                yield f"it has the method {label!r}, which this call lacks"
            elif method != current["methods"][label]:
                yield f"the code or the parameters of the method {label!r} changed"


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _shared_text(column: Any) -> Any:
    """Text as objects, with one copy of each distinct string."""
    distinct, codes = np.unique(column, return_inverse=True)
    return distinct.astype(object)[codes]
