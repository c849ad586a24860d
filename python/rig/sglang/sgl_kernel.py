"""Stands in for SGLang's compiled kernels, which it imports and on a plain CPU never calls."""

from collections.abc import Callable
from typing import NoReturn


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"the rig has no sgl_kernel.{name}")

    return missing
