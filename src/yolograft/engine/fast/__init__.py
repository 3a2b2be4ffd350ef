"""The fast paths of yolograft.YOLO. docs/export.md lists them."""
