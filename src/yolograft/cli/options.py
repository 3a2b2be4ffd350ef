"""key=value arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from yolograft.errors import YolograftError, did_you_mean


class Options:
    """The arguments of one command. `pairs` keeps their order, and `bare` holds those without a key."""

    def __init__(self, command: str, words: Sequence[str], keys: Iterable[str]) -> None:
        self.command = command
        known = [*keys, "blocks"]
        words = [f"{word.removeprefix('--')}=True" if word in ("json", "--json") else word for word in words]
        self.bare = [word for word in words if "=" not in word]
        self.pairs = [
            (key.removeprefix("--"), value) for key, _, value in (w.partition("=") for w in words if "=" in w)
        ]
        for key, value in self.pairs:
            if key not in known:
                raise YolograftError(
                    f"{command} has no option '{key}'.{did_you_mean(key, known)} It has {', '.join(known)}."
                )
            if not value:
                raise YolograftError(f"{key}= needs a value.")

    def text(self, key: str, default: str = "") -> str:
        values = self.all(key)
        if len(values) > 1:
            raise YolograftError(f"{key}= is given {len(values)} times. Keep one.")
        return values[0] if values else default

    def all(self, key: str) -> list[str]:
        return [value for each, value in self.pairs if each == key]

    def flag(self, key: str) -> bool:
        value = self.text(key, "False")
        if value.lower() not in ("true", "false", "1", "0"):
            raise YolograftError(f"{key} must be True or False, and not {value}.")
        return value.lower() in ("true", "1")

    def number(self, key: str, default: int) -> int:
        value = self.text(key, str(default))
        if not value.isdecimal():
            raise YolograftError(f"{key} must be a whole number, and not {value}.")
        return int(value)

    def models(self, count: int, example: str) -> list[str]:
        models = [*self.all("model"), *self.bare]
        if len(models) != count:
            raise YolograftError(
                f"{self.command} takes {count} model(s), and got {models or 'none'}. For example: {example}"
            )
        return models

    @property
    def block_files(self) -> list[str]:
        return block_files(self.all("blocks"))


def block_files(values: Iterable[str]) -> list[str]:
    return [file.strip() for value in values for file in value.replace(".py,", ".py\n").splitlines()]
