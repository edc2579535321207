"""`/metrics`, read by Prometheus's own parser."""

from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from soda_state import commands as c
from tests.web.support import INPUT_TOKEN, bearer, refusal


def scrape(http, client):
    response = http.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain")
    return {
        " ".join([name, *(v for k, v in sorted(labels.items()) if "project" not in k)]): value
        for family in text_string_to_metric_families(response.text)
        for name, labels, value, *_ in family.samples
        if labels["project_id"] == client.project_id
    }


def test_each_command_is_counted_once_and_the_backlog_is_measured(http, client):
    client.call(c.CreateTask("Greet"))
    folder = Path(client.call(c.BeginTask()).path)
    assert client.send(c.LandTask()).error.code == "no_changes"
    assert scrape(http, client)["soda_failures"] == 1

    (folder / "greeting").write_text("Hello")
    client.call(c.LandTask())
    for _ in range(3):
        client.call(c.AppendMemory("Noted"))
    for _ in range(2):
        client.submit(c.AddInput("Waiting"))
    scrape(http, client)
    found = scrape(http, client)
    assert found["soda_commands_total memory.append applied"] == 3
    assert found["soda_commands_total task.create applied"] == 1
    assert found["soda_command_latency_seconds_count memory.append"] == 3
    assert found["soda_landings_total landed"] == found["soda_landings_total no_changes"] == 1
    assert (found["soda_queue_depth"], found["soda_worker_up"], found["soda_failures"]) == (2, 0, 0)
    assert found["soda_queue_oldest_age_seconds"] > 0


def test_counters_start_at_zero_so_that_the_first_event_is_an_increase(http, client):
    client.call(c.AppendMemory("Noted"))
    found = scrape(http, client)
    assert found["soda_commands_total task.land failed"] == 0
    assert found["soda_landings_total landed"] == found["soda_landings_total check_failed"] == 0


def test_it_needs_the_full_token(http):
    assert refusal(http.get("/metrics", headers=bearer("wrong"))) == (401, "unauthorized")
    assert refusal(http.get("/metrics", headers=bearer(INPUT_TOKEN))) == (403, "forbidden")
