"""A deployment's pair of servers, its proxy, and its files for Prometheus and Grafana."""

import json
import math
import re
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pytest
import yaml
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from crossfix.fusion_server.api.access import Access
from crossfix.fusion_server.api.app import create_app
from crossfix.fusion_server.api.standby import StandbyFront
from crossfix.fusion_server.learning.metrics import learning_metrics
from crossfix.ops.deployment.folder import write_deployment
from crossfix.ops.deployment.sources import Sources
from crossfix.radio.learned import Learned
from tests.fusion_server.rest import Served, serving
from tests.live import free_port, get_json, wait_for

pytestmark = pytest.mark.slow


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or pytest.skip(f"{name} is not installed")


def promtool(*arguments, **options):
    result = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def folder(room_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair") / "deploy"
    write_deployment(room_file, folder, "localhost", None, Sources("report", (), None), standby=True)
    return folder


@pytest.fixture(scope="module")
def served(room, tmp_path_factory):
    with Served(room, str(tmp_path_factory.mktemp("served") / "h.db")) as served:
        yield served


def test_a_deployment_remembers_its_pair(folder, tmp_path):
    def write_again(**options):
        write_deployment(copy / "site/site.toml", copy, None, None, Sources(None, (), None), **options)
        return yaml.safe_load((copy / "docker-compose.yml").read_text())["services"]

    copy = shutil.copytree(folder, tmp_path / "deploy")
    services = write_again()
    one, two = services["server"], services["standby"]
    assert [each.pop("command")[3:] for each in (one, two)] == [
        ["--standby", "--port", port] for port in ("8001", "8002")
    ]
    assert [each.pop("healthcheck")["test"][-1][-14:-2] for each in (one, two)] == ["8001/healthz", "8002/healthz"]
    assert one == two and (one["pid"], one["network_mode"], one.get("ports")) == ("service:pair", "service:pair", None)
    assert write_again(standby=False).keys() == {"broker", "server"}


def test_compose_accepts_the_pair(folder):
    subprocess.run([program("docker-compose"), "config", "--quiet"], cwd=folder, check=True)


def test_the_proxy_follows_the_leader_even_without_its_broker(lab, folder, served):
    fronts, port = [StandbyFront(), StandbyFront()], free_port()
    with serving(fronts[0]) as one, serving(fronts[1]) as two:
        ports = {"0.0.0.0:8000": port, "127.0.0.1:8001": one.port, "127.0.0.1:8002": two.port}
        text = re.sub(r"[\d.]+:800\d", lambda old: f"127.0.0.1:{ports[old[0]]}", (folder / "haproxy.cfg").read_text())
        (lab.folder / "haproxy.cfg").write_text(text)
        lab.spawn("proxy", [program("haproxy"), "-f", "haproxy.cfg"])
        app = create_app(served.bus.view, SimpleNamespace(answering=False), Access(), threading.Event())
        for fronts[0].app, fronts[1].app in ((app, None), (None, app)):
            wait_for(lambda: all(get_json(f"http://127.0.0.1:{port}/api/v1/site")["name"] == "room" for _ in range(6)))


def test_the_rules_and_the_dashboard_read_metrics_that_exist(folder, served, tmp_path):
    metrics = served.client.get(served.client.root + "/metrics").text
    promtool("check", "metrics", input=metrics)
    promtool("check", "config", folder / "monitoring/prometheus.yml")
    panels = json.loads((folder / "monitoring/dashboard.json").read_text())["panels"]
    shown = [target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]]
    as_rules = [{"record": f"panel:{number}", "expr": expression} for number, expression in enumerate(shown)]
    (tmp_path / "panels.yml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": as_rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")

    rules = yaml.safe_load((folder / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]
    used = set(re.findall(r"\b(?:crossfix|process)_\w+", " ".join([*shown, *(rule["expr"] for rule in rules)])))
    # The estimated error is absent until a site has learned something.
    learned = Learned(served.bus.site.error_model, accuracy_m=1)
    given = metrics + generate_latest(SimpleNamespace(collect=lambda: learning_metrics(learned))).decode()
    assert len(used) > 15 and used <= set(re.findall(r"(?m)^(?:# TYPE )?(\w+)", given))


def test_the_rules_fire_when_they_should_and_not_on_a_sound_site(folder, served, tmp_path):
    metrics = served.client.get(served.client.root + "/metrics").text
    sound = {
        sample.name + json.dumps(sample.labels | {"job": "crossfix", "instance": "one"}, separators=(",", "=")): value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
        for value in [1 if sample.name == "crossfix_anchor_up" else sample.value]
        if math.isfinite(value)
    }
    sound = {re.sub(r'"(\w+)"=', r"\1=", series): f"{value:f}+0x30" for series, value in sound.items()}
    one = '{job="crossfix",instance="one"}'
    sound[f"up{one}"] = "1+0x30"
    cases = [
        ({}, []),
        ({f"up{one}": "0+0x30", f"crossfix_leading{one}": "1 stale"}, ["NoServer", "ServerDown"]),
        ({f"crossfix_leading{one}": "0+0x30"}, ["NoServer"]),
        ({f"crossfix_standby_up{one}": "1 0+0x30"}, ["NoStandby"]),
        (
            {f"crossfix_broker_up{one}": "0+0x30", f"crossfix_history_up{one}": "0+0x30"},
            ["BrokerDown", "HistoryFailing"],
        ),
        ({f"crossfix_tags{one}": "5+0x30", f"crossfix_tag_limit_hertz{one}": "2+0x30"}, ["NoPositions", "Overloaded"]),
        ({'crossfix_drops_total{job="crossfix",cause="history_full"}': "_x15 7+0x10"}, ["DataLost"]),
        ({'crossfix_drops_total{job="crossfix",cause="history_full"}': "7+0x30"}, []),
        ({'crossfix_anchor_up{job="crossfix",anchor="x"}': "0+0x30"}, ["AnchorDown"]),
        ({'crossfix_output_up{job="crossfix",output="x"}': "0+0x30"}, ["OutputFailing"]),
    ]
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values} for series, values in (sound | changes).items()],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": "20m",
                    "exp_samples": [{"labels": f'{{alertname="Crossfix{name}"}}', "value": 1} for name in names],
                }
            ],
        }
        for changes, names in cases
    ]
    unit_tests = {"rule_files": [str(folder / "monitoring/alerts.yml")], "tests": tests}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(unit_tests))
    promtool("test", "rules", tmp_path / "tests.yml")
