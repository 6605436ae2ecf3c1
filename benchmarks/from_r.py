"""Data sets that R's packages hold."""

import io
import subprocess
from functools import cache

import pandas as pd


@cache
def _text(name: str, package: str) -> bytes:
    code = f"data({name}, package='{package}'); write.csv(as.data.frame({name}), row.names=FALSE)"
    return subprocess.run(["Rscript", "-e", code], capture_output=True, check=True).stdout


def read_frame(name: str, package: str) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(_text(name, package)))
