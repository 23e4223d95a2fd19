"""Crossfix: indoor positions of Bluetooth tags."""
