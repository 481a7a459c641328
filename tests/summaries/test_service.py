import httpx

from benchmarks import exact_values
from tests.fake_llm import FakeLLM


def test_values_reach_the_prompt_after_a_model_dropped_them(deploy):
    said = ["Where is order 48213?", "It reaches 12 Elm Road on March 3.", "退款多少？", "退款金额是386.5元。"] * 4
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(said)]
    with (
        FakeLLM(exact_values.SUMMARY) as model,
        deploy(llm_base_url=model.base_url, llm_model="light") as service,
        httpx.Client(base_url=service.url, headers={"Authorization": f"Bearer {service.api_key}"}, timeout=60) as http,
    ):
        values = ["48213", "12 Elm Road", "March 3", "386.5元", "never said 7"]
        result = exact_values.measure(http, exact_values.make_policy(http, 1000), (messages, values))
    assert (result["values"], result["kept"]) == (5, 4)
    assert model.count >= 2
