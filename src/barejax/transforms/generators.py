"""Keys of any random number generator, by way of that generator's own functions of words."""

from collections.abc import Sequence
from typing import Any

import jax

from barejax.core.jax_internals import Dim, prng
from barejax.transforms.composite import composite


def _parts(keys: Any) -> tuple[Any, Any]:
    return keys.dtype._impl, jax.random.key_data(keys)


@composite("random_seed")
def _seed(seeds: Any, *, impl: Any) -> Any:
    return prng.random_wrap(prng.random_seed_impl_base(seeds, impl=impl), impl=impl)


@composite("random_split")
def _split(keys: Any, *, shape: Sequence[Dim], **_: Any) -> Any:
    impl, words = _parts(keys)
    words = prng.random_split_impl_base(impl, words, keys.ndim, shape=shape)
    return prng.random_wrap(words, impl=impl)


@composite("random_fold_in")
def _fold_in(keys: Any, messages: Any) -> Any:
    impl, words = _parts(keys)
    words = prng.random_fold_in_impl_base(impl, words, messages, keys.shape)
    return prng.random_wrap(words, impl=impl)


@composite("random_bits")
def _bits(keys: Any, *, out_sharding: Any = None, **params: Any) -> Any:
    return prng.random_bits_impl_base(*_parts(keys), keys.ndim, **params)


@composite("raw_bits")
def _raw_bits(keys: Any, *, shape: Sequence[Dim]) -> Any:
    return prng.raw_bits_impl_base(*_parts(keys), keys.ndim, shape=shape)
