import pytest
from typer.testing import CliRunner

from ctxstream.cli.main import app


@pytest.fixture
def run(service, api, tmp_path, monkeypatch):
    """Runs a command in `tmp_path` as the tenant of `api`, checks its exit code and returns the result."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, input=None, **settings):
        environment = service.environment | {"CTXSTREAM_API_KEY": api.key}
        environment |= {f"CTXSTREAM_{name.upper()}": value for name, value in settings.items()}
        result = CliRunner().invoke(app, list(map(str, arguments)), input, environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
