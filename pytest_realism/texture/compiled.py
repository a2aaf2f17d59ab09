"""Hot loops, compiled by numba when first called: a run on cached features never imports it."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_WRAPPING = threading.Lock()


def compiled(loop: Callable[P, T]) -> Callable[P, T]:
    """The loop releases the GIL. It can't call another loop that is wrapped like this."""

    @functools.wraps(loop)
    def run(*arguments: P.args, **keywords: P.kwargs) -> T:
        with _WRAPPING:
            machine_code: Callable[P, T] = _dispatcher(loop)
        return machine_code(*arguments, **keywords)

    return run


@functools.cache
def _dispatcher(loop: Callable[..., Any]) -> Any:
    import numba

    try:
        return numba.njit(loop, nogil=True, cache=True)
    except RuntimeError:  # Neither the install folder nor the user's cache can be written.
        return numba.njit(loop, nogil=True)
