"""Each eager op beside TensorFlow.js's own, which computes the same expression on its CPU backend."""

import numpy as np
import pytest

TFJS_SCRIPTS = [
    "/repo/node_modules/@tensorflow/tfjs-core/dist/tf-core.min.js",
    "/repo/node_modules/@tensorflow/tfjs-backend-cpu/dist/tf-backend-cpu.min.js",
]

FUNCTIONS = """abs neg sign relu relu6 floor ceil round exp expm1 sin cos tan atan sinh cosh tanh sigmoid erf
    square reciprocal elu softplus leakyRelu"""
OPERATORS = """add sub mul div floorDiv mod minimum maximum squaredDifference equal notEqual less lessEqual
    greater greaterEqual"""


def for_each(names, arguments):
    return "; ".join(f"tf.{name}({arguments})" for name in names.split()) + ";"


# Each expression gives one tensor or several. `of(...shape)` has varied values between -2 and 2.
EXPRESSIONS = {
    "making": """
        tf.tensor([[1, 2.5], [3, 4]]); tf.tensor([1, 2, 3, 4, 5, 6], [3, 2], "int32"); tf.scalar(true);
        tf.tensor(new Int32Array([1, -2])); tf.tensor(new Uint8Array([7, 200])); tf.tensor([]);
        tf.tensor([2, 0, -1], [3], "bool"); tf.tensor1d([1.9, -1.9], "int32"); tf.tensor2d([1, 2], [2, 1]);
        tf.zeros([2, 0]); tf.ones([2], "int32"); tf.fill([3], -Infinity); tf.zerosLike([true]);
        tf.onesLike(of(2, 1)); tf.eye(2, 3); tf.eye(3, 2, [2, 1], "int32"); tf.linspace(0, 1, 5);
        tf.range(0, 7, 2); tf.range(5, 1, -1, "int32"); tf.range(3, 0); tf.range(1, 4, -1)""",
    "functions": for_each(FUNCTIONS, "[-2.5, -0.4, 0.5, 1.25, 7]")
    + for_each("sqrt rsqrt log log1p asin acos", "[0.1, 0.5, 0.9]"),
    "values_that_are_not_finite": for_each("isNaN isInf isFinite", "[1, NaN, -Infinity]")
    + "tf.add(of(2), Infinity); tf.maximum(of(2), -Infinity); tf.clipByValue(of(5), -Infinity, 0.5)",
    "arithmetic": for_each(OPERATORS, "of(2, 3), [0.7, -0.3, 1]")
    + "tf.sub(1, of(3)); tf.div(of(3), 4); tf.pow([1, 2, -3], 2); tf.add(2, 3); tf.greater(of(3), 0)",
    "integers": for_each("add div floorDiv mod", "ints(7, -7, 7, -7, 6), ints(2, 2, -2, -2, -3)")
    + "tf.abs(ints(-3)); tf.clipByValue(ints(-5, 1, 9), 0, 3)",
    "promotion": """
        tf.add(ints(1, 2), 0.5); tf.mul(ints(1, 2), of(2)); tf.div(ints(1, 2), 2);
        tf.mul([true, false], of(2)); tf.add([true, false], ints(1, 2));
        tf.cast([-1.7, 0, 2.9], "int32"); tf.cast([-1.7, 0], "bool")""",
    "logic": for_each("logicalAnd logicalOr logicalXor equal", "[[true], [false]], [true, false]")
    + "tf.logicalNot([true, false]); tf.where([true, false, true], of(3), tf.zeros([3]))",
    "reductions": for_each("sum prod mean max min", "of(2, 3, 4), [0, -1], true")
    + for_each("any all", "[[true, false], [false, false], [true, true]], 1")
    + "tf.sum(of(2, 3)); tf.sum([true, true, false]); tf.mean(ints(1, 2)); tf.moments(of(3, 4), 1)",
    "norms": """
        tf.norm(of(2, 3)); tf.norm(of(2, 3), 1); tf.norm(of(2, 3), 2, 1, true); tf.norm(-2);
        tf.norm(of(4), -Infinity); tf.norm(of(2, 3, 4), "fro", [1, 2]); tf.norm(of(2, 3), 1, [0, 1], true);
        tf.norm(of(2, 3), Infinity, [0, 1])""",
    "positions": """
        tf.argMax(of(3, 4)); tf.argMin(of(3, 4), -1); tf.topk(of(2, 5), 2); tf.topk(of(2, 5), 0);
        tf.oneHot(ints(2, 0, -1), 3); tf.oneHot([1], 2, 5, -1, "float32")""",
    "along_an_axis": """
        tf.softmax(of(2, 5)); tf.logSoftmax(tf.mul(of(2, 5), 100));
        tf.cumsum(of(2, 3)); tf.cumsum(of(2, 3), 1, true); tf.cumsum(of(2, 3), 1, true, true)""",
    "views": """
        tf.reshape(of(2, 6), [3, -1, 2]); tf.transpose(of(2, 3, 4)); tf.transpose(of(2, 3, 4), [1, 2, 0]);
        tf.reshape(tf.transpose(of(2, 3)), [6]); tf.expandDims(of(2), -1); tf.clone(ints(4));
        tf.squeeze(of(1, 2, 1)); tf.squeeze(of(1, 2, 1), [2]); tf.broadcastTo(of(3), [2, 3]);
        tf.slice(of(3, 4), 1); tf.slice(of(3, 4), [0, 1], [2, -1]); tf.reverse(of(2, 3));
        tf.reverse(of(2, 3), 1); tf.split(of(2, 4), 2, 1); tf.split(of(5), [1, -1, 2]);
        tf.unstack(of(2, 3), 1)""",
    "movement": """
        tf.concat([of(2, 1), of(2, 3)], 1); tf.stack([of(3), tf.ones([3])], 1);
        tf.gather(of(3, 2), [2, 0]); tf.gather(of(2, 3), ints(1, 1, 2), 1);
        tf.tile(of(2, 2), [2, 3]); tf.pad(of(2, 2), [[1, 0], [1, 2]], 9)""",
    "products": """
        tf.matMul(of(2, 3), of(3, 4)); tf.matMul(of(2, 3, 2), of(4, 3), true, true);
        tf.dot(of(3), of(3)); tf.dot(of(2, 3), of(3));
        tf.batchNorm(of(2, 3), of(3), [1, 2, 3], [4, 5, 6], of(3))""",
    "convolutions": """
        tf.conv2d(of(2, 6, 5, 3), of(3, 2, 3, 4), 2, "same");
        tf.conv2d(of(6, 5, 3), of(3, 2, 3, 4), [1, 2], "valid");
        tf.conv2d(of(1, 3, 6, 6), of(2, 2, 3, 2), 1, "same", "NCHW", 2);
        tf.conv2d(of(1, 6, 6, 2), of(3, 3, 2, 2), 2, 1, "NHWC", 1, "ceil");
        tf.conv2d(of(1, 4, 4, 1), of(3, 3, 1, 1), 1, [[0, 0], [2, 0], [0, 1], [0, 0]]);
        tf.depthwiseConv2d(of(1, 5, 4, 3), of(3, 3, 3, 2), 1, "same")""",
    "transposed_convolutions": """
        tf.conv2dTranspose(of(1, 3, 3, 2), of(3, 3, 4, 2), [1, 6, 5, 4], 2, "same");
        tf.conv2dTranspose(of(2, 2, 2), of(2, 2, 1, 2), [5, 4, 1], 2, "valid");
        tf.conv2dTranspose(of(1, 2, 2, 1), of(1, 1, 1, 1), [1, 4, 4, 1], 2, "same")""",
    "pooling": """
        tf.maxPool(of(2, 5, 6, 3), 2, 2, "same"); tf.maxPool(of(1, 6, 6, 1), 3, 2, 0, "ceil");
        tf.avgPool(of(5, 6, 3), [3, 2], 2, "same"); tf.avgPool(of(1, 4, 4, 2), 3, 1, 1)""",
}


