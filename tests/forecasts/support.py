"""An application's traffic, recorded once and then sent again with a change."""

import cachemeter
from tests.agent import SYSTEM, Agent, conversation
from tests.records.support import worker
from tests.support import MARK, text_block

MARKED = {"system": [text_block(SYSTEM, **MARK)], **MARK}


class Runs:
    """`traffic(agent, clock)` makes the calls. Each run has a provider of its own."""

    def __init__(self, folder, clock):
        self.folder, self.clock, self.count = folder, clock, 0

    def report(self, traffic, **options):
        self.count += 1
        self.latest = self.folder / str(self.count)
        with worker(self.latest, **options):
            traffic(Agent(), self.clock)
        return cachemeter.read_report(self.latest)

    def bill(self, traffic, **options):
        return self.report(traffic, **options).spent_usd.value


def row(report, change, site="site"):
    (found,) = (each for each in report.forecasts if (each.site, each.change) == (site, change))
    return found


def bill_with(report, change):
    forecast = row(report, change)
    return forecast.recorded_usd.value - forecast.saved_usd.value


def ask(agent, messages=None, site="site", **request):
    with cachemeter.turn(site):
        return agent.ask(messages, **request)


def chat(turns=8, pause=10, **request):
    def traffic(agent, clock):
        for turn in range(1, turns + 1):
            ask(agent, conversation(turn), **request)
            clock.now += pause

    return traffic
