"""The HTTP API, one module per resource. `server/app.py` lists them."""
