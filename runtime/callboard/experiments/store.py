"""`experiment.db`, which holds the cases, the plan, and every trial ever started in a folder.

A trial is stored under a key that covers all its inputs, and the plan of the latest run lists the
current keys. So a trial whose inputs have changed is not found, and runs again. Rows are read one
page at a time. An exclusive lock keeps other processes out.
"""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import trio

from callboard_actors.protocol.chat import Usage
from callboard_bus import CallboardError, Data

from .dataset import Case, LocatedCase, invalid
from .errors import ExperimentError

FORMAT = 1
FILE = "experiment.db"
KEY_PREFIX = "2:"
"""Starts every trial's key, except the keys of release 0.1.0, which `migration.py` replaces."""

_PAGE = 100
_SCHEMA = f"""
BEGIN;
CREATE TABLE about (body TEXT);
CREATE TABLE cases (number INTEGER PRIMARY KEY, id TEXT UNIQUE, body TEXT);
CREATE TABLE plan (
    position INTEGER PRIMARY KEY, key TEXT, case_number INTEGER, arm INTEGER, repeat INTEGER,
    seed INTEGER, score REAL, score_error TEXT DEFAULT ''
);
CREATE TABLE trials (key TEXT PRIMARY KEY, start TEXT, ending TEXT, calls TEXT);
CREATE TABLE slots (number INTEGER PRIMARY KEY, task TEXT);
CREATE TABLE verdicts (key TEXT PRIMARY KEY, score REAL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_TRIALS = """
SELECT position, key, case_number, arm, repeat, seed, score, score_error, body, start, ending
FROM plan JOIN cases ON number = case_number LEFT JOIN trials USING (key)
WHERE position >= ? ORDER BY position LIMIT ?
"""


class TrialStart(Data):
    """What is recorded before a trial's task starts or resumes."""

    task: str
    resolution: str
    time: float
    earlier: float = 0
    """The seconds for which the trial ran before `time`."""


class TrialEnd(Data):
    """The outcome of a trial."""

    status: str
    answer: Any = None
    error: str = ""
    usage: Usage = Usage()
    seconds: float | None = None
    delegates: dict[str, str] = {}
    """The fingerprint of each subagent or agent that the trial called, by delegation path."""


NOT_RUN = TrialEnd(status="pending", error="the experiment was interrupted")
OVER_BUDGET = TrialEnd(status="budget", error="the experiment's budget ran out")


@dataclass(frozen=True)
class Trial:
    """One run of one case in one arm, with what is stored about it."""

    position: int
    key: str
    case_number: int
    arm: int
    repeat: int
    seed: int
    score: float | None
    score_error: str
    case: Case
    start: TrialStart | None
    ending: TrialEnd

    @property
    def is_finished(self) -> bool:
        return self.ending.status not in (NOT_RUN.status, OVER_BUDGET.status)


