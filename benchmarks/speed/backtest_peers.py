"""The child processes of `benchmarks.speed.backtest`. Each imports only what it uses."""

import json
import sys

FEATURES = 20


def write(stem: str, rows: str) -> None:
    """Write the same rows as CSV and in Vowpal Wabbit's text format."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    rng = np.random.default_rng(0)
    weights, names = rng.normal(size=FEATURES) / 2, [f"f{j}" for j in range(FEATURES)]
    with pa.output_stream(f"{stem}.csv") as csv, pa.output_stream(f"{stem}.vw") as vw:
        csv.write(f"y,{','.join(names)}\n".encode())
        for start in range(0, int(rows), 50_000):
            X = rng.normal(size=(FEATURES, min(50_000, int(rows) - start))).round(4)
            y = np.where(weights @ X + rng.logistic(size=X.shape[1]) > 0, 1, -1)
            label, *cells = (pa.array(column).cast(pa.string()) for column in (y, *X))
            for file, marks in ((csv, [","] * FEATURES), (vw, [f" {name}:" for name in names])):
                parts = [part for pair in zip(marks, cells, strict=True) for part in pair]
                lines = pc.binary_join_element_wise(label, " |" * (file is vw), *parts, "\n", "")
                file.write("".join(lines.to_pylist()).encode())


def vw(path: str) -> None:
    """Run Vowpal Wabbit's own driver, which parses on one thread and learns on another."""
    import vowpalwabbit

    workspace = vowpalwabbit.Workspace(arg_list=["-d", path, "--loss_function=logistic", "--quiet"])
    print(json.dumps({"mean_loss": workspace.get_sum_loss() / workspace.get_weighted_examples()}))


def river(path: str) -> None:
    """Run river's progressive validation with each label delayed until its flight has landed."""
    import pyarrow.parquet as pq
    from river import compose, evaluate, linear_model, metrics, preprocessing

    file = pq.ParquetFile(path)
    roles = {"id", "departed", "landed", "late", "arr_delay"}
    features = [field for field in file.schema_arrow if field.name not in roles]
    texts = [field.name for field in features if "string" in str(field.type)]
    numbers = [field.name for field in features if field.name not in texts]
    model = (
        (compose.Select(*numbers) | preprocessing.StandardScaler())
        + (compose.Select(*texts) | preprocessing.OneHotEncoder(drop_zeros=True))
    ) | linear_model.LogisticRegression()
    rows = (
        ({name: value for name, value in row.items() if value is not None}, bool(row["late"]))
        for batch in file.iter_batches(4096)
        for row in batch.to_pylist()
    )
    loss = evaluate.progressive_val_score(
        rows, model, metrics.LogLoss(), "departed", lambda x, _: x["landed"] - x["departed"]
    )
    print(json.dumps({"mean_loss": loss.get()}))


if __name__ == "__main__":
    {"write": write, "vw": vw, "river": river}[sys.argv[1]](*sys.argv[2:])
