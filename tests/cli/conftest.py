import random

import pytest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clicks(tmp_path):
    """600 rows in which a higher price means fewer clicks."""
    rng, lines = random.Random(0), ["id,price,city,clicked"]
    for row in range(600):
        price, city = rng.uniform(10, 90), rng.choice(["Oslo", "New York"])
        clicked = price + rng.gauss(0, 10) < (60 if city == "Oslo" else 40)
        lines.append(f"e{row:03},{price:.2f},{city},{'yes' if clicked else 'no'}")
    path = tmp_path / "clicks.csv"
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.fixture
def config(clicks, tmp_path):
    path = tmp_path / "job.toml"
    path.write_text(
        'name = "clicks"\n'
        '[columns]\ntarget = "clicked"\nid = "id"\n'
        '[monitor]\nlisten = "127.0.0.1:0"\n'
        '[file]\npath = "clicks.csv"\npredictions = "scores/"\nstate = "state/"\n'
    )
    return path
