"""JAX's settings: those that choose a version of a function, and those that we must not feel."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from barejax.core.jax_internals import config

_Values = dict[config.State[Any], object]

# Capture keeps tracers beyond their trace, mixes widths in a jaxpr, and binds sizes that have no
# value yet. Data that stays in this process is not transferred.
_UNWATCHED: _Values = {
    config.check_tracer_leaks: False,
    config.enable_checks: False,
    config.eager_constant_folding: False,
    config.transfer_guard_host_to_device: None,
    config.transfer_guard_device_to_host: None,
}
# These are about how the user's own calls of JAX are written, or make such a call less exact.
_AS_NUMPY: _Values = {
    config.numpy_rank_promotion: "allow",
    config.numpy_dtype_promotion: "standard",
    config.default_matmul_precision: None,
    config.allow_f16_reductions: True,
    config.check_static_indices: False,
    config.debug_key_reuse: False,
    config.legacy_prng_key: "allow",
    config.error_checking_behavior_nan: "ignore",
    config.error_checking_behavior_divide: "ignore",
    config.error_checking_behavior_oob: "ignore",
}
_GUARDS = config.transfer_guard_host_to_device, config.transfer_guard_device_to_host


class Watched(NamedTuple):
    """Something of JAX's that each call looks at: `read`, of any `holder`, must give `expected`."""

    read: Callable[..., object]
    holder: object | None
    expected: object


def watched(setting: Any) -> Watched:
    """One setting, as it is now."""
    return Watched(vars(config.config_ext.Config)["value"].fget, setting, setting.value)


def trace_context() -> Watched:
    """The settings that `jax.jit` keys its traces by, users' own among them, as they are now."""
    return Watched(config.trace_context, None, config.trace_context())


def version_key() -> Hashable:
    """The settings that a trace may depend on. `jax.jit` overlooks the default generator."""
    return config.trace_context(), config.default_prng_impl.value


def guards_transfers() -> bool:
    return config.transfer_guard_host_to_device.value not in (None, "allow")


@contextlib.contextmanager
def _set(values: _Values) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for setting, value in values.items():
            if setting.value != value:
                stack.enter_context(setting("allow" if setting in _GUARDS else value))
        yield


def unwatched() -> AbstractContextManager[None]:
    """A context in which JAX records what it is given, and looks for no leak or transfer."""
    return _set(_UNWATCHED)


def as_numpy() -> AbstractContextManager[None]:
    """A context in which JAX's operations take all that NumPy's do."""
    return _set(_AS_NUMPY)


def own_code() -> AbstractContextManager[None]:
    """The context for JAX operations that we have written, and not the user."""
    return _set(_UNWATCHED | _AS_NUMPY)
