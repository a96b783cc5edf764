"""The fastest other programs for our jobs, as functions, and as a command that starts afresh.

python benchmarks/peers.py PEER MODEL_FOLDER TEXT_FILE...

Each imports only what it needs, so that its start-up is its own.
"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

Peer = Callable[[list[str]], object]
Encode = Callable[[list[str]], np.ndarray]
Sequences = list[list[int]]
_MAX_TOKENS = 256
_EXPORTED_BATCH_SIZE = 16
# ONNX Runtime and OpenVINO would otherwise send usage reports to their makers.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")


def convert_for_ctranslate2(folder: str, converted: str, dtype: str = "float32") -> str:
    """Writes a BERT model with its tokenizer in CTranslate2's format, and returns that folder."""
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(folder).convert(converted, quantization=dtype)
    shutil.copy(f"{folder}/tokenizer.json", converted)
    return converted


def ctranslate2_encoder(
    converted: str, dtype: str = "int8", device: str = "cpu", batch_size: int = 32
) -> Encode:
    """Loads a converted LaBSE, which then encodes texts in order of length."""
    # CTranslate2 would import these, if they are installed, for its converters alone.
    absent = [name for name in ("torch", "transformers") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))
    import ctranslate2

    for name in absent:
        del sys.modules[name]
    encoder = ctranslate2.Encoder(
        converted, device, compute_type=dtype, intra_threads=os.cpu_count()
    )

    def encode_batch(sequences: Sequences) -> np.ndarray:
        # BERT's pooler is LaBSE's dense layer.
        pooled = encoder.forward_batch(sequences).pooler_output
        return np.array(pooled.to_device(ctranslate2.Device.cpu))

    return _in_order_of_length(converted, encode_batch, batch_size)


def _in_order_of_length(
    folder: str, encode_batch: Callable[[Sequences], np.ndarray], batch_size: int
) -> Encode:
    """Builds a function that tokenises texts, and encodes them in batches of like length."""
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    tokenizer.enable_truncation(_MAX_TOKENS)

    def encode(texts: list[str]) -> np.ndarray:
        sequences = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        order, batches = np.argsort([len(sequence) for sequence in sequences]), []
        for start in range(0, len(order), batch_size):
            batches.append(encode_batch([sequences[at] for at in order[start:][:batch_size]]))
        return np.concatenate(batches)[np.argsort(order)]

    return encode


