"""The kinds of edit, and how each is written in Python, on the command line and in a study.

A new kind is a class and a line of `KINDS` here, and its effect in graft/planning.py or graft/parts.py.
"""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from yolograft.errors import GraphError, did_you_mean
from yolograft.graph import text
from yolograft.graph.choices import Choice, parse_choice
from yolograft.graph.rows import frozen
from yolograft.graph.selection import Selection

PARTS = ("backbone", "neck", "head")
TIMM = "timm/"


class _NewBlock:
    def __init__(
        self,
        rows: Selection,
        block: str | type,
        /,
        *,
        repeats: int | None = None,
        gate: bool | None = None,
        **args: Any,
    ) -> None:
        self.rows, self.block, self.repeats, self.gate, self.args = rows, block, repeats, gate, frozen(args)


class Replace(_NewBlock):
    """Put `block` in place of each of `rows` or, with `inside`, in place of the units that they contain."""

    def __init__(self, rows: Selection, block: str | type, /, *, inside: bool = False, **options: Any) -> None:
        super().__init__(rows, block, **options)
        self.inside = inside


class Insert(_NewBlock):
    """Put `block` after each of `rows`. Layers that took their input from such a row take it from the new block."""


@dataclass(frozen=True)
class Remove:
    """Skip `rows`: the first input of each goes straight to the layers after it."""

    rows: Selection


@dataclass(frozen=True)
class Rewire:
    """Make each of `rows` read `sources`."""

    rows: Selection
    sources: int | Sequence[int]


class Set:
    """Change settings of the graph, such as its losses. None puts a setting back to its default.

    Example:
        Set(box_loss="WIoU(version=1)", activation="nn.ReLU()")
    """

    def __init__(self, /, **settings: Any) -> None:
        if not settings:
            raise GraphError('there is nothing to set. Name a setting, like box_loss="WIoU".')
        self.settings = {
            key.lower(): each if isinstance(each, type) else frozen(each) for key, each in settings.items()
        }


class Swap:
    """Change the whole backbone, neck or head. Other keywords are the new part's options.

    A backbone of timm's comes with its published weights. `pretrained` may be False, or a file of weights.

    Example:
        Swap("backbone", "timm/resnet18.a1_in1k"), Swap("neck", "BiFPN", layers=2), Swap("head", "LSCD")
    """

    def __init__(
        self, part: str, to: str | type, /, *, pretrained: bool | str | os.PathLike[str] | None = None, **options: Any
    ) -> None:
        self.part, self.to = str(part).strip().lower(), to if isinstance(to, type) else str(to).strip()
        if self.part not in PARTS:
            raise GraphError(
                f"a swap changes the {', '.join(PARTS)}, and not {part!r}.{did_you_mean(self.part, PARTS)}"
            )
        if pretrained is not None and self.part != "backbone":
            raise GraphError(f"only a backbone can be pretrained, and not a {self.part}.")
        given = os.fspath(pretrained) if isinstance(pretrained, os.PathLike) else pretrained
        self.pretrained = bool(self.timm_name) if given is None else frozen(given)
        if not isinstance(self.pretrained, bool | str):
            raise GraphError(f"pretrained must be True, False or a file of weights, and not {pretrained!r}.")
        self.options = {key: each if isinstance(each, type) else frozen(each) for key, each in options.items()}

    @property
    def timm_name(self) -> str:
        return str(self.to)[len(TIMM) :] if str(self.to).lower().startswith(TIMM) else ""

    def __str__(self) -> str:
        options = {key: getattr(each, "__name__", each) for key, each in self.options.items()}
        return f"{self.part} {Choice(getattr(self.to, '__name__', str(self.to)), options)}"


class Levels:
    """Choose the levels that the head detects at. P3 has stride 8, and each next level has twice the stride.

    Example:
        Levels("P2", "P3", "P4", "P5")
    """

    part = "levels"

    def __init__(self, *levels: str | Sequence[str]) -> None:
        listed = [each for given in levels for each in (given if isinstance(given, list | tuple) else [given])]
        if any(isinstance(each, list | tuple) for each in listed):
            raise GraphError("levels takes one list. To compare several, make each a variant of its own.")
        written = " ".join(map(str, listed))
        names = re.findall(r"[^\s,\uff0c'\"()\[\]]+", written.upper())
        if not names or not all(re.fullmatch("P[1-7]", name) for name in names):
            raise GraphError(f"levels are names from P1 to P7, like P2, P3, P4, P5, and not {written or 'nothing'}.")
        self.strides = sorted({2 ** int(name[1]) for name in names})

    def __str__(self) -> str:
        return f"levels {level_names(self.strides)}"


def level_names(strides: Iterable[float]) -> str:
    return ", ".join(f"P{math.log2(stride):g}" for stride in strides)


Edit = Replace | Insert | Remove | Rewire | Set | Swap | Levels


class Kind(NamedTuple):
    """An edit is `make(subject, target, **options)`. The subject follows the kind's name."""

    make: Callable[..., Edit]
    target: str  # its key in a study, or "" for a kind that has none
    has_options: bool
    in_a_command: str
    in_a_study: str


