//! The calls of the tensor API that the package's ops are made of. `web/src/eager/primitive.ts` writes their JSON.

use std::collections::BTreeMap;

use anyhow::Context;
use kernscope::{
    CustomOp, DType, Error, ErrorKind, Operand, Pooling, Reduction, Result, Tensor, Window,
};
use serde::Deserialize;

use super::kernels::{JsAttribute, library_attributes};
use crate::{handles, values};

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Primitive {
    Unary {
        name: String,
    },
    /// With a `number`, that is the right operand.
    Binary {
        name: String,
        number: Option<f64>,
    },
    Select,
    MatMul,
    Cast {
        dtype: String,
    },
    Softmax {
        axis: isize,
    },
    ArgMax {
        axis: isize,
    },
    ArgMin {
        axis: isize,
    },
    Cumsum {
        axis: isize,
    },
    Concat {
        axis: isize,
    },
    Gather {
        axis: isize,
    },
    Reduce {
        reduction: String,
        axes: Vec<isize>,
        keep_dims: bool,
    },
    TopK {
        k: usize,
    },
    Reshape {
        shape: Vec<usize>,
    },
    Broadcast {
        shape: Vec<usize>,
    },
    Permute {
        order: Vec<usize>,
    },
    Slice {
        axis: isize,
        start: usize,
        end: usize,
        step: isize,
    },
    Conv {
        window: WindowSettings,
    },
    ConvTranspose {
        window: WindowSettings,
    },
    MaxPool {
        size: Vec<usize>,
        window: WindowSettings,
    },
    AvgPool {
        size: Vec<usize>,
        window: WindowSettings,
    },
    /// `definition` is the handle of a user's op.
    Custom {
        definition: u32,
        attributes: BTreeMap<String, JsAttribute>,
    },
}

#[derive(Deserialize)]
pub(super) struct WindowSettings {
    stride: Vec<usize>,
    dilation: Vec<usize>,
    before: Vec<usize>,
    after: Vec<usize>,
    #[serde(default)]
    extra: Vec<usize>,
}

impl WindowSettings {
    fn window(&self) -> Window {
        Window::new()
            .stride(&self.stride[..])
            .dilation(&self.dilation[..])
            .uneven_padding(&self.before[..], &self.after[..])
            .output_padding(&self.extra[..])
    }
}

impl Primitive {
    pub(super) fn parse(json: &str) -> anyhow::Result<Self> {
        serde_json::from_str(json).context("an argument is not of the kind that it takes")
    }

