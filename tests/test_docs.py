"""The manual's examples, and the package as users install it."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from crossfix.cli.app import app
from crossfix.cli.reference import reference
from crossfix.shared.site import load_site
from tests.helpers import run_crossfix

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_readmes_next_commands_run_without_torch(tmp_path):
    (tmp_path / "crossfix").symlink_to(ROOT / "crossfix")
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    program = "import sys; sys.path.insert(0, 'hidden'); from crossfix.cli.app import main; main()"

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-P", "-c", program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    (commands,) = [block for block in blocks("README.md", "sh") if "crossfix simulate" in block]
    results = [run(*shlex.split(line, comments=True)[1:]) for line in commands.splitlines()]
    assert [result.returncode for result in results] == [0, 0, 0], results
    assert float(re.search(r"mean +([\d.]+) m", results[1].stdout)[1]) < 0.5
    assert "vx_m_s" in (tmp_path / "positions.csv").read_text().partition("\n")[0]
    assert 'pip install ".[train]"' in run("train", "crossfix/demo_site/site.toml", "--out", "bundle").stderr


@pytest.mark.slow
def test_the_site_file_and_the_python_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(blocks("docs/reference/site-file.md", "toml")[0])
    assert load_site("site.toml").element_counts.tolist() == [5, 16]
    assert run_crossfix("simulate", "site.toml", "--out", "walk.parquet", "--duration-s", 2).returncode == 0
    exec(blocks("docs/reference/api.md", "python")[0], {})
    positions, errors_m = capsys.readouterr().out.splitlines()
    assert positions.count("x_m") == 3
    assert all(0 < float(error_m) < 3 for error_m in errors_m.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_exist(page):
    text = page.read_text()
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], heading
    assert set(re.findall(r"(?:^|`)crossfix ([a-z]+)", text, re.MULTILINE)) <= {
        command.name for command in [*app.registered_commands, *app.registered_groups]
    }


def test_help_imports_nothing_heavy():
    program = "import sys, crossfix.cli.app; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"numpy", "pydantic", "pyarrow", "torch", "fastapi"}.intersection(loaded)


def test_the_command_reference_is_current():
    page = (ROOT / "docs/reference/commands.md").read_text()
    assert page == reference(), "run: python -m crossfix.cli.reference > docs/reference/commands.md"
    assert "| `--out RECORDING` | Where to write: .parquet, .csv or .jsonl. | required |" in page


@pytest.mark.slow
def test_bench_counts_every_packet():
    result = run_crossfix("bench", "--tags", 4, "--duration-s", 2, "--reports")
    assert "40 a second, 0 missing" in result.stdout, result
    assert float(re.search(r"latency +p50 ([\d.,]+) ms", result.stdout)[1].replace(",", "")) > 0


def test_onnxruntime_is_told_not_to_call_home_before_it_loads():
    program = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY', None);"
        "sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'onnxruntime'"
        " and print(os.environ.get('ORT_DISABLE_TELEMETRY')));"
        "from crossfix.locating.submodel import Submodel; Submodel(open(sys.argv[1], 'rb').read())"
    )
    command = [sys.executable, "-c", program, ROOT / "shared/bundles/builtin/tuple.onnx"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "1\n"