KINDS = {
    "replace": Kind(Replace, "block", True, "replace=0,1,3:GCBlock:paths=4", "{replace: [0, 1, 3], block: GCBlock}"),
    "insert": Kind(Insert, "block", True, "insert=10:GnConv:order=3", "{insert: 10, block: GnConv}"),
    "inside": Kind(
        partial(Replace, inside=True), "block", True, "inside=C3k2:GCBlock", "{inside: C3k2, block: GCBlock}"
    ),
    "remove": Kind(Remove, "", False, "remove=10", "{remove: 10}"),
    "rewire": Kind(Rewire, "from", False, "rewire=22:21", "{rewire: 22, from: 21}"),
    "set": Kind(lambda _, /, **settings: Set(**settings), "", True, "set=box_loss:WIoU", "{set: {box_loss: WIoU}}"),
    "swap": Kind(Swap, "to", True, "swap=neck:BiFPN:layers=2", "{swap: neck, to: BiFPN}"),
    "levels": Kind(Levels, "", False, "levels=P2,P3,P4,P5", "{levels: [P2, P3, P4, P5]}"),
}

_LOSS_OPTIONS = "A loss with options is {name: WIoU, version: 1}."


class Written(NamedTuple):
    """An edit in parts. `values` holds its target and its options, which a study may sweep."""

    kind: Kind
    subject: Any
    values: dict[str, Any]

    def edit(self, **chosen: Any) -> Edit:
        options = {**self.values, **chosen}
        target = [options.pop(self.kind.target)] if self.kind.target else []
        return self.kind.make(self.subject, *(target if self.kind.has_options else frozen(target)), **options)

    def is_whole(self) -> bool:
        kind = self.kind
        has_target = not kind.target or self.values.get(kind.target) not in (None, "")
        return has_target and (kind.has_options or self.values.keys() <= {kind.target})


def from_mapping(mapping: Any) -> Written:
    """Read an edit as a study writes it."""
    if not isinstance(mapping, Mapping):
        raise GraphError(f"an edit is written like {KINDS['insert'].in_a_study}, and not as {mapping!r}.")
    ours = {*KINDS, *(kind.target for kind in KINDS.values())}
    values = {word.lower() if (word := str(key)).lower() in ours else word: value for key, value in mapping.items()}
    if len(values) < len(mapping):
        raise GraphError("an edit has one key twice. Keep one.")
    if any(key.isdecimal() for key in values):
        raise GraphError(f"several rows or values go in brackets, like {KINDS['replace'].in_a_study}.")
    names = [name for name in KINDS if name in values and not (name == "inside" and type(values[name]) is bool)]
    if "block" in values and len(names) > 1:  # a block of the user's may have an argument of that name
        names = [name for name in names if name != "levels"]
    if len(names) != 1:
        hint = "" if names else did_you_mean(next(iter(values), ""), KINDS)
        raise GraphError(f"each edit takes exactly one of {', '.join(KINDS)}.{hint}")
    written = Written(KINDS[names[0]], values.pop(names[0]), values)
    if names[0] == "set":  # it has no rows. Its settings are its options, so that a study can sweep them
        if values or not isinstance(written.subject, Mapping):
            raise GraphError(f"set is written like {written.kind.in_a_study}. {_LOSS_OPTIONS}")
        if any(")" in str(key) for key in written.subject):  # YAML has split WIoU(a=1, b=2) at the comma
            raise GraphError(f"a loss with several options needs quotes around it here. {_LOSS_OPTIONS}")
        return Written(written.kind, None, {str(key): value for key, value in written.subject.items()})
    if not written.is_whole() or isinstance(written.subject, Mapping):
        raise GraphError(f"{names[0]} is written like {written.kind.in_a_study}.")
    return written


def parse_edit(name: str, value: str) -> Edit:
    """Read an edit as a command writes it: SUBJECT or SUBJECT:TARGET, with options as :a=1,b=2 or (a=1, b=2)."""
    kind, where = KINDS[name], f"{name}={value}"
    subject, _, target = value.replace("\uff1a", ":").partition(":")
    values: dict[str, Any] = {}
    if name == "set":
        if not (subject.strip().isidentifier() and target.strip()):
            raise GraphError(f"{where} cannot be read. Write it like {kind.in_a_command}, once for each setting.")
        has_options = (choice := parse_choice(target, where)) and choice.options  # to YAML, a:b=1 is a mapping
        return Set(**{subject.strip(): target if has_options else text.parse(target, where)})
    if re.fullmatch(r"\[?-?\d{1,9}(\s*,\s*-?\d{1,9})*\]?", target.strip()):
        values[kind.target] = [int(number) for number in re.findall(r"-?\d+", target)]
    elif choice := parse_choice(target, where):
        values = {kind.target: choice.name, **choice.options}
    written = Written(kind, subject if kind.target else value, values)
    if "" in values or not written.is_whole():
        raise GraphError(f"{where} cannot be read. Write it like {kind.in_a_command}.")
    return written.edit()
