"""The files that put a site into service: credentials, a compose file and systemd units."""
