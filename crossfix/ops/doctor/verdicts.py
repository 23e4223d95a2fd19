"""What the doctor says."""

from typing import NamedTuple

from crossfix.survey.diagnosis.findings import Finding


class Verdict(NamedTuple):
    """The result of one check. It is a problem if there is something to try."""

    subject: str
    finding: str
    advice: str = ""

    @staticmethod
    def of(finding: Finding) -> "Verdict":
        """Make a problem of what a diagnosis found."""
        return Verdict(finding.subject, finding.message, finding.advice)

    def __str__(self) -> str:
        lines = [f"{'PROBLEM' if self.advice else 'ok':8}{self.subject}: {self.finding}"]
        lines += [f"{'':8}Try: {self.advice}"] * bool(self.advice)
        # Names and reasons come from the network, and must not steer the terminal.
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
