"""Reads evaluation data: gzipped JSON Lines."""

import gzip
import json


def rows(path):
    with gzip.open(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]
