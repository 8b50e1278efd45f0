"""Uses a package that was written for ONNX Runtime as its own guide does, and prints what it gives as JSON.

The arguments are one of these functions' names, and Kernscope's device or `real`, for ONNX Runtime itself.
"""

import json
import sys

import numpy as np
from huggingface_hub import hf_hub_download

PIPER = {"repo_id": "rhasspy/piper-voices", "revision": "787e2bde51f316fdd6727dbe37b765f37c766413"}
MINILM = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def voice_files():
    return [hf_hub_download(filename=name, **PIPER) for name in (VOICE, f"{VOICE}.json")]


def piper():
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*voice_files())
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    [sentence] = voice.synthesize("Hi.", without_noise)
    return {"session": voice.session, "numbers": sentence.audio_float_array}


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    image = Image.new("RGB", (192, 64), "white")
    ImageDraw.Draw(image).text((12, 12), "Kernel 42", "black", font_size=32)
    reader = RapidOCR(params={"Det.limit_side_len": 64})
    result = reader(image)
    return {"session": reader.text_rec.session.session, "text": list(result.txts), "numbers": result.scores}


def optimum_generation():
    """It exports a small seeded model, and generates with and without IO binding."""
    import tempfile

    import torch
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=99, n_embd=32, n_layer=2, n_head=2, initializer_range=0.5)
    with tempfile.TemporaryDirectory() as folder:
        GPT2LMHeadModel(config).save_pretrained(folder)
        model = ORTModelForCausalLM.from_pretrained(folder, export=True)
    prompt = {"input_ids": torch.tensor([[5, 6, 7]]), "attention_mask": torch.ones(1, 3, dtype=torch.long)}
    texts = []
    for model.use_io_binding in False, True:
        texts.append(model.generate(**prompt, max_new_tokens=5, do_sample=False, pad_token_id=0).tolist())
    return {"session": model.session, "text": texts, "numbers": model(**prompt).logits}


def optimum_embedding():
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM[0], revision=MINILM[1])
    model = ORTModelForFeatureExtraction.from_pretrained(
        MINILM[0], revision=MINILM[1], subfolder="onnx", file_name="model.onnx"
    )
    tokens = tokenizer(["A kernel.", "It runs on any GPU."], padding=True, return_tensors="pt")
    return {"session": model.session, "numbers": model(**tokens).last_hidden_state}


if __name__ == "__main__":
    client, device = sys.argv[1:]
    if device != "real":
        import kernscope.onnxruntime

        kernscope.onnxruntime.install(device)
    result = globals()[client]()
    runtime = type(result["session"]).__module__.partition(".")[0]
    print(
        json.dumps(
            {
                "runtime": runtime,
                "text": result.get("text"),
                "numbers": np.asarray(result["numbers"]).tolist(),
            }
        )
    )
