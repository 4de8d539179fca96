"""Writes docs/job-keys.md: `python -m clusterctl.runs.job.reference`."""

from clusterctl.documents.keys import Section
from clusterctl.runs.job.keys import JOB, SECTIONS

_OPENING = """\
# Job keys

This page lists every job key. [Jobs](jobs.md) explains how they work together. A duration is written as `30s`, `10m`
or `1h30m`, and a size as `500MiB` or `2GB`.

This page is generated. To write it again: `python -m clusterctl.runs.job.reference > docs/job-keys.md`.
"""


def _table(section: Section) -> str:
    title = section.what.removeprefix("the ").strip("'").capitalize()
    needs = " or ".join(" and ".join(f"`{name}`" for name in names) for names in section.needs)
    lines = [
        f"\n## {title}\n",
        *([f"It needs {needs}.\n"] if needs else []),
        "| Key | Meaning | Default |\n|---|---|---|",
    ]
    for name, key in section.items():
        lines.append(f"| `{name}` | {key.description} | {f'`{key.default}` ' if key.default else ''}|")
    return "\n".join(lines) + "\n"


def reference() -> str:
    return _OPENING + "".join(map(_table, (JOB, *SECTIONS)))


if __name__ == "__main__":
    print(reference(), end="")
