"""Writes three tiny seeded language models as whole exports, with tokenizers, configs and their greedy texts.

`chat` is a decoder with two more variants: `rounded`, whose second layer has coarse weights, and `nan`,
whose second layer makes a NaN at the letter n. `translator` and `speech` are encoder-decoders.
ONNX Runtime gives the texts.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from oracle import Arrays, Oracle

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
LAYERS = 3
WIDTH = 16
CONTEXT = 64
# The table of positions repeats, so that another config can give a longer context.
REPEATS = 10
NEW_TOKENS = 12

# Tokens up to 255 are the bytes, and the special ones follow.
SPECIAL = [
    "<s>",
    "</s>",
    "<user>",
    "<bot>",
    "<|en|>",
    "<|fr|>",
    "<|transcribe|>",
    "<|translate|>",
    "<|plain|>",
]
START, END, USER, BOT, ENGLISH, FRENCH, TRANSCRIBE, TRANSLATE, NO_TIMESTAMPS = range(256, 256 + len(SPECIAL))
VOCABULARY = 256 + len(SPECIAL)
TEMPLATE = "{{ bos_token }}{% for message in messages %}{{ message.content }}<user>{% endfor %}<bot>"

# A tensor's name starts with that of its layer, as in `layers_0__scores`.
EMBEDDING = """
    embed__word = Gather(words, input_ids)
    embed__place = Gather(places, position_ids)
    embed__out = Add(embed__word, embed__place)
    mask__length = Shape<start = 1>(attention_mask)
    mask__end = Squeeze(mask__length)
    mask__new = Shape<start = 1>(input_ids)
    mask__count = Squeeze(mask__new)
    mask__first = Sub(mask__end, mask__count)
    mask__keys = Range(zero, mask__end, one)
    mask__queries = Range(mask__first, mask__end, one)
    mask__column = Unsqueeze(mask__queries, second)
    mask__causal = LessOrEqual(mask__keys, mask__column)
    mask__real = Cast<to = 9>(attention_mask)
    mask__rows = Unsqueeze(mask__real, middle)
    mask__seen = And(mask__causal, mask__rows)
