"""What the tags of the demo's hospital say of themselves."""

import math

from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.telemetry import Telemetry, telemetry_messages
from crossfix.shared.transport.topics import Topics

#: By tag, its battery's charge at the start. The last is low.
BATTERIES_PERCENT = {"pump-1": 88, "nurse-1": 64, "doctor-1": 97, "bed-1": 41, "monitor-1": 73, "wheelchair-1": 9}
#: This tag also has a thermometer, and this one's button is pressed now and then.
THERMOMETER, CALLER = "pump-1", "nurse-1"
REPORT_S, FIRST_PRESS_S, PRESS_S = 2.0, 20.0, 180.0
#: Each press is heard by all of these.
NODES = ("demo-east", "demo-west")


class HospitalTelemetry:
    """A `Task` that publishes as an integrator's program would."""

    def __init__(self, topics: Topics, started_s: float) -> None:
        self.subscriptions: list[str] = []
        self._topics, self._started_s = topics, started_s
        self._report_due_s, self._presses = 0.0, 0

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Return what is due."""
        age_s, said = now_s - self._started_s, []
        if age_s >= self._report_due_s:
            self._report_due_s = age_s + REPORT_S
            said += [Telemetry(tag=tag, battery_percent=percent) for tag, percent in BATTERIES_PERCENT.items()]
            said.append(Telemetry(tag=THERMOMETER, temperature_c=round(22 + math.sin(age_s / 100), 1)))
        if age_s >= FIRST_PRESS_S + self._presses * PRESS_S:
            self._presses += 1
            said.append(Telemetry(tag=CALLER, button="press", packet=self._presses % 256))
        return [message for node in NODES for message in telemetry_messages(self._topics, node, said)]
