"""The SQL store. Each module holds the queries of one concern, as functions of a connection."""
