"""Rewrites the advice in the library's errors and warnings, which names the command's flags, for Python."""

_IN_PYTHON = {
    "--against takes cpu, f32 or an archive": 'against takes "cpu", "f32", "onnxruntime" or an archive',
    "--follow-links or `follow_links`": "follow_links=True",
    "--input NAME=FILE or np.savez": "a dict or np.savez",
    "--portable, --disable and --tune": "portable, disable and tune",
    "--precision f16 or `Precision::F16`": 'precision="f16"',
    "a sequence, which only the library can give": "a sequence, which only Model.run takes",
}


def for_python(message: str) -> str:
    for phrase, replacement in _IN_PYTHON.items():
        message = message.replace(phrase, replacement)
    return message
