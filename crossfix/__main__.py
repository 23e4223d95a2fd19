"""`python -m crossfix`."""

from crossfix.cli.app import main
from crossfix.ops.processes import stop_with_launcher

stop_with_launcher()
main()