def key_of(*parts: Any) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class ExperimentStore:
    """An open `experiment.db`."""

    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder, self._db = folder, db
        self._syncing, self._changes_on_disk = trio.Lock(), 0

    async def wait_until_durable(self) -> None:
        """Wait until all writes so far would survive a power cut. Concurrent callers share a sync.

        SQLite's `synchronous = FULL` is as safe, but it syncs at each commit and blocks this
        thread.
        """
        wanted = self._db.total_changes
        async with self._syncing:
            if self._changes_on_disk < wanted:
                changes = self._db.total_changes
                await trio.to_thread.run_sync(_sync, self.folder / f"{FILE}-wal")
                self._changes_on_disk = changes

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN")
        with self._db:
            yield

    def about(self) -> dict[str, Any]:
        """Return the description of the experiment that its latest run stored."""
        if (row := self._db.execute("SELECT body FROM about").fetchone()) is None:
            raise _no_experiment(self.folder)
        return dict(json.loads(row[0]))

    def describe(self, about: dict[str, Any]) -> None:
        self._db.execute("REPLACE INTO about (rowid, body) VALUES (1, ?)", (json.dumps(about),))

    def clear_plan(self) -> None:
        self._db.execute("DELETE FROM cases")
        self._db.execute("DELETE FROM plan")

    def add_case(self, located: LocatedCase, trials: Iterable[tuple[str, int, int, int]]) -> None:
        """Add a case to the plan. `trials` has the key, arm, repeat and seed of each trial."""
        where, case = located
        try:
            added = self._db.execute(
                "INSERT INTO cases (id, body) VALUES (?, ?)", (_id(case), json.dumps(case))
            )
        except sqlite3.IntegrityError:
            raise invalid(where, f"the id {case['id']!r} is used twice. Change one.") from None
        self._db.executemany(
            "INSERT INTO plan (case_number, key, arm, repeat, seed) VALUES (?, ?, ?, ?, ?)",
            ((added.lastrowid, *trial) for trial in trials),
        )

    def update_case(self, case: Case) -> None:
        """Replace the other fields of the stored case that has the same id and input, if any."""
        row = self._db.execute("SELECT body FROM cases WHERE id = ?", (_id(case),)).fetchone()
        if row and json.loads(row[0])["input"] == case["input"]:
            self._db.execute("UPDATE cases SET body=? WHERE id=?", (json.dumps(case), _id(case)))

    def trials(self) -> Iterator[Trial]:
        """Yield the trials of the plan, ordered by case, then by repeat, then by arm."""
        position = 0
        while rows := self._db.execute(_TRIALS, (position, _PAGE)).fetchall():
            position = rows[-1][0] + 1
            yield from map(_trial, rows)

    def trial(self, position: int) -> Trial:
        return _trial(self._db.execute(_TRIALS, (position, 1)).fetchone())

    def calls(self, trial: Trial) -> str:
        """Return a trial's call tree as JSON."""
        row = self._db.execute("SELECT calls FROM trials WHERE key = ?", (trial.key,)).fetchone()
        return str(row[0]) if row and row[0] else "null"

    def begin(self, trial: Trial, start: TrialStart, slot: int) -> None:
        with self.transaction():
            row = (trial.key, start.model_dump_json())
            self._db.execute("REPLACE INTO trials (key, start) VALUES (?, ?)", row)
            if slot:
                self._db.execute("REPLACE INTO slots VALUES (?, ?)", (slot, start.task))

    def end(self, trial: Trial, ending: TrialEnd, calls: Any = None) -> None:
        self._db.execute(
            "INSERT INTO trials (key, ending, calls) VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
            "SET ending = excluded.ending, calls = excluded.calls",
            (trial.key, json.dumps(ending.model_dump()), json.dumps(calls, separators=(",", ":"))),
        )

    def forget(self, trial: Trial) -> None:
        self._db.execute("DELETE FROM trials WHERE key = ?", (trial.key,))

    def legacy_tasks(self) -> Iterator[str]:
        """Yield the task of each started trial that still has a key of release 0.1.0."""
        query = "SELECT start FROM trials WHERE key NOT LIKE ? AND start IS NOT NULL"
        for (start,) in self._db.execute(query, (f"{KEY_PREFIX}%",)):
            yield TrialStart.model_validate_json(start).task

    def delegates_at(self, key: str) -> dict[str, str] | None:
        """Return the delegates of the trial with this key, or None if there is no such trial."""
        row = self._db.execute("SELECT ending FROM trials WHERE key = ?", (key,)).fetchone()
        if row is None:
            return None
        return dict(json.loads(row[0])["delegates"]) if row[0] else {}

    def change_key(self, old_key: str, trial: Trial, delegates: dict[str, str]) -> None:
        """Make the record under `old_key` that of `trial`, with new fingerprints of delegates."""
        [ending] = self._db.execute("SELECT ending FROM trials WHERE key=?", (old_key,)).fetchone()
        ending = ending and json.dumps(json.loads(ending) | {"delegates": delegates})
        row = (trial.key, ending, old_key)
        self._db.execute("UPDATE OR REPLACE trials SET key = ?, ending = ? WHERE key = ?", row)

    def slots(self) -> dict[str, int]:
        """Return the slot of each task that was the last to lease one."""
        return dict(self._db.execute("SELECT task, number FROM slots"))

    def forget_slot(self, task: str) -> None:
        self._db.execute("DELETE FROM slots WHERE task = ?", (task,))

    def set_score(self, trial: Trial, score: float | None, error: str) -> None:
        row = (score, error.encode(errors="replace").decode(), trial.position)
        self._db.execute("UPDATE plan SET score = ?, score_error = ? WHERE position = ?", row)

    def judge_score(self, key: str) -> float | None:
        row = self._db.execute("SELECT score FROM verdicts WHERE key = ?", (key,)).fetchone()
        return float(row[0]) if row else None

    def save_judge_score(self, key: str, score: float) -> None:
        self._db.execute("REPLACE INTO verdicts VALUES (?, ?)", (key, score))


@contextmanager
def open_store(folder: Path, *, create: bool = False) -> Iterator[ExperimentStore]:
    file = folder / FILE
    if folder.is_file():
        raise ExperimentError(f"{folder} is a file. Name a folder for the results.")
    if create:
        folder.mkdir(parents=True, exist_ok=True)
    elif not file.is_file():
        raise _no_experiment(folder)
    try:
        # It is opened by one thread and then used by another, but never by both at once.
        db = sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)
        with closing(db):
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise ExperimentError(f"{file} is from a newer Callboard. Upgrade this one.")
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = NORMAL")
            db.executescript("BEGIN EXCLUSIVE; COMMIT;" if version else _SCHEMA)
            yield ExperimentStore(folder, db)
    except* sqlite3.Error as errors:
        raise _explained(file, errors) from None


def _sync(log: Path) -> None:
    """Sync the write-ahead log. SQLite has no lock on it, so closing it here releases none."""
    with log.open("rb") as file:
        os.fsync(file)


def _explained(file: Path, error: BaseException) -> Exception:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
        message = f"{file.parent} is in use by another run. Wait for it, or choose another folder."
        return ExperimentError(message, "experiment_busy")
    return CallboardError(
        f"{file} cannot be used: {error}. If the disk is full, make room and run again; if the "
        "file is damaged, restore it or choose another folder."
    )


def _no_experiment(folder: Path) -> ExperimentError:
    return ExperimentError(f"{folder} holds no experiment. Name the --out folder of a run.")


def _id(case: Case) -> str:
    return ascii(str(case["id"]))


def _trial(row: Any) -> Trial:
    case, start, ending = row[-3:]
    return Trial(  # type: ignore[call-arg]
        *row[:-3],
        json.loads(case),
        TrialStart.model_validate_json(start) if start else None,
        TrialEnd(**json.loads(ending)) if ending else NOT_RUN,
    )
