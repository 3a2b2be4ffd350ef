"""The command's entry point. Nothing heavy is imported until a command needs it."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from importlib import import_module

import yolograft
from yolograft.errors import YolograftError, blaming_ultralytics, replace_missing_characters

HELP = """\
yolograft: graft blocks into YOLO networks, keep their weights, test whether they help, and ship them folded.

  yolograft [TASK] train|val|predict|export|track key=value ...
      Whatever `yolo` takes. For example:
      yolograft detect train model=yolov13n-GnConv.yaml data=data.yaml epochs=100

  yolograft graft model=best.pt EDIT ... [data=data.yaml] [out=grafted.pt]
      replace=ROWS:BLOCK   insert=ROWS:BLOCK   inside=ROWS:BLOCK   remove=ROWS   rewire=ROWS:FROM
      ROWS is 3, or 0,1,3, or 0-5, or a kind like stride-2-Conv. Arguments follow: GCBlock:paths=4
      swap=backbone:timm/NAME   swap=neck:BiFPN|Slim-neck|ASF   swap=head:LSCD|ASFF|DyHead   levels=P2,P3,P4,P5
      set=SETTING:VALUE, like set=box_loss:WIoU or set=class_loss:Focal:gamma=1.5
      data= fits the layers that have no exact start. out=NAME.yaml writes the graph alone.

  yolograft check model=my.yaml [imgsz=640] [export=onnx,openvino,torchscript|none]
      Shapes, parameters and FLOPs for each row. Exits with 1 on a fault.

  yolograft check data=data.yaml [task=segment]
      Images and objects by split and class, and every problem with its file and line. With model=, boxes by level too.

  yolograft bench model=a.pt,b.pt [runtime=torch,onnx,openvino,torchscript] [imgsz=640] [device=0] [rounds=30]
      Size, latency, throughput and memory of predict.

  yolograft ablate study.yaml [data=data.yaml] [out=DIR] [device=0,1] [jobs=2] [ray=local|HOST:PORT] [dry=True]
      Train each variant with several seeds, and say which are better. Writes DIR/report.html and results.json.

  yolograft demo [out=DIR]           All of this on a drawn data set, in a few minutes and offline.
  yolograft diff A B [imgsz=640]     Changed blocks, wiring and cost.
  yolograft blocks                   The catalogue of blocks.
  yolograft enable | disable         Teach `yolo` and `from ultralytics import YOLO` our models, or stop.

blocks=my_blocks.py adds blocks of your own to any command. check, diff, bench and blocks take json=True.
"""
DEBUG_VARIABLE = "YOLOGRAFT_DEBUG"

COMMANDS = {
    "graft": "graft:run",
    "check": "check:run",
    "diff": "diff:run",
    "bench": "bench:run",
    "ablate": "ablate:run",
    "demo": "demo:run",
    "blocks": "blocks:run",
    "enable": "enable:enable",
    "disable": "enable:disable",
}
_CAN_PRINT_JSON = ("check", "diff", "bench", "blocks")
# What Ultralytics raises for a wrong argument, file or data set.
_MISTAKES = (YolograftError, OSError, SyntaxError, ValueError, TypeError, AssertionError, NotImplementedError)


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    replace_missing_characters()
    if not words or words[0] == "help" or {"-h", "--help"} & set(words):
        print(HELP, end="")
        return 0
    if words[0] in ("version", "--version"):
        print(yolograft.__version__)
        return 0
    target, rest = (COMMANDS[words[0]], words[1:]) if words[0] in COMMANDS else ("modes:run", words)
    module, function = target.split(":")
    try:
        # Ultralytics may greet a new user.
        with blaming_ultralytics(), redirect_stdout(sys.stderr) if module in _CAN_PRINT_JSON else nullcontext():
            command = getattr(import_module(f"yolograft.cli.{module}"), function)
        return int(command(rest))
    except KeyboardInterrupt as interruption:
        print(f"\nInterrupted. {interruption}".rstrip(), file=sys.stderr)
        return 130
    except Exception as error:
        if os.environ.get(DEBUG_VARIABLE):
            raise
        expected = isinstance(error, _MISTAKES) or isinstance(error.__cause__, _MISTAKES)
        message = error if expected else f"{type(error).__name__}: {error}\nSet {DEBUG_VARIABLE}=1 for the traceback."
        print(f"Error: {message}", file=sys.stderr)
        return 1