"""
LAYER = """
    @heads = Unsqueeze(INPUT, second)
    @mixed = MatMul(@heads, mix_#)
    @q, @k, @v = Split<axis = 3, num_outputs = 3>(@mixed)
    "present.#.key" = Concat<axis = 2>("past_key_values.#.key", @k)
    "present.#.value" = Concat<axis = 2>("past_key_values.#.value", @v)
    @turned = Transpose<perm = [0, 1, 3, 2]>("present.#.key")
    @scores = MatMul(@q, @turned)
    @masked = Where(mask__seen, @scores, lowest)
    @weights = Softmax(@masked)
    @found = MatMul(@weights, "present.#.value")
    @merged = Squeeze(@found, second)
    @change = Tanh(@merged)
    @out = Add(INPUT, @change)
"""
# The root is not finite for the letter n, which is the fifth token of the answer, and otherwise adds nothing.
NAN = f"""
    @letter = Constant<value = int64 {{{ord("n")}}}>()
    @offset = Sub(input_ids, @letter)
    @distance = Abs(@offset)
    @left = Sub(@distance, one)
    @column = Unsqueeze(@left, third)
    @real = Cast<to = 1>(@column)
    @root = Sqrt(@real)
    @nothing = Sub(@root, @root)
    @sum = Add(@change, @nothing)
    @out = Add(INPUT, @sum)
"""
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64[1] second = {1}, int64[1] third = {2},
    int64[2] middle = {1, 2}, float lowest = {-1e30}>"""

TEXT_ENCODER = f"""
encoder (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (float[batch, length, {WIDTH}] last_hidden_state) {CONSTANTS}
{{
    words__all = Gather(words, input_ids)
    words__real = Cast<to = 1>(attention_mask)
    words__column = Unsqueeze(words__real, third)
    last_hidden_state = Mul(words__all, words__column)
}}"""
SPEECH_ENCODER = f"""
encoder (float[batch, {WIDTH}, 4] input_features) => (float[batch, 4, {WIDTH}] last_hidden_state)
{{
    last_hidden_state = Transpose<perm = [0, 2, 1]>(input_features)
}}"""
# Each token's logits depend on all the tokens so far, and on the encoder.
SUMMING_DECODER = f"""
decoder (int64[batch, new] input_ids, MASK float[batch, length, {WIDTH}] encoder_hidden_states)
    => (float[batch, new, {VOCABULARY}] logits) {CONSTANTS}
{{
    block__word = Gather(words, input_ids)
    block__so_far = CumSum(block__word, one)
    block__source = ReduceSum(encoder_hidden_states, second)
    block__both = Add(block__so_far, block__source)
    block__out = Sin(block__both)
    logits = MatMul(block__out, head)
}}"""


def decoder_text(makes_nan: bool = False) -> str:
    body = EMBEDDING
    hidden = "embed__out"
    past = present = ""
    for index in range(LAYERS):
        layer = LAYER
        if makes_nan and index == 1:
            layer = LAYER.replace("@out = Add(INPUT, @change)", NAN)
        body += layer.replace("INPUT", hidden).replace("@", "layers_#__").replace("#", str(index))
        hidden = f"layers_{index}__out"
        for part in "key", "value":
            past += f', float[batch, 1, past, {WIDTH}] "past_key_values.{index}.{part}"'
            present += f', float[batch, 1, ?, {WIDTH}] "present.{index}.{part}"'
    return f"""
    decoder (int64[batch, new] input_ids, int64[batch, total] attention_mask,
             int64[batch, new] position_ids {past})
        => (float[batch, new, {VOCABULARY}] logits {present}) {CONSTANTS}
    {{ {body} logits = MatMul({hidden}, head) }}"""


def seeded_weights() -> Arrays:
    random = np.random.default_rng(0)
    shapes = {"words": (VOCABULARY, WIDTH), "places": (CONTEXT, WIDTH), "head": (WIDTH, VOCABULARY)}
    shapes |= {f"mix_{index}": (WIDTH, 3 * WIDTH) for index in range(LAYERS)}
    weights = {name: random.normal(0, 0.4, shape).astype(np.float32) for name, shape in shapes.items()}
    return weights | {"places": np.tile(weights["places"], (REPEATS, 1))}


def write_network(file: Path, text: str, weights: Arrays) -> Oracle:
    model = onnx.parser.parse_model(HEADER + text)
    layer = ""
    for node in model.graph.node:
        prefix, _, name = node.output[0].rpartition("__")
        layer = "head" if name == "logits" else prefix.replace("_", ".") or layer
        node.name = f"/{layer}/{name}"
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & weights.keys()):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights[name], name))
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, file)
    return Oracle(file)


