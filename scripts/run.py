"""Run the demo, the tests, the linters or the benchmarks, in an environment made on first use.

Usage: python scripts/run.py {demo,test,lint,benchmark,gpu,reproduce} [arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(PROGRAMS / "python")
CONSTRAINTS = ROOT / "scripts" / "constraints.txt"

# A task's extra, if any, has its name. The user's arguments go to its last command.
TASKS = {
    "demo": [[PYTHON, "-m", "adagradreg", "demo", "-o", "demo-result", "--overwrite"]],
    "test": [[PYTHON, "-m", "pytest", "--numprocesses=auto", "--maxprocesses=4"]],
    "lint": [
        [PYTHON, "-m", "ruff", "check"],
        [PYTHON, "-m", "ruff", "format", "--check"],
        [PYTHON, "-m", "mypy"],
        [str(PROGRAMS / "lint-imports")],
    ],
    "benchmark": [[PYTHON, "benchmarks/run.py"]],
    "gpu": [
        [PYTHON, "-m", "pytest", "Testing/engine"],
        [PYTHON, "benchmarks/run.py", "--device", "cuda", "--only", "gpu", "features"],
    ],
    "reproduce": [[PYTHON, "benchmarks/reproduce.py"]],
}


def install(task: str) -> None:
    stamp = ENVIRONMENT / f"installed-for-{task}"
    wanted = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + CONSTRAINTS.read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Installing into {ENVIRONMENT}; the first time takes a few minutes.", flush=True)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    project = "." if task in ("demo", "reproduce") else f".[{'test' if task == 'gpu' else task}]"
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "-c", str(CONSTRAINTS)]
    subprocess.run([*pip, "--editable", project], cwd=ROOT, check=True)
    stamp.write_bytes(wanted)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can say so
        sys.exit("Python 3.11 or newer is needed.")
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    task, *rest = arguments
    *first, last = TASKS[task]
    try:
        install(task)
        for command in [*first, last + rest]:
            subprocess.run(command, cwd=ROOT, check=True)
    except subprocess.CalledProcessError as error:
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