def convert_to_onnx(folder: str, converted: str) -> str:
    """Exports a BERT model to ONNX, with its tokenizer, and returns that folder.

    The graph takes token embeddings, so that the large matrix stays on disk, as ours does.
    """
    import torch
    from transformers import BertModel

    class Pooled(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = BertModel.from_pretrained(folder, attn_implementation="eager")

        def forward(self, embeddings: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            x = self.bert.embeddings(inputs_embeds=embeddings)
            bias = (1.0 - mask[:, None, None, :].float()) * -10000.0
            for layer in self.bert.encoder.layer:
                x = layer(x, bias)
            return self.bert.pooler(x)

    model = Pooled().eval()
    matrix = model.bert.embeddings.word_embeddings.weight.detach().numpy()
    Path(converted).mkdir(parents=True)
    np.save(f"{converted}/embeddings.npy", matrix)
    shutil.copy(f"{folder}/tokenizer.json", converted)
    example = _padded(matrix, [[1, 2, 3], [1, 2]])
    torch.onnx.export(
        model,
        tuple(map(torch.from_numpy, example.values())),
        f"{converted}/float32.onnx",
        input_names=list(example),
        dynamic_axes={name: {0: "batch", 1: "length"} for name in example},
        dynamo=False,
    )
    return converted


def _padded(matrix: np.ndarray, sequences: Sequences) -> dict[str, np.ndarray]:
    """Builds the inputs of `convert_to_onnx`'s graph."""
    lengths = np.array([len(sequence) for sequence in sequences])
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, int)
    ids[mask] = np.concatenate(sequences)
    return {"embeddings": matrix[ids], "mask": mask.astype(np.int64)}


def onnx_runtime_encoder(converted: str) -> Encode:
    """Fuses an exported model's operations, quantises it to int8 dynamically, and loads it."""
    import onnx
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    fused = optimize_model(f"{converted}/float32.onnx", "bert")
    untyped = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(fused.model, f"{converted}/int8.onnx", per_channel=True, extra_options=untyped)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(f"{converted}/int8.onnx", options)
    matrix = np.load(f"{converted}/embeddings.npy", mmap_mode="r")
    return _in_order_of_length(
        converted, lambda batch: session.run(None, _padded(matrix, batch))[0], _EXPORTED_BATCH_SIZE
    )


def quantize_for_openvino(converted: str, calibration: list[str]) -> str:
    """Adds a static int8 model, calibrated on these texts, to an export. Returns that folder."""
    import nncf
    import openvino
    import tokenizers

    matrix = np.load(f"{converted}/embeddings.npy", mmap_mode="r")
    tokenizer = tokenizers.Tokenizer.from_file(f"{converted}/tokenizer.json")
    encodings = tokenizer.encode_batch(calibration)
    examples = nncf.Dataset([_padded(matrix, [x.ids[:_MAX_TOKENS]]) for x in encodings])
    model = nncf.quantize(
        openvino.Core().read_model(f"{converted}/float32.onnx"),
        examples,
        model_type=nncf.ModelType.TRANSFORMER,
    )
    openvino.save_model(model, f"{converted}/int8.xml", compress_to_fp16=False)
    return converted


def openvino_encoder(converted: str) -> Encode:
    """Loads the model of `quantize_for_openvino`. It is compiled once, as ours is."""
    import openvino

    settings = {"INFERENCE_NUM_THREADS": os.cpu_count(), "CACHE_DIR": f"{converted}/compiled"}
    compiled = openvino.Core().compile_model(f"{converted}/int8.xml", "CPU", settings)
    matrix = np.load(f"{converted}/embeddings.npy", mmap_mode="r")
    return _in_order_of_length(
        converted, lambda batch: compiled(_padded(matrix, batch))[0], _EXPORTED_BATCH_SIZE
    )


def model2vec_encoder(folder: str) -> Peer:
    """Loads a static model in model2vec."""
    from model2vec import StaticModel
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    (embedding_matrix,) = load_file(f"{folder}/model.safetensors").values()
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    return StaticModel(embedding_matrix, tokenizer, normalize=True).encode


def opusfilter_rules(_: str) -> Peer:
    """Builds OpusFilter's usual rules for English and French, which need no encoder.

    They take the English sides and then the French ones, as one list.
    """
    from opusfilter import filters, lid
    from opusfilter.pipeline import FilterPipeline

    pipeline = FilterPipeline(
        [
            filters.LengthFilter(),
            filters.LengthRatioFilter(),
            filters.LongWordFilter(),
            filters.HtmlTagFilter(),
            filters.CharacterScoreFilter(scripts=["Latin", "Latin"]),
            filters.TerminalPunctuationFilter(),
            filters.NonZeroNumeralsFilter(),
            lid.Cld2Filter(languages=["en", "fr"]),
        ]
    )

    def run(texts: list[str]) -> object:
        half = len(texts) // 2
        return list(pipeline.filter(zip(texts[:half], texts[half:], strict=True)))

    return run


PEERS: dict[str, Callable[[str], Peer]] = {
    "CTranslate2": ctranslate2_encoder,
    "OpenVINO": openvino_encoder,
    "model2vec": model2vec_encoder,
    "OpusFilter": opusfilter_rules,
}

if __name__ == "__main__":
    peer, folder, *paths = sys.argv[1:]
    PEERS[peer](folder)([x for path in paths for x in Path(path).read_text("utf-8").split("\n")])
