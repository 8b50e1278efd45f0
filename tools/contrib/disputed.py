"""The settings of the disputed cases of ONNX's suite, with the values that ONNX Runtime gives them."""

import numpy as np

from contrib.case import Case, Cases, floats


def cases() -> Cases:
    for mode, scale in (("linear", 0.6), ("cubic", 0.8)):
        inputs = [floats(1, 1, 4, 4), None, np.array([1, 1, scale, scale], np.float32)]
        attributes = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        yield Case("Resize", f"align_corners_{mode}", inputs, attributes, domain="", opset=19)

    indices = np.array([[[[5, 7], [13, 15]]]], np.int64)
    output_shape = np.array([1, 1, 5, 5], np.int64)
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield Case("MaxUnpool", "output_shape", [floats(1, 1, 2, 2), indices, output_shape], window, domain="")
