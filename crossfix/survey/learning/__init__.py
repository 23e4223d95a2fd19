"""What a site learns from its own traffic."""
