//! The random choice of a position from each row of scores, by a sort.

use kernscope_graph::ops::Draw;
use kernscope_tensor::{DType, HostTensor, Result, TensorType};

struct DrawSettings {
    temperature: f64,
    log_min_p: f64,
    top_k: Option<usize>,
    top_p: Option<f64>,
}

pub(super) fn draw(op: Draw, inputs: &[HostTensor], ty: &TensorType) -> Result<HostTensor> {
    let length = inputs[0].shape()[1];
    let scores = inputs[0].cast(DType::F64)?.to_vec::<f64>()?;
    let seeds = inputs[1].to_vec::<u32>()?;
    let scaling = inputs[2].to_vec::<f32>()?;
    let mut settings = DrawSettings {
        temperature: scaling[0].into(),
        log_min_p: scaling[1].into(),
        top_k: None,
        top_p: None,
    };
    if op.top_k {
        settings.top_k = Some(inputs[3].to_vec::<u32>()?[0] as usize);
    }
    if op.top_p {
        settings.top_p = Some(inputs[inputs.len() - 1].to_vec::<f32>()?[0].into());
    }

    let mut positions = Vec::new();
    for (scores, seeds) in scores.chunks(length).zip(seeds.chunks(2)) {
        let position = draw_from_row(scores, [seeds[0], seeds[1]], &settings);
        positions.push(position.map_or(Draw::NO_POSITION, |position| position as i32));
    }
    HostTensor::new(&positions, ty.shape.clone())
}

fn draw_from_row(scores: &[f64], seeds: [u32; 2], settings: &DrawSettings) -> Option<usize> {
    let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    if greatest.is_infinite() || scores.iter().any(|score| score.is_nan()) {
        return None;
    }
    let log_weights: Vec<_> = scores
        .iter()
        .map(|score| (score - greatest) / settings.temperature)
        .collect();
    let least = cutoff(&log_weights, settings).max(settings.log_min_p);
    let perturbed = log_weights
        .iter()
        .enumerate()
        .filter(|&(_, &log_weight)| log_weight >= least)
        .map(|(position, log_weight)| {
            (position, log_weight + gumbel_noise(position as u32, seeds))
        });
    let (position, _) = perturbed.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    Some(position)
}

/// The least of the weights' logarithms that top-k and top-p keep. They keep at least one.
fn cutoff(log_weights: &[f64], settings: &DrawSettings) -> f64 {
    if settings.top_k.is_none() && settings.top_p.is_none() {
        return f64::NEG_INFINITY;
    }
    let mut kept = log_weights.to_vec();
    kept.sort_unstable_by(|a, b| b.total_cmp(a));
    if let Some(count) = settings.top_k {
        let last = kept[count.clamp(1, kept.len()) - 1];
        kept.retain(|&log_weight| log_weight >= last);
    }
    if let Some(share) = settings.top_p {
        let total: f64 = kept.iter().map(|log_weight| log_weight.exp()).sum();
        let mut missing = share * total;
        for &log_weight in &kept {
            missing -= log_weight.exp();
            if missing <= 0.0 {
                return log_weight;
            }
        }
    }
    kept[kept.len() - 1]
}

/// A number from the standard Gumbel distribution. `draw/contest.wgsl` of the GPU's backend makes the same.
fn gumbel_noise(position: u32, seeds: [u32; 2]) -> f64 {
    let half_mixed = mix_bits(position.wrapping_add(mix_bits(seeds[0])));
    let bits = mix_bits(half_mixed ^ mix_bits(seeds[1]));
    let uniform = (f64::from(bits) + 0.5) * 0.5_f64.powi(32);
    let exponential = -(-uniform).ln_1p();
    -exponential.ln()
}

/// The finaliser of MurmurHash3, in which each bit changes each bit of the result.
fn mix_bits(bits: u32) -> u32 {
    let once = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let twice = (once ^ (once >> 13)).wrapping_mul(0xc2b2_ae35);
    twice ^ (twice >> 16)
}
