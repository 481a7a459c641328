from ctxstream.cli.main import app

app(prog_name="ctxstream")
