"""The package as users install it: outside the checkout, beside modules of their own, and with nothing downloaded."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from fnmatch import fnmatch
from pathlib import Path

import pytest

from tests.live import free_port, get_json, wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGES = ("anchor_node", "crossfix", "fusion_server", "models", "shared")


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(target, source, out):
    run(sys.executable, "-m", "hatchling", "build", "-t", target, "-d", out, cwd=source)
    return next(out.iterdir())


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the checkout with only what .dockerignore lets into an image's build. Links stay links."""
    folder = tmp_path_factory.mktemp("source")
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert (rules[0], rules[-1]) == ("*", "**/__pycache__")
    for path in ROOT.iterdir():
        if not any(fnmatch(f"!{path.name}", rule) for rule in rules[1:-1]):
            continue
        if path.is_dir():
            shutil.copytree(path, folder / path.name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    return build("wheel", source, tmp_path_factory.mktemp("wheel"))


def test_the_wheel_holds_every_file_under_one_import_name(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    files = [path for package in PACKAGES for path in (ROOT / package).rglob("*.*") if path.suffix != ".pyc"]
    assert names == {f"crossfix/{path.relative_to(ROOT).as_posix().removeprefix('crossfix/')}" for path in files}


def test_the_source_archive_builds_the_same_wheel(source, wheel, tmp_path):
    with tarfile.open(build("sdist", source, tmp_path / "sdist")) as archive:
        assert not any(member.issym() for member in archive)
        run("tar", "-xf", archive.name, cwd=tmp_path)
    rebuilt = build("wheel", next(tmp_path.glob("crossfix-*")), tmp_path / "wheel")
    assert sorted(zipfile.ZipFile(rebuilt).namelist()) == sorted(zipfile.ZipFile(wheel).namelist())


def test_a_clone_without_symbolic_links_builds_the_same_wheel(source, wheel, tmp_path):
    clone = shutil.copytree(source, tmp_path / "clone", symlinks=True)
    for link in [path for path in (clone / "crossfix").iterdir() if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))  # As git writes it with core.symlinks=false.
    built = build("wheel", clone, tmp_path / "wheel")
    assert sorted(zipfile.ZipFile(built).namelist()) == sorted(zipfile.ZipFile(wheel).namelist())


def test_the_dockerfile_copies_only_what_its_build_is_given(source):
    paths = re.findall(r"^COPY (?!--from)(?:--chown=\S+ )?(\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert paths
    assert all((source / path).exists() for path in paths)


def git_url(source, folder):
    if not shutil.which("git"):
        pytest.skip("git is not installed (apt-get install git)")
    shutil.copytree(source, folder, symlinks=True)
    for command in ("init", "add .", "-c user.name=test -c user.email= -c commit.gpgsign=false commit -m all"):
        run("git", *command.split(), cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_runs_the_demo_beside_modules_with_our_folders_names(way, source, wheel, lab, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It may lead to the checkout.
    environment = lab.folder / "environment"
    venv.create(environment, symlinks=True)
    # The libraries are borrowed from this environment. Its .pth files, which lead to the checkout, are not read.
    libraries = [path for path in sys.path if path.endswith("-packages")]
    (next(environment.glob("lib/*/site-packages")) / "libraries.pth").write_text("\n".join(libraries))
    python, crossfix = environment / "bin/python", environment / "bin/crossfix"
    pip = [
        "-m",
        "pip",
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        "--no-compile",
    ]
    run(python, *pip, wheel if way == "wheel" else git_url(source, lab.folder / "repository"), cwd=lab.folder)

    for name in ("anchor_node", "fusion_server", "models", "shared", "simulator"):
        (lab.folder / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(crossfix, "--version", cwd=lab.folder) == f"crossfix {version}\n"
    module = "crossfix.ops.training" if way == "wheel" else "crossfix.api"  # Torch is slow to load, so only once.
    imported = run(python, "-c", f"import {module}; print({module}.__file__)", cwd=lab.folder)
    assert imported.startswith(str(environment))

    port = free_port()
    command = [crossfix, "demo", "--port", port, "--broker-port", lab.port]
    lab.spawn("demo", command, env=os.environ | {"PYTHONPATH": str(lab.folder)})
    wait_for(lambda: len(get_json(f"http://127.0.0.1:{port}/api/v1/tags")["tags"]) == 5)
