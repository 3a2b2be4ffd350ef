"""`yolograft enable`, in an environment of its own that borrows this one's packages."""

import subprocess
import sys
import venv
from pathlib import Path

import pytest


@pytest.fixture
def run(tmp_path):
    builder = venv.EnvBuilder()
    builder.create(tmp_path / "env")
    interpreter = builder.ensure_directories(tmp_path / "env").env_exe

    def run(*arguments):
        return subprocess.run([interpreter, *arguments], capture_output=True, encoding="utf-8", errors="replace")

    packages = run("-c", "import sysconfig; print(sysconfig.get_path('purelib'))").stdout.strip()
    run.borrowed = Path(packages, "borrowed.pth")
    run.borrowed.write_text("\n".join(path for path in sys.path if Path(path).is_dir()), encoding="utf-8")
    return run


def test_enable_teaches_the_stock_command_and_disable_undoes_it(run, shapes):
    yolo = ["-c", "from ultralytics.cfg import entrypoint; entrypoint()"]
    train = [*yolo, "detect", "train", "model=yolov13n-GnConv.yaml", f"data={shapes}", "epochs=1", "imgsz=64"]
    assert run("-m", "yolograft", "enable").returncode == 0
    assert run("-c", "import sys; print('yolograft' in sys.modules, 'torch' in sys.modules)").stdout == "True False\n"
    trained = run(*train, "plots=False", "device=cpu", "save_dir=out")
    assert Path("out/weights/best.pt").exists(), trained.stderr
    assert run("-m", "yolograft", "disable").returncode == 0
    assert "does not exist" in run(*train).stderr


def test_python_stays_silent_once_the_package_is_gone(run):
    run("-m", "yolograft", "enable")
    run.borrowed.unlink()
    assert run("-I", "-c", "pass").stderr == ""
