//! Picks the next token of each sequence on the device.
//!
//! A draw is the greatest of the scores plus Gumbel noise, which follows their softmax. Top-k and top-p first hide the
//! scores below a cutoff, so nothing is sorted. The noise is a hash of the seed, the step and the token.

use kernscope_graph::{Op, Reduction, Tensor, Value, ops};
use kernscope_tensor::{DType, HostTensor, Result, ensure};

use super::forbidden::ForbiddenTokens;
use super::language_model::LanguageModel;
use super::options::GenerationOptions;
use super::step::counting;

/// The integer weight that stands for a probability of one. It leaves room for each token's weight to be rounded up.
const WHOLE_MASS: f32 = (1_u32 << 31) as f32;
/// What is added to a key before it is mixed into the next, since zero would mix to zero.
const KEY_STEP: u32 = 0x9e37_79b9;
/// What is reported in place of a token whose score is not finite.
pub(super) const NO_TOKEN: i32 = -1;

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
    temperature: Option<Tensor>,
    /// The targets of the cutoffs, as `u32[sequences]`.
    top_k: Option<Tensor>,
    top_p: Option<Tensor>,
    /// The logarithm of min-p.
    least_score: Option<Tensor>,
    /// `u32[sequences, 2]`: the keys of this step's hash. Each pick makes the next ones, which spares it an upload.
    noise_keys: Option<Tensor>,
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
            settings.temperature =
                Some(device.full(options.temperature.max(f32::MIN_POSITIVE), [])?);
            let keys = first_keys(
                options.seed.unwrap_or_else(|| fastrand::u64(..)),
                prompts,
                encoded,
            );
            settings.noise_keys = Some(device.tensor(&keys, [sequences, 2])?);
            if (1..vocabulary).contains(&options.top_k) {
                settings.top_k = Some(device.full(options.top_k as u32, [sequences])?);
            }
            if options.top_p < 1.0 {
                let mass = (options.top_p * WHOLE_MASS) as u32;
                settings.top_p = Some(device.full(mass.max(1), [sequences])?);
            }
            if options.min_p > 0.0 {
                settings.least_score = Some(device.full(options.min_p.ln(), [])?);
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
            let next_keys = settings
                .noise_keys
                .map(|keys| mix_bits(&keys.add(KEY_STEP)?));
            Ok(vec![
                picked.ids.into(),
                picked.report.into(),
                optional(&seen.transpose()?),
                optional(&next_keys.transpose()?),
            ])
        })?;
        self.settings.seen = run.outputs[2].tensors().first().cloned();
        self.settings.noise_keys = run.outputs[3].tensors().first().cloned();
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
            &self.temperature,
            &self.top_k,
            &self.top_p,
            &self.least_score,
            &self.noise_keys,
        ];
        fields.into_iter().map(optional).collect()
    }

    fn from_values(values: &[Value]) -> Self {
        let field = |at: usize| values[at].tensors().first().cloned();
        Self {
            seen: field(0),
            penalty: field(1),
            forbidden: field(2),
            temperature: field(3),
            top_k: field(4),
            top_p: field(5),
            least_score: field(6),
            noise_keys: field(7),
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
        if let (Some(temperature), Some(noise_keys)) = (&self.temperature, &self.noise_keys) {
            let likely = self.likely_scores(&scores, temperature)?;
            scores = likely.add(gumbel_noise(noise_keys, logits.shape()[1])?)?;
        }

        let sequences = scores.shape()[0];
        let ids = scores.argmax(1)?;
        // A NaN counts as the greatest score, so a row has one or an overflow only if its pick does.
        let all_pairs = scores.gather(&ids, 1)?.reshape([sequences * sequences])?;
        let picked_scores = all_pairs.slice_by(0, .., sequences as isize + 1)?;
        let is_bad = picked_scores.is_nan()?.or(picked_scores.is_inf()?)?;
        Ok(Picked {
            report: is_bad.select(NO_TOKEN, ids.cast(DType::I32)?)?,
            ids: ids.reshape([sequences, 1])?,
        })
    }

    /// The logarithms of weights that are at most one, and `-inf` for the tokens that top-k, top-p and min-p leave out.
    fn likely_scores(&self, scores: &Tensor, temperature: &Tensor) -> Result<Tensor> {
        let greatest = scores.reduce(Reduction::Max, 1, true)?.cast(DType::F32)?;
        let mut scaled = scores.cast(DType::F32)?.sub(greatest)?.div(temperature)?;
        if let Some(count) = &self.top_k {
            let one = scores.beside(HostTensor::new(&[1_u32], [])?)?;
            scaled = cut_off(&scaled, &one.broadcast_to(scores.shape().clone())?, count)?;
        }
        if let Some(mass) = &self.top_p {
            let weights = scaled.exp()?;
            let probabilities = weights.div(weights.reduce(Reduction::Sum, 1, true)?)?;
            let masses = probabilities.mul(WHOLE_MASS)?.round()?.cast(DType::U32)?;
            scaled = cut_off(&scaled, &masses, mass)?;
        }
        if let Some(least) = &self.least_score {
            scaled = scaled.lt(least)?.select(f32::NEG_INFINITY, &scaled)?;
        }
        Ok(scaled)
    }
}

/// Leaves the greatest scores of each row, as many as it takes for their weights to reach the target.
fn cut_off(scores: &Tensor, weights: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let cutoffs = Op::from(ops::Cutoff).apply(&[scores, weights, targets])?;
    scores
        .lt(cutoffs[0].unsqueeze(1)?)?
        .select(f32::NEG_INFINITY, scores)
}

/// `f32[sequences, vocabulary]` from the standard Gumbel distribution.
fn gumbel_noise(keys: &Tensor, vocabulary: usize) -> Result<Tensor> {
    let tokens = counting(keys, 0..vocabulary as i32)?.cast(DType::U32)?;
    let half_mixed = mix_bits(&tokens.add(keys.slice(1, ..1)?)?)?;
    let bits = mix_bits(&half_mixed.xor(keys.slice(1, 1..)?)?)?;
    // Small numbers give the greatest noise, and floats are dense there. So even rare tokens have their right chance.
    let uniform = bits.cast(DType::F32)?.add(0.5)?.mul(0.5_f32.powi(32))?;
    let exponential = uniform
        .minimum(1.0_f32.next_down())?
        .neg()?
        .log1p()?
        .neg()?;
    exponential.log()?.neg()
}

/// The finaliser of MurmurHash3, in which each bit of a `u32` changes each bit of the result.
fn mix_bits(bits: &Tensor) -> Result<Tensor> {
    let fold = |bits: &Tensor, places: u32| bits.xor(bits.shr(places)?);
    let once = fold(bits, 16)?.mul(0x85eb_ca6b_u32)?;
    let twice = fold(&once, 13)?.mul(0xc2b2_ae35_u32)?;
    fold(&twice, 16)
}

/// Two keys for each sequence, which depend on its own tokens and on how many equal prompts come before it.
fn first_keys(seed: u64, prompts: &[Vec<i64>], encoded: &[&[i64]]) -> Vec<u32> {
    let tokens_of = |sequence: usize| [encoded[sequence], &prompts[sequence]].concat();
    let all_tokens: Vec<_> = (0..prompts.len()).map(tokens_of).collect();
    let mut keys = Vec::new();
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
        keys.extend([generator.u32(..), generator.u32(..)]);
    }
    keys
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
