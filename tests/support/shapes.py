"""A tiny drawn data set, for any task."""

import cv2
import numpy as np

SIZE = 64


def draw_data_set(folder, task):
    """Draw bright squares in two colours, and return what `data=` takes."""
    random = np.random.default_rng(0)
    for split, number in (("train", 8), ("val", 4)):
        for index in range(number):
            kind, (left, top), side = index % 2, random.integers(2, 28, 2), random.integers(16, 32)
            image = random.integers(0, 60, (SIZE, SIZE, 3), dtype=np.uint8)
            image[top : top + side, left : left + side, kind] = 255
            path = folder / (f"{split}/{kind}" if task == "classify" else f"images/{split}") / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(".png", image)[1])
            label = folder / f"labels/{split}/{index}.txt"
            label.parent.mkdir(parents=True, exist_ok=True)
            numbers = _label(task, left / SIZE, top / SIZE, side / SIZE)
            label.write_text(" ".join(map(str, [kind, *numbers])), encoding="utf-8")
            if task == "semantic":
                mask = folder / f"masks/{split}/{index}.png"
                mask.parent.mkdir(parents=True, exist_ok=True)
                mask.write_bytes(cv2.imencode(".png", (image[..., 0] == 255).astype(np.uint8))[1])
    (folder / "data.yaml").write_text(
        "train: images/train\nval: images/val\nnames: [blue, green]\n" + "kpt_shape: [1, 3]\n" * (task == "pose"),
        encoding="utf-8",
    )
    return str(folder if task == "classify" else folder / "data.yaml")


def film(image, name):
    """Write four frames in which `image` drifts to the right."""
    writer = cv2.VideoWriter(
        name, cv2.VideoWriter_fourcc(*("MJPG" if name.endswith(".avi") else "mp4v")), 5, (SIZE, SIZE)
    )
    for shift in range(4):
        writer.write(np.roll(cv2.imread(str(image)), shift, axis=1))
    writer.release()
    return name


def _label(task, x, y, side):
    if task in ("segment", "obb"):
        return [x, y, x + side, y, x + side, y + side, x, y + side]
    box = [x + side / 2, y + side / 2, side, side]
    return [*box, *box[:2], 2] if task == "pose" else box