@pytest.fixture(scope="module", autouse=True)
def tfjs(shared_tab):
    for script in TFJS_SCRIPTS:
        shared_tab.page.add_script_tag(url=script)


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_ops_give_what_tensorflow_js_does(tab, name):
    expressions = [expression.strip() for expression in EXPRESSIONS[name].split(";") if expression]
    ours, theirs, leaked = tab.run(
        """
        const evaluate = async (tf, expression) => {
            const of = (...shape) => {
                const length = shape.reduce((a, b) => a * b);
                return tf.tensor(Array.from({ length }, (_, index) => 2 * Math.sin(1 + 7 * index)), shape);
            };
            const ints = (...values) => tf.tensor(values, undefined, "int32");
            const result = tf.tidy(() => eval(expression));
            const tensors = result.shape ? [result] : Object.values(result);
            const read = async (tensor) => [tensor.dtype, tensor.shape, [...await tensor.data()]];
            const readings = await Promise.all(tensors.map(read));
            tf.dispose(result);
            return readings;
        };
        const evaluateAll = async (tf) => {
            await tf.ready();
            return Promise.all(expressions.map((expression) => evaluate(tf, expression)));
        };
        const before = ks.memory().numTensors;
        return [await evaluateAll(ks), await evaluateAll(globalThis.tf), ks.memory().numTensors - before];
        """,
        expressions=expressions,
    )
    assert leaked == 0
    # WGSL bounds the error of a sine only by 2^-11.
    tolerance = 1e-3 if name == "functions" else 1e-5
    for expression, our_tensors, their_tensors in zip(expressions, ours, theirs, strict=True):
        for actual, expected in zip(our_tensors, their_tensors, strict=True):
            assert actual[:2] == expected[:2], expression
            np.testing.assert_allclose(actual[2], expected[2], tolerance, tolerance, err_msg=expression)


def test_time_profile_and_memory_have_the_fields_of_tensorflow_js(tab):
    missing = tab.run(
        """
        const fieldsOf = async (tf) => {
            await tf.ready();
            const work = () => tf.tidy(() => void tf.exp([1, 2]));
            const profile = await tf.profile(work);
            return [await tf.time(work), profile, profile.kernels[0], tf.memory()].map(Object.keys);
        };
        const ours = await fieldsOf(ks);
        const theirs = await fieldsOf(globalThis.tf);
        return theirs.map((names, index) => names.filter((name) => !ours[index].includes(name)));
        """
    )
    assert missing == [[]] * 4
