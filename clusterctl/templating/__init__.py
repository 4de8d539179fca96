"""Jinja, sandboxed. Only `Text` from a user's file is a template, and a result is never rendered again."""