    /// Runs the primitive, or only works out its types if the inputs are placeholders.
    pub(super) fn apply(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let all_inputs: Vec<_> = inputs.iter().collect();
        let output = match (self, inputs) {
            (Self::Unary { name }, [x]) => unary(name, x),
            (Self::Binary { name, number: None }, [a, b]) => binary(name, a, b.into()),
            (
                Self::Binary {
                    name,
                    number: Some(number),
                },
                [a],
            ) => binary(name, a, (*number).into()),
            (Self::Select, [condition, a, b]) => condition.select(a, b),
            (Self::MatMul, [a, b]) => a.matmul(b),
            (Self::Cast { dtype }, [x]) => x.cast(values::dtype(dtype).map_err(invalid)?),
            (Self::Softmax { axis }, [x]) => x.softmax(*axis),
            (Self::ArgMax { axis }, [x]) => x.argmax(*axis)?.cast(DType::I32),
            (Self::ArgMin { axis }, [x]) => x.argmin(*axis)?.cast(DType::I32),
            (Self::Cumsum { axis }, [x]) => x.scan(Reduction::Sum, *axis),
            (Self::Concat { axis }, _) => Tensor::concat(&all_inputs, *axis),
            (Self::Gather { axis }, [x, indices]) => x.gather(indices, *axis),
            (
                Self::Reduce {
                    reduction,
                    axes,
                    keep_dims,
                },
                [x],
            ) => x.reduce(reduction_named(reduction)?, &axes[..], *keep_dims),
            (Self::TopK { k }, [x]) => x.top_k(-1, *k, true)?.cast(DType::I32),
            (Self::Reshape { shape }, [x]) => x.reshape(&shape[..]),
            (Self::Broadcast { shape }, [x]) => x.broadcast_to(&shape[..]),
            (Self::Permute { order }, [x]) => x.permute(&order[..]),
            (
                Self::Slice {
                    axis,
                    start,
                    end,
                    step,
                },
                [x],
            ) => x.slice_by(*axis, *start..*end, *step),
            (Self::Conv { window }, [x, filter]) => x.conv(filter, None, &window.window()),
            (Self::ConvTranspose { window }, [x, filter]) => {
                x.conv_transpose(filter, None, 1, &window.window())
            }
            (Self::MaxPool { size, window }, [x]) => x.pool(Pooling::Max, size, &window.window()),
            (Self::AvgPool { size, window }, [x]) => {
                x.pool(Pooling::Average, size, &window.window())
            }
            (
                Self::Custom {
                    definition,
                    attributes,
                },
                _,
            ) => {
                let op = handles::get::<CustomOp>(*definition).map_err(invalid)?;
                return Tensor::custom(&op, &all_inputs, library_attributes(attributes));
            }
            _ => Err(invalid(format_args!(
                "it cannot take {} tensors",
                inputs.len()
            ))),
        };
        Ok(vec![output?])
    }
}

fn unary(name: &str, x: &Tensor) -> Result<Tensor> {
    match name {
        "abs" => x.abs(),
        "acos" => x.acos(),
        "asin" => x.asin(),
        "atan" => x.atan(),
        "ceil" => x.ceil(),
        "cos" => x.cos(),
        "cosh" => x.cosh(),
        "erf" => x.erf(),
        "exp" => x.exp(),
        "expm1" => x.expm1(),
        "floor" => x.floor(),
        "gelu" => x.gelu(),
        "isInf" => x.is_inf(),
        "isNaN" => x.is_nan(),
        "log" => x.log(),
        "log1p" => x.log1p(),
        "logicalNot" => x.not(),
        "neg" => x.neg(),
        "relu" => x.relu(),
        "round" => x.round(),
        "sigmoid" => x.sigmoid(),
        "sign" => x.sign(),
        "sin" => x.sin(),
        "sinh" => x.sinh(),
        "sqrt" => x.sqrt(),
        "tanh" => x.tanh(),
        _ => Err(no_such_function(name)),
    }
}

fn binary(name: &str, a: &Tensor, b: Operand) -> Result<Tensor> {
    match name {
        "add" => a.add(b),
        "div" => a.div(b),
        "equal" => a.eq(b),
        "greater" => a.gt(b),
        "greaterEqual" => a.ge(b),
        "less" => a.lt(b),
        "lessEqual" => a.le(b),
        "logicalAnd" => a.and(b),
        "logicalOr" => a.or(b),
        "logicalXor" => a.xor(b),
        "maximum" => a.maximum(b),
        "minimum" => a.minimum(b),
        "mul" => a.mul(b),
        "notEqual" => a.ne(b),
        "pow" => a.pow(b),
        "remainder" => a.rem(b),
        "sub" => a.sub(b),
        _ => Err(no_such_function(name)),
    }
}

fn reduction_named(name: &str) -> Result<Reduction> {
    match name {
        "max" => Ok(Reduction::Max),
        "mean" => Ok(Reduction::Mean),
        "min" => Ok(Reduction::Min),
        "prod" => Ok(Reduction::Prod),
        "sum" => Ok(Reduction::Sum),
        _ => Err(no_such_function(name)),
    }
}

fn no_such_function(name: &str) -> Error {
    invalid(format_args!("there is no function '{name}'"))
}

pub(super) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
