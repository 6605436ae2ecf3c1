"""Seeds made from text, and keeping code that uses the global generators repeatable."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

# The global generators belong to the process, so the threads of one worker take turns.
_turn = threading.RLock()


class Seed(ISpawnableSeedSequence):
    """A seed whose words are the SHAKE-256 hash of a text, so that it depends on nothing else."""

    def __init__(self, text: str, scenario: str | None = None) -> None:
        self.text, self.children = text, 0
        self.scenario = scenario  # the part of the text that all replications share

    @cached_property
    def fixed(self) -> np.random.Generator:
        return Seed(f"{self.scenario}:fixed").generator()

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        word = np.dtype(dtype).newbyteorder("<")
        digest = hashlib.shake_256(self.text.encode()).digest(n_words * word.itemsize)
        return np.frombuffer(digest, word).astype(dtype)

    def generator(self) -> np.random.Generator:
        seed: Any = self  # numpy's annotations admit only its own seed sequence
        return np.random.Generator(np.random.SFC64(seed))

    def spawn(self, n_children: int) -> list[Any]:
        first, self.children = self.children, self.children + n_children
        return [Seed(f"{self.text}:{child}") for child in range(first, self.children)]


def fixed_rng(rng: np.random.Generator) -> np.random.Generator:
    """Random numbers that are the same in every replication of a scenario.

    In a design's generator, `X = fixed_rng(rng).normal(size=(n, p))` holds X fixed, while the
    errors are drawn from `rng` itself. A second call in one draw continues the same stream.
    """
    seed = getattr(getattr(rng, "bit_generator", None), "seed_seq", None)
    if not isinstance(seed, Seed) or seed.scenario is None:
        raise ValueError(
            "fixed_rng needs the rng that a Design gives its generator. To try a generator by "
            "hand, call Design(generate, ...).draw()."
        )
    return seed.fixed


def is_ours(thing: Any) -> bool:
    """Whether a function, partial function or estimator comes from this package."""
    module = getattr(getattr(thing, "func", thing), "__module__", None) or ""
    return module.startswith("robustreg.")


@contextmanager
def seeded_globals(seed: Seed) -> Iterator[None]:
    """Seed `random` and `numpy.random`, which scikit-learn falls back on, and then restore them."""
    legacy: Any = np.random
    with _turn:
        python_state, numpy_state = random.getstate(), legacy.get_state(legacy=False)
        random.seed(seed.text)
        legacy.seed(seed.generate_state(4))
        try:
            yield
        finally:
            random.setstate(python_state)
            legacy.set_state(numpy_state)
