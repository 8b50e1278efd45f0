//! Picks the next token of each sequence on the device: the likeliest, or one from [`ops::Draw`].

use kernscope_graph::{Op, Tensor, Value, ops};
use kernscope_tensor::{DType, Result, ensure};

use super::forbidden::ForbiddenTokens;
use super::language_model::LanguageModel;
use super::options::GenerationOptions;
use super::step::counting;

/// What each pick adds to the seeds of the noise. It is odd, so they repeat only after 2^32 picks.
const SEED_STEP: u32 = 0x9e37_79b9;
/// What is reported in place of a token whose score is not finite.
pub(super) const NO_TOKEN: i32 = ops::Draw::NO_POSITION;

pub(super) struct Sampler {
    model: LanguageModel,
    settings: SamplerInputs,
    pub(super) forbidden: ForbiddenTokens,
    /// The forbidden tokens that the settings hold.
    uploaded: Option<Vec<Vec<i64>>>,
    /// The picks so far.
    picks: usize,
}

/// One token for each sequence.
pub(super) struct Picked {
    /// `i64[sequences, 1]`, for the next step.
    pub(super) ids: Tensor,
    /// `i32[sequences]`, for the host: each token, or [`NO_TOKEN`].
    pub(super) report: Tensor,
}

/// The settings, as tensors so that one plan serves all values. One that would change nothing is absent.
#[derive(Default)]
struct SamplerInputs {
    /// `bool[sequences, vocabulary]`: the tokens that the decoder has seen.
    seen: Option<Tensor>,
    penalty: Option<Tensor>,
    /// `bool[sequences, vocabulary]`.
    forbidden: Option<Tensor>,
    /// The temperature and the logarithm of min-p.
    scaling: Option<Tensor>,
    top_k: Option<Tensor>,
    top_p: Option<Tensor>,
    /// `u32[sequences, 2]`: the seeds of this step's noise. Each pick makes the next ones, which spares it an upload.
    noise_seeds: Option<Tensor>,
}

impl Sampler {
    /// `prompts` has what the decoder was fed, and `encoded` any tokens that went to the encoder.
    pub(super) fn new(
        model: &LanguageModel,
        options: &GenerationOptions,
        min_tokens: Vec<usize>,
        prompts: &[Vec<i64>],
        encoded: &[&[i64]],
        vocabulary: usize,
    ) -> Result<Self> {
        let device = model.device();
        let sequences = prompts.len();
        let mut settings = SamplerInputs::default();
        if options.repetition_penalty != 1.0 {
            let seen: Vec<_> = prompts
                .iter()
                .flat_map(|tokens| marks(tokens, vocabulary))
                .collect();
            settings.seen = Some(device.tensor(&seen, [sequences, vocabulary])?);
            settings.penalty = Some(device.full(options.repetition_penalty, [])?);
        }

        if options.temperature > 0.0 {
            // A GPU may take a subnormal number for zero.
            let temperature = options.temperature.max(f32::MIN_POSITIVE);
            let log_min_p = options.min_p.ln().max(f32::MIN);
            settings.scaling = Some(device.tensor(&[temperature, log_min_p], [2])?);
            let seeds = first_seeds(
                options.seed.unwrap_or_else(|| fastrand::u64(..)),
                prompts,
                encoded,
            );
            settings.noise_seeds = Some(device.tensor(&seeds, [sequences, 2])?);
            if (1..vocabulary).contains(&options.top_k) {
                settings.top_k = Some(device.full(options.top_k as u32, [])?);
            }
            if options.top_p < 1.0 {
                settings.top_p = Some(device.full(options.top_p, [])?);
            }
        }
        Ok(Self {
            model: model.clone(),
            settings,
            forbidden: ForbiddenTokens::new(options, min_tokens, prompts),
            uploaded: None,
            picks: 0,
        })
    }

    /// Queues the choice from `[sequences, vocabulary]` logits.
    #[track_caller]
    pub(super) fn pick(&mut self, logits: &Tensor) -> Result<Picked> {
        self.upload_forbidden(logits.shape()[1])?;
        let mut inputs = self.settings.to_values();
        inputs.push(logits.clone().into());
        let run = self.model.0.sampling_plans.run(&inputs, |_, inputs| {
            let logits = inputs[inputs.len() - 1].clone().into_tensor()?;
            let settings = SamplerInputs::from_values(inputs);
            let picked = settings.pick(&logits)?;
            let seen = settings.seen.map(|seen| with_marks(&seen, &picked.ids));
            let next_seeds = settings.noise_seeds.map(|seeds| seeds.add(SEED_STEP));
            Ok(vec![
                picked.ids.into(),
                picked.report.into(),
                optional(&seen.transpose()?),
                optional(&next_seeds.transpose()?),
            ])
        })?;
        self.settings.seen = run.outputs[2].tensors().first().cloned();
        self.settings.noise_seeds = run.outputs[3].tensors().first().cloned();
        self.picks += 1;
        Ok(Picked {
            ids: run.outputs[0].clone().into_tensor()?,
            report: run.outputs[1].clone().into_tensor()?,
        })
    }

