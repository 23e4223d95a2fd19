"""Forecasting a layout's errors before it is mounted, and proposing one."""
