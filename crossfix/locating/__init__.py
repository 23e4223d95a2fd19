"""From reports to positions: the engines, tracking and zones. Nothing here reads a clock or a socket."""
