"""A BERT-style ONNX model with its tokenizer, from a folder or from the Hugging Face Hub."""

import json
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxstream.settings import SettingsError

_MAX_TOKENS = 512
_GRAPHS = ("onnx/model.onnx", "model.onnx")


class OnnxModel:
    """Loads on first use, which may mean a download: call it from a thread."""

    def __init__(self, name: str) -> None:
        if not all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub"))):
            raise SettingsError("A local embedding or reranking model needs ctxstream's extra `embeddings`.")
        self._name = name
        self._lock = threading.Lock()
        self._session: Any = None
        self._tokenizer: Any = None
        self.pools_first_token = False

    def run(self, text: str | tuple[str, str]) -> NDArray[np.float32]:
        """The model's first output. One text at a time needs no padding, and on a CPU is no slower than a batch."""
        self.load()
        encoded = self._tokenizer.encode(text)
        known = {"input_ids": encoded.ids, "attention_mask": encoded.attention_mask, "token_type_ids": encoded.type_ids}
        inputs = {wanted.name: np.array([known[wanted.name]], np.int64) for wanted in self._session.get_inputs()}
        return np.asarray(self._session.run(None, inputs)[0][0], np.float32)

    def load(self) -> None:
        with self._lock:
            if self._session is not None:
                return
            import onnxruntime
            from tokenizers import Tokenizer, Truncation

            graph, vocabulary = self._file(_GRAPHS), self._file(["tokenizer.json"])
            if not graph or not vocabulary:
                raise SettingsError(f"Cannot get {' or '.join(_GRAPHS)} and tokenizer.json of the model {self._name}.")
            if pooling := self._file(["1_Pooling/config.json"]):
                self.pools_first_token = bool(json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
            tokenizer = Tokenizer.from_file(vocabulary)
            tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # The other cores serve conversations.
            self._session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])

    def _file(self, names: Sequence[str]) -> Path | None:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        folder = Path(self._name).expanduser()
        if folder.is_dir():
            return next((folder / name for name in names if (folder / name).is_file()), None)
        for name in names:
            try:
                return Path(hf_hub_download(self._name, name))
            except EntryNotFoundError:
                continue
        return None
