"""Running `init --deploy` on a folder that is in service."""

import os
import shutil
import ssl
import stat
import subprocess
from pathlib import Path

import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.shared.errors import InputError
from tests.live import needs_mosquitto, wait_for
from tests.models.paper_helpers import invoke
from tests.ops.stack import deployed_stack, problem_of, unit_arguments

RELEASED = Path(__file__).parents[1] / "released/0.2.0/deployment"
#: Other names of this machine.
FIRST, SECOND, THIRD = "127.0.0.2", "127.0.0.3", "127.0.0.4"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")


@pytest.fixture
def folder(room_file, tmp_path):
    invoke("init", "--site", room_file, "--deploy", tmp_path / "deploy", "--broker-host", FIRST)
    return tmp_path / "deploy"


def contents(folder):
    """All files but the passwords' hashes, which are salted anew."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file() and path.name != "passwords")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def installed(folder, name):
    """Copy an anchor's folder, as if to the anchor."""
    return shutil.copytree(folder / "anchors/anchor-a1", folder.with_name(name))


def start_broker(lab, folder, *hosts):
    """Start the deployment's broker, with its TLS ports on each of some loopback addresses."""
    stack = deployed_stack(lab, folder, "HOST")
    head, mark, listeners = (config := lab.folder / "mosquitto.conf").read_text().partition("\n# For the anchors")
    config.write_text(head + "".join((mark + listeners).replace("HOST", host) for host in hosts))
    stack.start("broker")
    wait_for(lambda: stack.healthy("broker"))
    return stack


def problem_at(stack, anchor):
    arguments = unit_arguments(anchor, stack.tls_port)
    return problem_of(arguments[arguments.index("--broker") + 1].replace(":8884", f":{stack.second_port}"))


def openssl(folder, line):
    subprocess.run(["openssl", *line.split()], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def own(tmp_path):
    """A company's root, an intermediate, and its certificate for the broker."""
    (folder := tmp_path / "company").mkdir()
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={0} -out {0}.crt -keyout {0}.key "
    signer = "-addext keyUsage=critical,keyCertSign "
    openssl(folder, new.format("ca") + signer)
    openssl(folder, new.format("middle") + signer + "-CA ca.crt -CAkey ca.key")
    leaf = f"-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{FIRST} -CA middle.crt -CAkey middle.key"
    openssl(folder, new.format("broker") + leaf)
    (folder / "broker.crt").write_text((folder / "broker.crt").read_text() + (folder / "middle.crt").read_text())
    return folder


def test_with_no_options_nothing_changes_even_in_a_copy(tmp_path):
    folder = tmp_path / "deploy"
    options = ["--broker-host", "hub.example", "--model", DEMO_FOLDER / "bundle", "--input", "a2=/dev/ttyACM0"]
    invoke("init", "--site", DEMO_FOLDER / "site.toml", "--deploy", folder, *options, "--baud", 9600)
    invoke("enrol", folder, "spare", "--source", "silabs")
    SiteStore(folder / "site/site.toml").update(lambda values: values.update(tags={"t1": "Cart"}), "")
    (folder / "docker-compose.override.yml").write_text("services: {}")
    (pgpass := folder / "credentials/server/pgpass").write_text("db:*:*:me:mine\n" + pgpass.read_text())
    before, copy = contents(folder), shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    for each in (folder, copy):
        assert "connect to hub.example on port 8883" in invoke("init", "--deploy", each)
        assert contents(each) == before

    invoke("init", "--deploy", copy, "--model", "", "--input", "a2=/dev/ttyACM1")
    changed = {name: text.decode() for name, text in contents(copy).items() if text != before[name]}
    assert 'CROSSFIX_MODEL: ""' in changed.pop("docker-compose.yml")
    assert "--input /dev/ttyACM1 --baud 9600" in changed.pop("anchors/anchor-a2/crossfix-anchor.service")
    assert not changed


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("site/site.toml", "# mine"),
        ("mosquitto.conf", "log_type all"),
        ("docker-compose.yml", "    mem_limit: 1g"),
        ("anchors/anchor-a1/crossfix-anchor.service", "Alias=mine.service"),
        ("credentials/broker/passwords", "dashboard:$7$101$salt$hash"),
        ("credentials/broker/acl", "user dashboard"),
        ("anchors/anchor-a1/broker.crt", None),
    ],
)
def test_a_file_that_was_edited_and_saved_as_a_new_one_is_kept(folder, room_file, own, name, line):
    text = (folder / name).read_text() + (line + "\n" if line else (own / "ca.crt").read_text())
    (folder / name).unlink()  # Most editors do this, and so does ours. The file's stamp goes with it.
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=f"{name} .* --force"):
        invoke("init", "--site", room_file, "--deploy", folder)
    assert (folder / name).read_text() == text


@needs_mosquitto
def test_a_new_name_shuts_no_anchor_out_and_needs_no_restart(lab, folder):
    stack, early = start_broker(lab, folder, FIRST, SECOND), installed(folder, "early")
    invoke("init", "--deploy", folder, "--broker-host", SECOND)
    late = installed(folder, "late")
    wait_for(lambda: problem_at(stack, late) is None)
    assert problem_at(stack, early) is None
    assert (early / "broker.crt").read_bytes() == (late / "broker.crt").read_bytes()
    assert "authority" not in (folder / "docker-compose.yml").read_text()