def tokenizer() -> dict[str, Any]:
    """GPT-2's kind with no merges, which starts a text with `<s>`."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    entries = {chr(byte): byte for byte in printable} | {chr(256 + n): byte for n, byte in enumerate(others)}
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    text = {"Sequence": {"id": "A", "type_id": 0}}
    return {
        "version": "1.0",
        "added_tokens": [{"id": START + n, "content": token, **flags} for n, token in enumerate(SPECIAL)],
        "pre_tokenizer": byte_level,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, text],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}],
            "special_tokens": {"<s>": {"id": "<s>", "ids": [START], "tokens": ["<s>"]}},
        },
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": entries, "merges": []},
    }


def write_json(folder: Path, **files: object) -> None:
    for name, contents in {"tokenizer": tokenizer(), **files}.items():
        (folder / f"{name}.json").write_text(json.dumps(contents), encoding="utf-8")


def greedy(logits_after: Callable[[list[int]], np.ndarray], prompt: list[int]) -> dict[str, Any]:
    tokens: list[int] = []
    for _ in range(NEW_TOKENS):
        tokens.append(int(logits_after(prompt + tokens).argmax()))
    text = bytes(token for token in tokens if token < START).decode(errors="replace")
    return {"tokens": tokens, "text": text}


def write_chat(folder: Path) -> None:
    weights = seeded_weights()
    exact = write_network(folder / "onnx/model.onnx", decoder_text(), weights)
    coarse = weights | {"mix_1": np.round(weights["mix_1"] * 6) / 6}
    rounded = write_network(folder / "onnx/model_rounded.onnx", decoder_text(), coarse)
    write_network(folder / "onnx/model_nan.onnx", decoder_text(makes_nan=True), weights)

    def answer(network: Oracle, prompt: list[int]) -> dict[str, Any]:
        def logits_after(tokens: list[int]) -> np.ndarray:
            ids = np.array([tokens])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
            inputs["position_ids"] = np.arange(len(tokens))[None]
            for index in range(LAYERS):
                for part in "key", "value":
                    inputs[f"past_key_values.{index}.{part}"] = np.zeros((1, 1, 0, WIDTH), np.float32)
            return np.asarray(network.run(inputs)["logits"][0, -1])

        return greedy(logits_after, prompt)

    chat = [START, *b"Hi", USER, BOT]
    write_json(
        folder,
        config={"max_position_embeddings": CONTEXT},
        generation_config={"max_new_tokens": NEW_TOKENS},
        tokenizer_config={"bos_token": "<s>", "chat_template": TEMPLATE},
        answers={
            "chat": answer(exact, chat),
            "system": answer(exact, [START, *b"Brief", USER, *b"Hi", USER, BOT]),
            "raw": answer(exact, [START, *b"Hi"]),
            "rounded": answer(rounded, chat),
        },
    )


def summing_decoder(folder: Path, inputs: Arrays) -> Callable[[list[int]], np.ndarray]:
    """Writes the decoder, and returns its next logits for these inputs from an encoder."""
    mask = "int64[batch, length] encoder_attention_mask," if "encoder_attention_mask" in inputs else ""
    text = SUMMING_DECODER.replace("MASK", mask)
    decoder = write_network(folder / "decoder_model.onnx", text, seeded_weights())
    return lambda tokens: decoder.run({"input_ids": np.array([tokens]), **inputs})["logits"][0, -1]


def write_translator(folder: Path) -> None:
    encoder = write_network(folder / "encoder_model.onnx", TEXT_ENCODER, seeded_weights())
    ids = np.array([[START, *b"Hi"]])
    states = encoder.run({"input_ids": ids, "attention_mask": np.ones_like(ids)})["last_hidden_state"]
    inputs = {"encoder_hidden_states": states, "encoder_attention_mask": np.ones_like(ids)}
    # As BART's, it has its defaults in the model's own config.
    config = {"decoder_start_token_id": BOT, "forced_bos_token_id": START, "forced_eos_token_id": END}
    write_json(folder, config=config, answers={"text": greedy(summing_decoder(folder, inputs), [BOT, START])})


def write_speech(folder: Path) -> None:
    write_network(folder / "encoder_model.onnx", SPEECH_ENCODER, {})
    features = np.random.default_rng(1).normal(size=(1, WIDTH, 4)).astype(np.float32)
    np.save(folder / "features.npy", features)
    logits_after = summing_decoder(folder, {"encoder_hidden_states": features.transpose(0, 2, 1).copy()})
    detected, other = sorted([ENGLISH, FRENCH], key=lambda token: -logits_after([START])[token])
    suppressed = list(range(128, VOCABULARY))

    def allowed_logits(tokens: list[int]) -> np.ndarray:
        logits = logits_after(tokens)
        logits[suppressed] = -np.inf
        return logits

    write_json(
        folder,
        generation_config={
            "decoder_start_token_id": START,
            "forced_decoder_ids": [[1, None], [2, TRANSCRIBE]],
            "lang_to_id": {"<|en|>": detected, "<|fr|>": other},
            "task_to_id": {"transcribe": TRANSCRIBE, "translate": TRANSLATE},
            "no_timestamps_token_id": NO_TIMESTAMPS,
            "suppress_tokens": suppressed,
            "max_length": 4 + NEW_TOKENS,
        },
        answers={
            "detected": greedy(allowed_logits, [START, detected, TRANSCRIBE, NO_TIMESTAMPS]),
            "translated": greedy(allowed_logits, [START, other, TRANSLATE, NO_TIMESTAMPS]),
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_chat(folder / "chat")
    write_translator(folder / "translator")
    write_speech(folder / "speech")


if __name__ == "__main__":
    main()
