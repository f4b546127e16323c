"""A cache for what is worked out from arrays and other values that cannot be hashed."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Generic, TypeVar

_T = TypeVar("_T")


class Memo(Generic[_T]):
    """It keeps the last `size` results, each under a key that stands for its inputs, such as their digest."""

    def __init__(self, size: int) -> None:
        self._slot: Callable[[Hashable], list[_T]] = lru_cache(size)(lambda _key: [])

    def get(self, key: Hashable, compute: Callable[[], _T]) -> _T:
        if not (slot := self._slot(key)):
            slot.append(compute())
        return slot[0]
