"""What tags say of themselves, from the topic `telemetry/<node>` on: batteries, temperatures, motion and presses."""
