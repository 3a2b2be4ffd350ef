"""An activation written as text, such as nn.LeakyReLU(0.1). It is parsed and never run."""

import ast
import re
from typing import Any, NamedTuple

from yolograft.errors import GraphError


class Activation(NamedTuple):
    name: str
    args: list[Any]
    keywords: dict[str, Any]


def parse_activation(text: str) -> Activation:
    refusal = GraphError(f"an activation is a torch.nn one with literal arguments, like nn.ReLU(), and not {text!r}.")
    match = re.fullmatch(r"(?:(?:torch\.)?nn\.)?(\w+)\s*(\(.*\))?", text.strip())
    if not match:
        raise refusal
    try:
        call = ast.parse(f"f{match[2] or '()'}", mode="eval").body
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise refusal
        keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
        return Activation(match[1], [ast.literal_eval(value) for value in call.args], keywords)
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise refusal from None
