"""Exports a published model as `NAME.pt2` and `NAME.onnx`, for `benchmarks/pack.py`.

    python benchmarks/pack_models.py FOLDER NAME

The interpreter needs torch, transformers and onnxscript.
"""

import sys

import torch
import transformers


def tokens():
    return torch.randint(1000, 2000, (2, 128)), torch.ones(2, 128, dtype=torch.int64)


MODELS = {
    "resnet50": (
        lambda: transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"),
        lambda: {"pixel_values": torch.randn(2, 3, 224, 224)},
    ),
    "minilm": (
        lambda: transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2"),
        lambda: dict(zip(("input_ids", "attention_mask"), tokens(), strict=True)),
    ),
    "whisper": (
        lambda: transformers.AutoModel.from_pretrained("openai/whisper-tiny").encoder,
        lambda: {"input_features": torch.randn(2, 80, 3000)},
    ),
    "distilgpt2": (
        lambda: transformers.AutoModelForCausalLM.from_pretrained(
            "distilbert/distilgpt2", use_cache=False
        ),
        lambda: dict(zip(("input_ids", "attention_mask"), tokens(), strict=True)),
    ),
}


def export(folder, name):
    torch.manual_seed(0)
    model, inputs = MODELS[name][0]().eval(), MODELS[name][1]()
    batch, length = torch.export.Dim("batch", max=1024), torch.export.Dim("length", max=512)
    shapes = {
        key: {0: batch} if tensor.is_floating_point() else {0: batch, 1: length}
        for key, tensor in inputs.items()
    }
    with torch.no_grad():
        program = torch.export.export(model, (), inputs, dynamic_shapes=shapes)
    torch.export.save(program, f"{folder}/{name}.pt2")
    torch.onnx.export(program, f=f"{folder}/{name}.onnx", external_data=False)


if __name__ == "__main__":
    export(*sys.argv[1:])
