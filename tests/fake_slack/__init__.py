"""A strict Slack on loopback, for the real slack-bolt and slack-sdk to talk to."""

from .mentions import pings
from .server import FakeSlack

__all__ = ["FakeSlack", "pings"]
