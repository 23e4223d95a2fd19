"""Two real brokers that know nothing of each other, and presses while neither is there."""

import json
import signal
import time
from contextlib import closing

import pytest

from crossfix.shared.errors import InputError
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.courier import Courier
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.status import Status
from crossfix.shared.transport.topics import ANY_SERVER, Topics
from tests.live import Lab, get_json, needs_mosquitto, wait_for

SITE = """
name = "yard"
area = { min_m = [0, 0, 0], max_m = [8, 6, 3], tag_height_m = [1, 1] }
anchors = [{ id = "a", position_m = [0, 3, 1] }]
"""


@pytest.mark.parametrize("url", ["mqtt://me:a,b@one,[::1]:1884", "mqtt://me:a,b@one, mqtt://me:a,b@[::1]:1884"])
def test_an_address_names_several_brokers(url):
    assert BrokerAddress.parse(url) == BrokerAddress("one", 1883, "me", "a,b", None, (("::1", 1884),))


@pytest.mark.parametrize(
    "url", ["mqtt://one,", "mqtt://one,two:x", "mqtt://one,mqtts://two", "mqtt://me@one,mqtt://two"]
)
def test_a_bad_list_of_brokers_is_refused(url):
    with pytest.raises(InputError, match=r"\[,HOST"):
        BrokerAddress.parse(url)


@needs_mosquitto
def test_processes_meet_at_the_first_broker_that_answers_and_a_press_waits_for_that(lab):
    (lab.folder / "spare").mkdir()
    (lab.folder / "site.toml").write_text(SITE)
    with closing(Lab(lab.folder / "spare")) as spare:
        first, second = lab.mosquitto(), spare.mosquitto()
        lab.broker_url += f",127.0.0.1:{spare.port}"
        clients = [each.client("crossfix/yard/positions") for each in (lab, spare)]
        lab.anchor("site.toml", "a")
        server = lab.serve("site.toml")

        def await_position(client, what):
            row, started_s = json.dumps([{"tag": what, "azimuth_deg": 0, "range_m": 2}]), time.monotonic()
            wait_for(lambda: client.publish("crossfix/yard/report/a", row) and what in [r["tag"] for r in client.rows])
            print(f"positions {time.monotonic() - started_s:.1f} s after {what}")

        await_position(clients[0], "the start")
        first.send_signal(signal.SIGSTOP)
        try:
            await_position(clients[1], "the first broker hung")
        finally:
            first.send_signal(signal.SIGCONT)
        await_position(clients[0], "it woke")

        # The anchor hears a press that no server does, and then loses its broker.
        server.send_signal(signal.SIGSTOP)
        try:
            clients[0].subscribe("crossfix/yard/telemetry/a")
            row, before_s = json.dumps([{"tag": "cart", "button": "press", "packet": 1}]), time.time()
            wait_for(
                lambda: (
                    any(topic.endswith("telemetry/a") for topic, _ in clients[0].received)
                    or not clients[0].publish("crossfix/yard/report/a", row)
                )
            )
            after_s = time.time()
            first.kill()
        finally:
            server.kill()
        server = lab.serve("site.toml")
        (press,) = wait_for(lambda: get_json(f"{server.url}/api/v1/presses")["presses"])
        # Its age leaves out the last hop, which is slow on a busy machine. It is far nearer its press than its arrival.
        assert before_s - 0.1 < press["time_s"] < after_s + (time.time() - after_s) / 3 and second.poll() is None


@needs_mosquitto
def test_what_tags_say_waits_with_its_age_until_a_server_has_had_it(lab):
    connection = BrokerConnection(BrokerAddress.parse(lab.broker_url), [ANY_SERVER], drops := Drops())
    courier, advert = Courier(connection, drops), {"address": "AA:BB:CC:DD:EE:01", "data": "0816d2fc4000013a01"}
    press = {"tag": "badge", "button": "press", "sent_s": 1}
    for now_s, records in enumerate(([press], [{"tag": "badge", "moving": True}], [{"tag": "badge", "moving": False}])):
        courier.publish(Message("out/telemetry", json.dumps(records).encode()), now_s)
    courier.publish(Message("out/adverts", json.dumps({"adverts": [advert]}).encode()), 3)
    lab.mosquitto()
    client = lab.client("out/+")
    wait_for(lambda: connection.poll(0.05) or connection.ready)

    def sent_after(session, now_s):
        heartbeat = Status(online=True, session=session * 16).message(Topics("yard"), "server")._replace(retain=False)
        client.received.clear()
        courier.step([heartbeat], now_s)
        connection.publish(Message("out/end", b"0"))
        wait_for(lambda: client.received[-1:] == [("out/end", b"0")])
        return [json.loads(body) for _, body in client.received[:-1]]

    assert sent_after("a", 60) == [
        [press | {"age_s": 60}, {"tag": "badge", "moving": False, "age_s": 58}],
        {"adverts": [advert | {"age_s": 57}]},
    ]
    assert sent_after("a", 61) == []
    assert sent_after("b", 70)[0][0] == press | {"age_s": 70}  # That server had died within two seconds.
    assert sent_after("b", 72) == sent_after("c", 80) == []
    connection.close()
