"""Run every benchmark, each in a process of its own: `python -m benchmarks [--write]`."""

import subprocess
import sys
from pathlib import Path

for script in sorted(Path(__file__).parent.glob("[!_]*.py")):
    if '__name__ == "__main__"' in script.read_text(encoding="utf-8"):
        subprocess.run(
            [sys.executable, "-m", f"benchmarks.{script.stem}", *sys.argv[1:]], check=True
        )
