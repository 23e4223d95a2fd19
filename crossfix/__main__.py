"""`python -m crossfix`."""

from crossfix.cli import main
from crossfix.processes import stop_with_launcher

stop_with_launcher()
main()
