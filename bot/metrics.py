"""What `/metrics` reports. No value or label names a workspace, a channel or a person."""

from prometheus_client import Counter, Gauge, Histogram

EVENTS = Counter("unbraid_events", "Events stored.")
FAILURES = Counter("unbraid_failures", "Failures, by the module that logged them.", ["module"])
SET_ASIDE = Counter("unbraid_messages_set_aside", "Messages that the model failed on.")
DIGESTS = Counter("unbraid_digests", "Attempts to post a digest, by result.", ["result"])
BACKLOG = Gauge("unbraid_backlog_messages", "Stored messages that have no label yet.")
LAG = Gauge("unbraid_lag_seconds", "How long the oldest of them has waited.")
LABEL_SECONDS = Histogram("unbraid_label_seconds", "From storing a message to storing its first label.")
COMMAND_SECONDS = Histogram("unbraid_command_seconds", "The time to answer a command.")
