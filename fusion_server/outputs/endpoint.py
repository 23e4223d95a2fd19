"""Backing off while another server fails, and sending it JSON."""

import logging
import os
import random
import ssl
import time
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from importlib.metadata import version

import httpx

log = logging.getLogger(__name__)
for _name in ("httpx", "httpcore"):  # They log whole URLs, which may hold keys.
    logging.getLogger(_name).setLevel(logging.WARNING)

TIMEOUT_S = 15.0
#: The wait after a failure doubles from the first of these to the second, so a mended receiver is soon caught up.
FIRST_WAIT_S, LONGEST_WAIT_S = 1.0, 300.0
LONGEST_RETRY_AFTER_S = 3600.0
#: This much of an answer's body is read. A longer one costs the connection.
MAX_ANSWER_BYTES = 64 << 10


class Remote:
    """How another server is doing. Use it from one thread."""

    def __init__(self, name: str) -> None:
        #: For the log and the metrics, so it holds nothing secret.
        self.name = name
        #: Why the last request failed.
        self.problem: str | None = None
        #: How long to wait before the next request.
        self.wait_s = 0.0
        #: Whether the receiver has asked, by 410 Gone, to be sent no more.
        self.gone = False
        self._backoff_s = FIRST_WAIT_S

    def succeed(self) -> None:
        """Note that it has taken what it was sent."""
        if self.problem:
            log.info("%s works again", self.name)
        self.problem, self.wait_s, self._backoff_s = None, 0.0, FIRST_WAIT_S

    def fail(self, problem: str, asked_wait_s: float = 0.0) -> None:
        """Note that it has not."""
        if problem != self.problem:
            then = "it gets no more until the server is restarted" if self.gone else "retrying"
            log.warning("cannot send to %s: %s; %s", self.name, problem, then)
        self.problem = problem
        self.wait_s = max(self._backoff_s * random.uniform(0.8, 1), min(asked_wait_s, LONGEST_RETRY_AFTER_S))
        self._backoff_s = min(2 * self._backoff_s, LONGEST_WAIT_S)


class Endpoint(Remote):
    """One URL. Only 2xx is success, and no redirect is followed."""

    def __init__(self, label: str, url: httpx.URL) -> None:
        super().__init__(f"{label} at {url.netloc.decode()}")
        #: The status and body of the answer to the last `send`. The status is 0 if there was none.
        self.status, self.answer = 0, b""
        self._url = url
        headers = {"content-type": "application/json", "user-agent": f"crossfix/{version('crossfix')}"}
        headers["accept-encoding"] = "identity"
        self._client = httpx.Client(headers=headers, timeout=TIMEOUT_S, verify=tls_context())

    def send(self, method: str, body: bytes, headers: dict[str, str]) -> bool:
        """Make one request, and return whether it was accepted."""
        try:
            response, self.answer = self._request(method, self._url, body, headers, MAX_ANSWER_BYTES)
        except httpx.HTTPError as error:
            self.status, self.answer = 0, b""
            self.fail(str(error) or type(error).__name__)
            return False
        self.status = response.status_code
        if not response.is_success:
            self.gone = response.status_code == HTTPStatus.GONE
            self.fail(f"it answers {response.status_code}", _retry_after_s(response.headers.get("retry-after", "")))
            return False
        self.succeed()
        return True

    def read(self, relative_url: str, headers: dict[str, str], most_bytes: int) -> tuple[int, bytes]:
        """Get another URL of the same server, with no effect on the waits. Return the status or 0, and a 2xx body."""
        try:
            response, answer = self._request("GET", self._url.join(relative_url), None, headers, most_bytes)
        except httpx.HTTPError:
            return 0, b""
        return response.status_code, answer if response.is_success else b""

    def close(self) -> None:
        """Close the connection."""
        self._client.close()

    def _request(
        self, method: str, url: httpx.URL, body: bytes | None, headers: dict[str, str], most_bytes: int
    ) -> tuple[httpx.Response, bytes]:
        with self._client.stream(method, url, content=body, headers=headers) as response:
            deadline_s, chunks = time.monotonic() + TIMEOUT_S, []
            for chunk in response.iter_raw():
                chunks.append(chunk)
                if response.num_bytes_downloaded > most_bytes or time.monotonic() > deadline_s:
                    break
            return response, b"".join(chunks)


def tls_context() -> ssl.SSLContext:
    """Return the certificates that httpx trusts. They are slow to load, so a standby calls this before it waits."""
    return _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _tls_context(*_environment: str | None) -> ssl.SSLContext:
    return httpx.create_ssl_context()


def iso_time(utc_s: float) -> str:
    """Write a time as ISO 8601 in UTC, to the millisecond."""
    return datetime.fromtimestamp(utc_s, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _retry_after_s(header: str) -> float:
    """Read a Retry-After header, which holds seconds or a date. Anything else asks for no wait."""
    try:
        return float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
