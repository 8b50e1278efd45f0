//! Decides where to cut.

use kernscope_tensor::{Error, Result, bail, error};

use super::part::Part;
use super::seams::Seam;

/// Real tensors need a few hundred pieces. Only a view that is broadcast to an absurd size gets to this.
const MAX_PIECES: usize = 1 << 16;
/// Kernels are fastest on whole quads, so pieces have a multiple of this many entries where they can.
const QUAD: usize = 4;

/// The inputs and then the output of a call, or of a piece of one.
pub(super) type Piece = Vec<Part>;

/// A seam, and the number of its entries that go to the first of two pieces.
type Cut<'a> = (&'a Seam, usize);

/// Cuts until every operand lies in one chunk. Each axis of each operand must be in a seam.
pub(super) fn to_chunks(whole: Piece, seams: &[Seam], chunk_bytes: usize) -> Result<Vec<Piece>> {
    cut(whole, |piece| {
        let Some(at) = piece
            .iter()
            .position(|part| !part.is_in_one_chunk(chunk_bytes))
        else {
            return Ok(None);
        };
        let (seam, axis) =
            outermost(seams, piece, at).ok_or_else(|| too_large(&piece[at], chunk_bytes))?;
        Ok(Some((
            seam,
            piece[at].entries_in_chunk(axis, chunk_bytes)?.max(1),
        )))
    })
}

/// Cuts until every input lies in one chunk or would fit one, and the output would fit one. Where it can, it cuts
/// at the end of a chunk, so that only the few entries around that point need to be copied.
pub(super) fn to_copyable(whole: Piece, seams: &[Seam], chunk_bytes: usize) -> Result<Vec<Piece>> {
    cut(whole.clone(), |piece| {
        for (at, part) in piece.iter().enumerate() {
            let shape = part.view.shape();
            let bytes = part.view.ty().bytes();
            let is_input = at + 1 < piece.len();
            if is_input && part.is_in_one_chunk(chunk_bytes) {
                continue;
            }
            if let Some((seam, axis)) =
                outermost(seams, piece, at).filter(|&(_, axis)| is_input && shape[axis] > QUAD)
            {
                return Ok(Some((
                    seam,
                    (part.entries_in_chunk(axis, chunk_bytes)? / QUAD).max(1) * QUAD,
                )));
            }
            if bytes > chunk_bytes {
                let sizes = seams
                    .iter()
                    .filter_map(|seam| Some((seam, shape[seam[at]?])));
                let longest = sizes
                    .filter(|&(_, size)| size > 1)
                    .max_by_key(|&(_, size)| size);
                let (seam, size) = longest.ok_or_else(|| too_large(&whole[at], chunk_bytes))?;
                let fitting = chunk_bytes / bytes.div_ceil(size);
                return Ok(Some((
                    seam,
                    if fitting < QUAD {
                        fitting.max(1)
                    } else {
                        fitting / QUAD * QUAD
                    },
                )));
            }
        }
        Ok(None)
    })
}

/// Halves each piece where `next` says, until it has no more to say.
fn cut<'a>(whole: Piece, next: impl Fn(&Piece) -> Result<Option<Cut<'a>>>) -> Result<Vec<Piece>> {
    let mut uncut = vec![whole];
    let mut pieces = Vec::new();
    while let Some(mut piece) = uncut.pop() {
        let Some((seam, count)) = next(&piece)? else {
            pieces.push(piece);
            continue;
        };
        if pieces.len() >= MAX_PIECES {
            bail!(
                Unsupported,
                "it would take more than {MAX_PIECES} pieces that fit a binding"
            );
        }
        let mut rest = piece.clone();
        for (at, axis) in seam
            .iter()
            .enumerate()
            .filter_map(|(at, &axis)| Some((at, axis?)))
        {
            rest[at] = piece[at].slice(axis, count, piece[at].view.shape()[axis] - count)?;
            piece[at] = piece[at].slice(axis, 0, count)?;
        }
        uncut.extend([rest, piece]);
    }
    Ok(pieces)
}

/// The seam through the outermost axis of one operand, and that axis.
fn outermost<'a>(seams: &'a [Seam], piece: &Piece, at: usize) -> Option<(&'a Seam, usize)> {
    let axis = piece[at].outermost_axis()?;
    seams
        .iter()
        .find(|seam| seam[at] == Some(axis))
        .map(|seam| (seam, axis))
}

fn too_large(part: &Part, chunk_bytes: usize) -> Error {
    let ty = part.view.ty();
    error!(
        Unsupported,
        "{ty} has {} bytes, past the device's limit of {chunk_bytes} for a binding, and this op cannot take it in pieces",
        ty.bytes()
    )
}