    /// Marks the tokens that the next pick must leave out, if they have changed.
    fn upload_forbidden(&mut self, vocabulary: usize) -> Result<()> {
        if !self.forbidden.are_possible() {
            return Ok(());
        }
        let forbidden = self.forbidden.at(self.picks);
        if self.uploaded.as_ref() != Some(&forbidden) {
            let rows: Vec<_> = forbidden
                .iter()
                .map(|tokens| marks(tokens, vocabulary))
                .collect();
            ensure!(
                rows.iter().all(|row| row.contains(&false)),
                "the options forbid every token"
            );
            self.settings.forbidden = Some(
                self.model
                    .device()
                    .tensor(&rows.concat(), [rows.len(), vocabulary])?,
            );
            self.uploaded = Some(forbidden);
        }
        Ok(())
    }
}

impl SamplerInputs {
    fn to_values(&self) -> Vec<Value> {
        let fields = [
            &self.seen,
            &self.penalty,
            &self.forbidden,
            &self.scaling,
            &self.top_k,
            &self.top_p,
            &self.noise_seeds,
        ];
        fields.into_iter().map(optional).collect()
    }

    fn from_values(values: &[Value]) -> Self {
        let field = |at: usize| values[at].tensors().first().cloned();
        Self {
            seen: field(0),
            penalty: field(1),
            forbidden: field(2),
            scaling: field(3),
            top_k: field(4),
            top_p: field(5),
            noise_seeds: field(6),
        }
    }

    fn pick(&self, logits: &Tensor) -> Result<Picked> {
        let mut scores = logits.clone();
        if let (Some(seen), Some(penalty)) = (&self.seen, &self.penalty) {
            let wide = scores.cast(DType::F32)?;
            let penalised = wide.lt(0)?.select(wide.mul(penalty)?, wide.div(penalty)?)?;
            scores = seen.select(penalised, wide)?;
        }
        if let Some(forbidden) = &self.forbidden {
            scores = forbidden.select(f32::NEG_INFINITY, scores)?;
        }
        match (&self.noise_seeds, &self.scaling) {
            (Some(noise_seeds), Some(scaling)) => self.draw(&scores, noise_seeds, scaling),
            _ => likeliest(&scores),
        }
    }

    fn draw(&self, scores: &Tensor, noise_seeds: &Tensor, scaling: &Tensor) -> Result<Picked> {
        let scores = match scores.dtype() {
            DType::F16 => scores.clone(),
            _ => scores.cast(DType::F32)?,
        };
        let draw = ops::Draw {
            top_k: self.top_k.is_some(),
            top_p: self.top_p.is_some(),
        };
        let mut inputs = vec![&scores, noise_seeds, scaling];
        inputs.extend(&self.top_k);
        inputs.extend(&self.top_p);
        let report = Op::from(draw).apply(&inputs)?.remove(0);
        // The next step is queued before the host has seen the report, so it must get a token in any case.
        let ids = report.maximum(0)?.cast(DType::I64)?.unsqueeze(1)?;
        Ok(Picked { ids, report })
    }
}

fn likeliest(scores: &Tensor) -> Result<Picked> {
    let ids = scores.argmax(1)?.unsqueeze(1)?;
    // A NaN counts as the greatest score, so a row has one or an overflow only if its pick does.
    let picked_scores = Op::from(ops::TakeAlong { axis: 1 })
        .apply(&[scores, &ids])?
        .remove(0);
    let is_bad = picked_scores.is_nan()?.or(picked_scores.is_inf()?)?;
    let report = is_bad.select(NO_TOKEN, ids.cast(DType::I32)?)?;
    Ok(Picked {
        ids,
        report: report.reshape([scores.shape()[0]])?,
    })
}

/// Two seeds for each sequence, which depend on its own tokens and on how many equal prompts come before it.
fn first_seeds(seed: u64, prompts: &[Vec<i64>], encoded: &[&[i64]]) -> Vec<u32> {
    let tokens_of = |sequence: usize| [encoded[sequence], &prompts[sequence]].concat();
    let all_tokens: Vec<_> = (0..prompts.len()).map(tokens_of).collect();
    let mut seeds = Vec::new();
    for (sequence, tokens) in all_tokens.iter().enumerate() {
        let repeats = all_tokens[..sequence]
            .iter()
            .filter(|&other| other == tokens)
            .count();
        let mut generator = fastrand::Rng::with_seed(seed);
        for number in tokens
            .iter()
            .map(|&token| token as u64)
            .chain([repeats as u64])
        {
            generator = fastrand::Rng::with_seed(generator.u64(..) ^ number);
        }
        seeds.extend([generator.u32(..), generator.u32(..)]);
    }
    seeds
}

/// For each token of the vocabulary, whether it is among `tokens`.
fn marks(tokens: &[i64], vocabulary: usize) -> Vec<bool> {
    let mut marks = vec![false; vocabulary];
    for token in tokens
        .iter()
        .filter_map(|&token| usize::try_from(token).ok())
    {
        if let Some(mark) = marks.get_mut(token) {
            *mark = true;
        }
    }
    marks
}

fn with_marks(seen: &Tensor, ids: &Tensor) -> Result<Tensor> {
    let tokens = counting(seen, 0..seen.shape()[1] as i32)?;
    seen.or(tokens.eq(ids.cast(DType::I32)?)?)
}

fn optional(tensor: &Option<Tensor>) -> Value {
    tensor.clone().map_or(Value::Absent, Value::from)
}
