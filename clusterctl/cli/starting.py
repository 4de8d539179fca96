# ruff: noqa
# type: ignore
from functools import partial

from clusterctl.cli.commands.logs import show_event
from clusterctl.cli.render.log_display import open_display
from clusterctl.service import launch
from clusterctl.service.core import Service


class Starter:
    def __init__(self, fleet, **_):
        self.service = Service(fleet, show_event)

    async def launch(self, job, limit):
        start = launch.StartOptions(False, False, False)
        began = await launch.launch(self.service, start, job)
        ended = await launch.follow(self.service, began, start, partial(open_display, False, True))
        return ended and ended.run.state == "succeeded"
