"""Showing results and events: tables, charts, progress and the report page. Nothing here reaches a node."""
