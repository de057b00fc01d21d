"""The JAX primitives that raise and print at run time."""

from typing import Any

from barejax.core import jax_internals
from barejax.core.jax_internals import core
from barejax.core.sites import Failure, Print


class RunTimeEffect(jax_internals.effects.Effect):
    """Keeps an equation that has no results from being dropped as dead."""

    def __str__(self) -> str:
        return "RunTime"


run_time_effect = RunTimeEffect()
jax_internals.allow_everywhere(RunTimeEffect)


def effect_primitive(name: str) -> Any:
    """A primitive that has no results and is bound for its effect."""
    primitive = core.Primitive(name)
    primitive.multiple_results = True
    primitive.def_effectful_abstract_eval(lambda *_, **__: ([], {run_time_effect}))
    return primitive


raise_if_p = effect_primitive("barejax_raise_if")
print_if_p = effect_primitive("barejax_print_if")


def raise_if(condition: Any, site: Failure, *values: Any) -> None:
    """Raises where the scalar `condition` holds; `values` fill the site's message."""
    raise_if_p.bind(condition, *values, site=site)


def print_if(condition: Any, site: Print, *values: Any) -> None:
    """Prints where the scalar `condition` holds; `values` fill the site's message."""
    print_if_p.bind(condition, *values, site=site)
