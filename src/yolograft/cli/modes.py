"""train, val, predict, export and track, which Ultralytics' own command line parses."""

from yolograft.blocks.plugins import load_block_files
from yolograft.cli.main import COMMANDS
from yolograft.cli.options import block_files
from yolograft.engine import command
from yolograft.errors import YolograftError, did_you_mean


def run(words: list[str]) -> int:
    if not any(word in command.WORDS or word.startswith(("mode=", "cfg=")) for word in words):
        hint = did_you_mean(words[0], [*command.WORDS, *COMMANDS])
        raise YolograftError(f"'{words[0]}' is not a command.{hint} 'yolograft --help' lists them.")
    ours = [word for word in words if word.startswith("blocks=")]
    load_block_files(block_files(word.removeprefix("blocks=") for word in ours))
    command.run([word for word in words if word not in ours])
    return 0
