"""The fast paths of yolograft.YOLO. docs/performance.md says what each one gains."""
