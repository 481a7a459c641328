import json
import re
from pathlib import Path

import pytest
from openai import OpenAI

from ctxstream.models.health import Tally
from ctxstream.streams.metrics import LABEL_IDLE_SECONDS, LABELLED_PER_TENANT, LABELLED_POLICIES, OTHER, LabelledTallies
from tests.console.scraping import scrape, scrape_workers, total
from tests.deployment import Api, eventually
from tests.fake_llm import Reply

ROOT = Path(__file__).parents[2]
HELLO = {"role": "user", "content": "Hello"}


def test_metrics_need_a_key(service):
    assert [Api(service.url, key).request("GET", "/metrics").status for key in ("", "wrong")] == [401, 401]


def test_workers_count_events_requests_and_dead_letters(service, api):
    before = scrape_workers(service)

    def grown(name, **labels):
        return total(scrape_workers(service), name, **labels) - total(before, name, **labels)

    api.append("c", HELLO)
    assert api.request("GET", "/v1/conversations/unknown").status == 404
    service.produce(api.tenant, "c", {"role": "nobody"}).get()
    assert eventually(lambda: grown("ctxstream_dead_letters_total")) == 1
    assert grown("ctxstream_event_delay_seconds_count") >= 2
    assert grown("ctxstream_http_request_seconds_count", route="/v1/conversations/{id}", status="404") == 1
    after = scrape_workers(service)
    assert total(after, "ctxstream_dead_letters_stored") >= 2
    assert total(after, "ctxstream_ready") == 2
    lagging = sorted(each.labels["partition"] for each in after if each.name == "ctxstream_lag_records")
    assert lagging == ["0", "1", "2", "3"]


def test_labels_are_bounded_and_lose_no_count():
    labelled = LabelledTallies()
    labelled.add({("greedy", f"p{n}"): Tally(1) for n in range(1000)}, now=0)
    assert len(labelled.tallies) == LABELLED_PER_TENANT + 1
    labelled.add({(f"t{n}", "default"): Tally(1) for n in range(1000)}, now=1)
    assert len(labelled.tallies) == LABELLED_POLICIES + 1
    assert {("t0", "default"), ("greedy", OTHER), (OTHER, OTHER)} <= labelled.tallies.keys()
    assert sum(tally.contexts for tally in labelled.tallies.values()) == 2000

    labelled.add({("late", "default"): Tally(1)}, now=LABEL_IDLE_SECONDS + 2)
    assert list(labelled.tallies) == [("late", "default")]


def names_in(file):
    return set(re.findall(r"\bctxstream_\w+", (ROOT / file).read_text()))


@pytest.mark.parametrize("file", ["monitoring/dashboard.json", "monitoring/alerts.yml", "docs/monitoring.md"])
def test_only_metrics_that_exist_are_named(service, api, file):
    api.append("c", HELLO, context={})
    assert set() < names_in(file) <= {each.name for each in scrape_workers(service)} | histograms(service, file)


def histograms(service, file):
    """The manual names a histogram by its family."""
    buckets = {each.name for each in scrape(service.admin) if "le" in each.labels}
    return {name.removesuffix("_bucket") for name in buckets} if file.endswith(".md") else set()


def test_the_manual_names_every_metric(service, api):
    api.append("c", HELLO, context={})
    served = {re.sub("_(bucket|count|sum)$", "", each.name) for each in scrape_workers(service)}
    assert {name for name in served if name.startswith("ctxstream")} <= names_in("docs/monitoring.md")


def test_the_dashboard_uses_only_labels_that_its_metrics_have(service, api):
    api.append("c", HELLO, context={})
    labels = {each.name: {*each.labels, "instance"} for each in scrape_workers(service)}
    panels = json.loads((ROOT / "monitoring/dashboard.json").read_text())["panels"]
    for target in (target for panel in panels for target in panel.get("targets", ())):
        used = re.findall(r"by \((.*?)\)", target["expr"]) + re.findall(r"{{(\w+)}}", target["legendFormat"])
        for name in re.findall(r"ctxstream_\w+", target["expr"]):
            assert set(re.findall(r"\w+", " ".join(used))) <= labels[name]


@pytest.mark.parametrize("stream", [False, True])
def test_the_proxy_counts_refusals_and_usage(service, api, upstream, stream):
    upstream.reset()
    upstream.script(Reply(text=None, refusal="I cannot help with that."), Reply("Gladly."))
    before, replies = scrape_workers(service), []
    with OpenAI(base_url=api.url + "/v1", api_key=api.key, default_headers={"X-Conversation-Id": "c"}) as client:
        for text in ("Help me with this.", "And with that?"):
            request = {"model": "fake", "messages": [{"role": "user", "content": text}], "stream": stream}
            if stream:
                replies.append([*client.chat.completions.create(**request, stream_options={"include_usage": True})][-1])
            else:
                replies.append(client.chat.completions.create(**request))
    assert eventually(lambda: api.get("/v1/policies/default/health")["refusals"]) == 1
    after = scrape_workers(service)
    for kind, field in (("input", "prompt_tokens"), ("output", "completion_tokens")):
        was, now = (total(samples, "ctxstream_upstream_tokens_total", kind=kind) for samples in (before, after))
        assert now - was == sum(getattr(reply.usage, field) for reply in replies) > 0
