import numpy as np
import pandas as pd
import pytest

from robustreg.cli import main


@pytest.fixture
def table():
    """30 rows labelled from 1, as the reader labels them. Row 5 is an outlier."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "city": rng.choice(["Zürich", "São Paulo", "New York"], 30),
            "net income": rng.uniform(900, 9000, 30).round(2),
            "rate": rng.normal(size=30).round(4),
        },
        index=range(1, 31),
    )
    data["y"] = (data["net income"] / 1000 - 2 * data.rate + rng.normal(0, 0.3, 30)).round(2)
    data.loc[5, "y"] = 50.0
    return data


@pytest.fixture
def run(table, tmp_path, monkeypatch, capsys):
    """Runs the command line beside data.csv, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    table.to_csv("data.csv", index=False)
    return lambda *arguments: (main(arguments), *capsys.readouterr())