def test_a_lost_authority_is_not_silently_replaced(folder):
    shutil.rmtree(folder / "credentials/authority")
    before = contents(folder)
    with pytest.raises(InputError, match="lacks the CA that signed"):
        invoke("init", "--deploy", folder, "--broker-host", SECOND)
    assert contents(folder) == before


@needs_mosquitto
def test_anchors_of_release_0_2_0_connect_after_an_upgrade_and_after_new_names(lab):
    folder = shutil.copytree(RELEASED, lab.folder / "deploy")
    anchors, before = [installed(folder, "released")], contents(folder)
    invoke("init", "--deploy", folder)
    changed = {name for name, text in contents(folder).items() if text != before.get(name)}
    monitoring = {f"monitoring/{name}" for name in ("prometheus.yml", "alerts.yml", "dashboard.json")}
    assert changed == {"credentials/broker/acl", "docker-compose.yml", *monitoring}
    for host in (SECOND, THIRD):
        assert f"{host} on port 8884" in invoke("init", "--deploy", folder, "--broker-host", host)
        anchors.append(installed(folder, host))
    invoke("enrol", folder, "new")
    stack = start_broker(lab, folder, "127.0.0.1", SECOND, THIRD)
    assert stack.services["broker"]["ports"] == ["8883:8883", "8884:8884"]
    assert [problem_at(stack, each) for each in [*anchors, folder / "anchors/anchor-new"]] == [None] * 4


@needs_mosquitto
def test_the_manuals_change_to_ones_own_certificate_shuts_no_anchor_out(lab, folder, own):
    stack, kept = start_broker(lab, folder, FIRST), folder / "credentials/broker"
    shutil.copy(own / "ca.crt", kept)
    invoke("init", "--deploy", folder)
    early = installed(folder, "early")
    assert problem_at(stack, early) is None
    for name in ("broker.crt", "broker.key"):
        shutil.copy(own / name, kept)
    invoke("init", "--deploy", folder, "--force")
    assert all((kept / name).read_bytes() == (own / name).read_bytes() for name in ("broker.crt", "broker.key"))
    late = installed(folder, "late")
    assert (late / "broker.crt").read_bytes() == (own / "ca.crt").read_bytes()
    wait_for(lambda: problem_at(stack, late) is None)
    assert problem_at(stack, early) is None


@pytest.mark.parametrize(
    ("files", "host", "words"),
    [
        ({"broker.crt": "broker.crt", "broker.key": "broker.key"}, FIRST, "Put the root certificate of its CA in"),
        ({"broker.crt": "broker.crt", "ca.crt": "ca.crt"}, FIRST, "broker.key must be the key of"),
        ({"broker.crt": "broker.crt", "broker.key": "broker.key", "ca.crt": "middle.crt"}, FIRST, "Put the root"),
        ({"broker.crt": "broker.crt", "broker.key": "broker.key", "ca.crt": "ca.crt"}, SECOND, "not valid for"),
        ({"broker.crt": "broker.key"}, FIRST, "must hold certificates in PEM"),
    ],
)
def test_ones_own_certificate_is_refused_with_the_cause_and_kept(folder, own, files, host, words):
    for name, source in files.items():
        shutil.copy(own / source, folder / "credentials/broker" / name)
    before = contents(folder)
    with pytest.raises(InputError, match=words):
        invoke("init", "--deploy", folder, "--broker-host", host)
    assert contents(folder) == before


def test_the_certificates_pass_the_strict_checks_of_python_3_13(folder):
    openssl(folder, "verify -x509_strict -CAfile anchors/anchor-a1/broker.crt credentials/broker/broker.crt")
    assert ssl.create_default_context(cafile=folder / "anchors/anchor-a1/broker.crt").cert_store_stats()["x509_ca"] == 1


@needs_root
@pytest.mark.parametrize(("umask", "owner"), [(0o027, 0), (0o077, 0), (0o077, 1234)])
def test_every_service_can_read_its_files_under_any_umask(room_file, tmp_path, umask, owner):
    (folder := tmp_path / "deploy").mkdir()
    os.chown(folder, owner, owner)
    usual = os.umask(umask)
    try:
        invoke("init", "--site", room_file, "--deploy", folder, "--broker-host", FIRST)
        invoke("enrol", folder, "spare")
    finally:
        os.umask(usual)

    def can_read(user, place, *names):
        """The folders above `place` do not count, as for a mount."""
        script = 'for name; do find "$name" -type f -exec cat {} + || exit; done'
        descriptor = os.open(place, os.O_RDONLY)
        try:
            options = {"user": user, "group": user, "extra_groups": [], "pass_fds": [descriptor]}
            command = ["sh", "-c", script, "sh", *(f"/dev/fd/{descriptor}/{name}" for name in names)]
            return subprocess.run(command, cwd="/", capture_output=True, **options).returncode == 0
        finally:
            os.close(descriptor)

    user = owner or 1883
    assert f'user: "{user}:{user}"' in (folder / "docker-compose.yml").read_text()
    assert can_read(user, folder, "mosquitto.conf", "site", "history", "credentials/broker", "credentials/server")
    for name in ("a1", "spare"):
        assert can_read(60_000, folder / f"anchors/anchor-{name}", "broker.crt")
        assert not can_read(60_000, folder / f"anchors/anchor-{name}", "password")
    assert {stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*.key")} == {0o600}
