"""Alerts: judging the site file's rules, and keeping what they raise."""
