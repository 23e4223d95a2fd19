"""Real processes and a real broker, while their site file and bundle change."""

import shutil
import signal
from itertools import count

from crossfix.cli.options import DEMO_FOLDER
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.site import load_site
from tests.helpers import plane_waves, report_messages
from tests.live import get_json, needs_mosquitto, wait_for

# Long waits keep a busy test machine from missing a deadline.
TEXT = (DEMO_FOLDER / "site.toml").read_text().replace("[joining]", "[joining]\nspread_s = 2")
TEXT += "\n[tracking]\ngone_s = 600\n"


@needs_mosquitto
def test_a_running_site_follows_its_files(lab):
    site_file, folder = lab.folder / "site.toml", shutil.copytree(DEMO_FOLDER / "bundle", lab.folder / "bundle")
    site_file.write_text(TEXT)
    site = load_site(site_file)
    lab.mosquitto()
    client = lab.client("crossfix/demo/positions", "crossfix/demo/events")
    server = lab.serve(site_file, "--model", folder)
    gateway = lab.anchor(site_file, "a1", "--id=a2", "--id=a3", "--id=a4", "--model", folder)

    def positions():
        return [row for row in client.rows if "raw" in row]

    sequences, lost = count(), []

    def send_until(condition, may_lose=0):
        """Send one packet after another, each of which must give a position."""

        def send():
            before, sequence = len(positions()), next(sequences)
            for name, rows in report_messages(site, plane_waves(site, [[2, 4, 1.1]], first_sequence=sequence)):
                client.publish(f"crossfix/demo/report/{name}", rows)
            try:
                wait_for(lambda: len(positions()) > before, 5 if len(lost) < may_lose else 60)
            except AssertionError:
                lost.append(sequence)
                assert len(lost) <= may_lose
            return condition()

        wait_for(send)

    def all_say(key, value):
        anchors = get_json(f"{server.url}/api/v1/anchors")["anchors"]
        return all(value(node[key]) for node in [get_json(f"{server.url}/api/v1/site"), *anchors])

    wait_for(lambda: all_say("revision", lambda theirs: theirs == site.revision))
    send_until(lambda: len(positions()) > 3)

    site_file.write_text(TEXT.replace('"stores"', '"depot"'))
    revision = load_site(site_file).revision
    send_until(lambda: all_say("revision", lambda theirs: theirs == revision))

    site_file.write_text("name = ")
    send_until(lambda: all_say("refusal", lambda reason: "not a TOML file" in (reason or "")))
    assert f"revision {revision} runs on" in lab.log("server")

    site_file.write_text(TEXT.replace("[4.5, 0], [4.5, 8]", "[4.5, 8], [4.5, 0]").replace('"stores"', '"depot"'))
    send_until(lambda: "not a simple polygon" in (get_json(f"{server.url}/api/v1/site")["refusal"] or ""))

    site_file.write_text(TEXT.replace('"stores"', '"depot"'))
    old = load_bundle(folder, site)
    new = Bundle.assemble(site, old.manifest.layout.model_copy(update={"architecture": "other"}), old.models, {})
    for name, contents in new.files.items():
        (folder / name).write_bytes(contents)
    # One packet may reach some anchors before they change and the others after.
    send_until(lambda: all_say("bundle", lambda theirs: theirs == new.manifest.id), may_lose=1)
    assert all_say("refusal", lambda reason: reason is None)

    for name, process in (("server", server), ("a1", gateway)):
        taken = lab.log(name).count("taking revision")
        process.send_signal(signal.SIGHUP)
        send_until(lambda name=name, taken=taken: lab.log(name).count("taking revision") > taken)

    assert [row["sequence"] for row in positions()] == sorted(set(range(next(sequences))) - set(lost))
    assert [(row["type"], row["zone"]) for row in client.rows if "type" in row] == [("enter", "stores")]
    assert positions()[-1]["zones"] == ["depot"]
