"""Which crash scenarios run by default, and which in CI."""

from soda_state.commands.base import KINDS
from soda_state.core.registry import Effect, handler_of
from tests.crashes import scenarios


def effects(names):
    embedded = (name.partition(":")[0] for name in names if not name.endswith(":trace"))
    return [(h.effect, h.alone) for h in (handler_of(KINDS[kind]) for kind in embedded)]


def test_one_scenario_runs_for_each_effect_and_one_under_trace(monkeypatch):
    monkeypatch.delenv("SODA_ALL_CRASHES", raising=False)
    names = scenarios.selected()
    assert {effect for effect, _ in effects(names)} == set(Effect)
    assert set(effects(names)) == set(effects(scenarios.collect()))
    assert len(set(effects(names))) == len(effects(names)) == len(names) - 1


def test_all_scenarios_run_on_request(monkeypatch):
    monkeypatch.setenv("SODA_ALL_CRASHES", "1")
    assert scenarios.selected() == scenarios.collect()
