"""Runs the manual's examples against the real service: each Python block, and each shell block that starts with curl.

A page's Python blocks share a namespace. `<!-- no-test -->` before a block leaves it out.
"""

import re
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(<!-- no-test -->\s*)?^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
FAILING_CURL = 'curl() { command curl --fail-with-body --silent --show-error --max-time 60 "$@"; }\n'


def examples(page):
    text = page.read_text()
    for block in BLOCK.finditer(text):
        left_out, language, code = block[1], block[2], textwrap.dedent(block[3])
        if not left_out and (language == "python" or (language == "sh" and code.startswith("curl"))):
            # Blank lines in front make a traceback's line numbers those of the page.
            yield language, "\n" * text.count("\n", 0, block.start(3)) + code


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if any(examples(page))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, service, api, upstream, monkeypatch, tmp_path):
    # Each page has a tenant of its own, unless it writes to Kafka, where an example names the tenant `default`.
    writes_to_kafka = any("Producer(" in code for _, code in examples(page))
    environment = service.environment | {
        "CTXSTREAM_API_KEY": service.api_key if writes_to_kafka else api.key,
        "OPENAI_BASE_URL": upstream.base_url,
        "OPENAI_API_KEY": "none",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING": "false",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    upstream.reset()
    namespace = {"__name__": "__main__"}
    for language, code in examples(page):
        if language == "python":
            code = re.sub(r"""(?<=["'])ctx(?=\.[a-z-]+["'])""", service.settings.topic_prefix, code)
            exec(compile(code, page, "exec"), namespace)
        else:
            assert "CTXSTREAM_URL" in code, "an example must take the service's address from CTXSTREAM_URL"
            shell = subprocess.run(
                ["bash", "-euo", "pipefail", "-c", FAILING_CURL + code], capture_output=True, text=True
            )
            assert shell.returncode == 0, code.strip() + shell.stdout + shell.stderr
