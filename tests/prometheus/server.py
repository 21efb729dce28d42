"""A real Prometheus with the shipped config, and the queries that are shipped for it."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from tests.kafka.broker import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
DASHBOARD = DEPLOY / "grafana/dashboards/ocostream.json"
ALERTS = DEPLOY / "prometheus/alerts.yml"
OF_FORECASTS = re.compile("expert_weight|coverage|interval_width")  # which no classifier exports
OF_HISTORY = re.compile('"without_history"} > 0|mix_share|ocostream_entit')  # which need entities

needs_prometheus = pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus")
fetch = build_opener(ProxyHandler({})).open


def eventually(attempt, seconds=120):
    """Return the first true result of `attempt`, or its last result."""
    deadline, result = time.monotonic() + seconds, None
    while not result and time.monotonic() < deadline:
        try:
            result = attempt()
        except URLError:
            result = None
        time.sleep(0 if result else 0.25)
    return result


@contextmanager
def prometheus(folder, targets):
    """Yield a function that runs a query. Only the targets and the pace differ from deploy/."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": targets}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(ALERTS, folder)
    address = f"127.0.0.1:{free_port()}"
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=samples",
        f"--web.listen-address={address}",
        "--log.level=warn",
    ]

    def query(expression):
        with fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}") as answer:
            return json.load(answer)["data"]["result"]

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()


def alert_conditions():
    """Each alert's figure and the threshold that it is compared with."""
    groups = yaml.safe_load(ALERTS.read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    sides = [re.fullmatch(r"(?s)(.*) [<>] ([\d.]+)\s*", rule["expr"]) for rule in rules]
    return {rule["alert"]: (it[1], float(it[2])) for rule, it in zip(rules, sides, strict=True)}


def dashboard_queries(model):
    """Each panel's and variable's query, filled in as Grafana would."""
    dashboard = json.loads(DASHBOARD.read_text())
    queries = [it["expr"] for panel in dashboard["panels"] for it in panel.get("targets", ())]
    for variable in dashboard["templating"]["list"]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f'count_values("value", {series}) by ({label})')
    values = {"$model": model, "$shard": ".*", "$__rate_interval": "1m"}
    return [re.sub(r"\$\w+", lambda name: values[name[0]], query) for query in queries]
