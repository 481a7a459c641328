"""The MS MARCO cross-encoder as ONNX, from its published weights and the graph of the same architecture."""

import shutil

import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "cross-encoder/ms-marco-MiniLM-L6-v2"
GRAPH = "Xenova/all-MiniLM-L6-v2"


def export(folder):
    weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
    model = onnx.load(hf_hub_download(GRAPH, "onnx/model.onnx"))
    graph = model.graph
    # The exporter names a matrix after nothing, and transposes it; its node has the layer's path.
    layers = {node.input[1]: node.name.split("/")[1:-1] for node in graph.node if node.op_type == "MatMul"}
    for tensor in graph.initializer:
        if tensor.name in layers:
            value = weights[f"bert.{'.'.join(layers[tensor.name])}.weight"].T
        else:
            value = weights.get(f"bert.{tensor.name}")
        if value is not None:
            tensor.CopyFrom(numpy_helper.from_array(value, tensor.name))

    pooler, classifier = ([f"{layer}.weight", f"{layer}.bias"] for layer in ("bert.pooler.dense", "classifier"))
    graph.initializer.extend(numpy_helper.from_array(weights[name], name) for name in pooler + classifier)
    graph.initializer.append(helper.make_tensor("zero", TensorProto.INT64, [], [0]))
    graph.node.extend(
        [
            helper.make_node("Gather", [graph.output.pop().name, "zero"], ["first"], axis=1),
            helper.make_node("Gemm", ["first", *pooler], ["dense"], transB=1),
            helper.make_node("Tanh", ["dense"], ["pooled"]),
            helper.make_node("Gemm", ["pooled", *classifier], ["logits"], transB=1),
        ]
    )
    graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch_size", 1]))
    onnx.save(model, folder / "model.onnx")
    shutil.copy(hf_hub_download(WEIGHTS, "tokenizer.json"), folder)
    return folder
