"""Which recorded bits count as other triggers, that could keep an event which a version loses."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from blindmap.data.level1.events import bit_number

ALWAYS_ON_SHARE = 0.99
_ALWAYS_ON = re.compile(
    r"(?i)zero_?bias|bptx|always_?true|minimum_?bias|(first|last|second\w*)(bunch|collision)|isolatedbunch"
)


@dataclass(frozen=True)
class OtherTriggers:
    """The recorded bits, sorted. Test vectors and NanoAOD do not say which bits are prescaled."""

    own: list[str]
    same_trigger: list[str]
    always_on: list[str]
    counted: list[str]
    rare: list[str]
    """Those of `counted` that fire on no more reference events than `rare_limit`."""
    rare_limit: int


def sort_bits(
    bits: Mapping[str, np.ndarray],
    own: Collection[str],
    version_names: Sequence[str],
    reference: np.ndarray,
    rare_limit: int,
) -> OtherTriggers:
    """`bits` and the mask `reference` are (events,) of bool, over the events that have recorded bits."""
    families = {_family(name) for name in own} - {""}
    words = [word for name in version_names for word in re.split(r"[\W_]+", name.casefold())]

    def is_same_trigger(name: str) -> bool:
        family = _family(name)
        # As L1_AXO_Loose is to a design called AXOL1TL_v5.
        return family in families or (len(family) >= 3 and any(word.startswith(family) for word in words))

    same = [name for name in bits if name not in own and is_same_trigger(name)]
    rest = [name for name in bits if name not in own and name not in same]
    always = [name for name in rest if _ALWAYS_ON.search(name) or bits[name].mean() >= ALWAYS_ON_SHARE]
    others = [name for name in rest if name not in always]
    rare = [name for name in others if reference.any() and bits[name][reference].sum() <= rare_limit]
    return OtherTriggers(list(own), same, always, others, rare, rare_limit)


def _family(bit: str) -> str:
    """Such as "axo" for L1_AXO_Loose. A bit that has only a number has none."""
    return "" if bit_number(bit) is not None else bit.casefold().removeprefix("l1_").partition("_")[0]
