"""The fusion server: joining, engines, tracking, zones, history and REST."""
