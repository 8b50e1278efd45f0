//! Makes up the inputs that a caller does not give, in sizes that the model accepts.
//!
//! The open axes become `variables`, with a first guess from `conventions` and the model's `config`. If a `dry_run`
//! refuses that guess, the `search` looks for a better one. Each input then gets a `filling`.

mod config;
mod conventions;
mod demand;
mod dry_run;
mod filling;
mod formula;
mod options;
mod search;
mod spelling;
mod summary;
mod trials;
mod variables;

use kernscope_onnx::Port;
use kernscope_tensor::{Error, ErrorKind, HostTensor, Result};

use crate::model::Model;
use config::ModelConfig;
use conventions::TokenAxes;
use demand::Demand;
use filling::FillingContext;
pub use options::MakeUpOptions;
use summary::MadeUpInput;
use variables::SizeVariables;

/// What [`Model::make_up_inputs`] gives.
#[derive(Clone, Debug, Default)]
pub struct MadeUpInputs {
    /// A tensor for each input that was not given, in the model's order.
    pub tensors: Vec<(String, HostTensor)>,
    /// Lines for the user: what was made up, with the flags that would repeat it, and any config that was ignored.
    pub notices: Vec<String>,
    /// What the user can do if the model refuses the tensors.
    advice: Option<String>,
}

impl MadeUpInputs {
    /// Adds the flags that change these inputs to the error of a run on them, if they may be its cause.
    #[must_use]
    pub fn explain(&self, error: Error) -> Error {
        match &self.advice {
            Some(advice) if error.kind() == ErrorKind::Invalid => {
                Error::new(error.kind(), format_args!("{error}; {advice}"))
            }
            _ => error,
        }
    }
}

impl Model {
    /// Makes up each required input that `given` lacks, and any other that the options set. The same arguments
    /// always give the same tensors.
    ///
    /// Open sizes are tried against the model, without running a kernel. If none are found that it accepts, those
    /// that got furthest are returned, and [`MadeUpInputs::explain`] completes the error of the run.
    ///
    /// ```
    /// use kernscope::{Device, MakeUpOptions, Model, ModelOptions};
    ///
    /// # let file: &[u8] = b"\x08\x08\x3a\x2f\x0a\x0f\x0a\x01x\x12\x01y\x22\x07Softmax\x5a\x17\x0a\x01x\x12\x12\
    /// #     \x0a\x10\x08\x01\x12\x0c\x0a\x06\x12\x04rows\x0a\x02\x08\x03\x62\x03\x0a\x01y\x42\x02\x10\x11";
    /// let model = Model::from_bytes(&Device::cpu(), file, &ModelOptions::new())?;
    /// let made_up = model.make_up_inputs(&[], &MakeUpOptions::new().dim("rows", 8))?;
    /// assert_eq!(made_up.notices, ["made up 'x' f32[8, 3] (random in 0..1)"]);
    /// # Ok::<(), kernscope::Error>(())
    /// ```
    pub fn make_up_inputs(
        &self,
        given: &[(&str, &HostTensor)],
        options: &MakeUpOptions,
    ) -> Result<MadeUpInputs> {
        let demands = demand::list(&self.0.onnx, given, options)?;
        let mut made_up = MadeUpInputs::default();
        let config = ModelConfig::parse(
            options.config.as_deref(),
            options.preprocessor_config.as_deref(),
            &mut made_up.notices,
        );
        let (variables, sizes) = self.choose_sizes(&demands, options, &config)?;
        let shapes = variables.shapes(&sizes)?;
        let context = FillingContext {
            demands: &demands,
            shapes: &shapes,
            token_axes: variables.token_axes,
            config: &config,
        };

        let mut inputs = Vec::new();
        for (index, (demand, shape)) in demands.iter().zip(&shapes).enumerate() {
            if demand.given.is_some() {
                continue;
            }
            let name = &demand.port.name;
            let place = format_args!("cannot make up input '{}'", name.escape_debug());
            let filling = context.filling(index);
            let tensor = filling
                .fill(demand, shape)
                .map_err(|error| error.at(place))?;
            inputs.push(MadeUpInput {
                demand: index,
                ty: tensor.ty().clone(),
                filling,
            });
            made_up.tensors.push((name.clone(), tensor));
        }
        if inputs.is_empty() {
            return Ok(MadeUpInputs::default());
        }

        let summary = summary::summarise(&inputs, &variables, &sizes, options.spelling);
        made_up.notices.push(summary.notice);
        made_up.advice = Some(summary.advice);
        Ok(made_up)
    }

    /// A decoder's mask is first taken to cover its past and new tokens, and failing that, to be as it is named.
    fn choose_sizes<'a>(
        &self,
        demands: &'a [Demand<'a>],
        options: &'a MakeUpOptions,
        config: &ModelConfig,
    ) -> Result<(SizeVariables<'a>, Vec<usize>)> {
        let ports: Vec<&Port> = demands.iter().map(|demand| demand.port).collect();
        let token_axes = TokenAxes::find(&ports);
        let variables = SizeVariables::new(demands, options, config, token_axes)?;
        let is_settled = (0..demands.len()).all(|demand| variables.open_in(demand).is_empty());
        let has_mask_to_size =
            token_axes.is_some_and(|axes| demands[axes.mask.port].shape.is_none());
        if is_settled && !has_mask_to_size {
            let sizes = variables.first_guess.clone();
            return Ok((variables, sizes));
        }

        let custom_ops = self.0.device.custom_ops();
        let best = search::search(&self.0.onnx, &custom_ops, &variables, config);
        if !best.result.fit.runs()
            && token_axes.is_some()
            && let Ok(as_named) = SizeVariables::new(demands, options, config, None)
        {
            let other = search::search(&self.0.onnx, &custom_ops, &as_named, config);
            if other.result.fit.runs() {
                return Ok((as_named, other.sizes));
            }
        }
        Ok((variables, best.sizes))
    }
}
