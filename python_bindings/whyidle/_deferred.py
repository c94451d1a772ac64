"""Fields of a dataclass that are made when first read. A large job has millions of steps."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar, cast

Class = TypeVar("Class", bound=type)


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, record: object, value: object) -> None:
        vars(record)[self._name] = value

    def __get__(self, record: object, kind: type | None = None) -> object:
        if record is None:
            return self
        value = vars(record)[self._name]
        if callable(value):
            value = vars(record)[self._name] = value()
        return value


def _state_of(record: Any) -> dict[str, object]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def deferring(name: str) -> Callable[[Class], Class]:
    """Lets the field be given as a function that makes its value."""

    def decorate(kind: Class) -> Class:
        setattr(kind, name, _Deferred(name))
        cast(Any, kind).__getstate__ = _state_of
        return kind

    return decorate
