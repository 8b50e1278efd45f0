//! Finds the first token at which a model leaves its reference, and the layers that cause that.

use kernscope::{
    DType, DebugOptions, Diagnosis, ErrorKind, FaultyToken, Reference, Result, TokenContest,
};
use kernscope_tokenizer::TextPrompt;

use super::{inputs_of, with_limit};
use crate::error::invalid;
use crate::options::TextOptions;
use crate::text_model::TextModel;

const LOGITS: &str = "logits";

impl TextModel {
    /// Generates greedily with this model and with `reference`, such as its form in `f32`, for 64 tokens unless the
    /// options set a limit.
    ///
    /// [`Diagnosis::generation`] has the first token at which they differ. The findings are the layers that do most
    /// to change that token.
    pub fn compare(
        &self,
        reference: &Self,
        prompt: &TextPrompt,
        text_options: &TextOptions,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        if text_options.asks_to_sample() {
            let cause = "a comparison is greedy, so it takes no temperature, top-k or top-p";
            return Err(invalid(cause));
        }
        let prompts = [self.encode(prompt)?];
        if reference.encode(prompt)? != prompts[0] {
            let cause = "the reference has another tokenizer or chat template than the model";
            return Err(invalid(cause));
        }
        let greedy = TextOptions {
            greedy: true,
            ..with_limit(text_options)
        };
        // Both get the model's defaults, so that only their networks differ.
        let exact_model = self.tokens.with_networks_of(&reference.tokens);
        let exact_tokens = exact_model.generate(&prompts, &greedy)?;
        let own_tokens = self.tokens.generate(&prompts, &greedy)?;

        let mut shared = Vec::new();
        let mut difference = None;
        for (exact, own) in exact_tokens.zip(own_tokens) {
            let expected = exact.map_err(|error| error.at("the reference"))?.token;
            let picked = match own {
                Ok(own) => Some(own.token),
                Err(error) if error.kind() == ErrorKind::NotFinite => None,
                Err(error) => return Err(error),
            };
            if picked != Some(expected) {
                difference = Some((expected, picked));
                break;
            }
            shared.push(expected);
        }

        let mut generation = self.examined(&prompts[0], &shared)?;
        let Some((expected, picked)) = difference else {
            let device = self.tokens.engine().device();
            let mut diagnosis = Diagnosis::new(device.name(), Some(&Reference::F32));
            generation.verdict = format!(
                "All {} new tokens are those of the reference.",
                shared.len()
            );
            diagnosis.generation = Some(generation);
            return Ok(diagnosis);
        };

        let sequence = self.tokens.prompt(&prompts[0], &shared)?;
        let mut diagnosis = self.blame(reference, &sequence, expected, picked, options)?;
        generation.verdict = format!(
            "The model leaves the reference at new token {}{}: {} where the reference picks {}.",
            shared.len() + 1,
            self.quote_context(&shared)?,
            match picked {
                Some(token) => format!("it picks {}", self.quote(token)),
                None => "its logits are not finite".to_owned(),
            },
            self.quote(expected),
        );
        let mut token = FaultyToken::default();
        token.index = shared.len();
        token.id = picked;
        token.expected = Some(expected);
        generation.fault = Some(token);
        diagnosis.generation = Some(generation);
        Ok(diagnosis)
    }

    /// Shares among the layers the change in the token that follows a sequence.
    fn blame(
        &self,
        reference: &Self,
        sequence: &kernscope::Prompt,
        expected: i64,
        picked: Option<i64>,
        options: &DebugOptions,
    ) -> Result<Diagnosis> {
        let picked = match picked {
            Some(token) => token as usize,
            None => {
                let sequences = self
                    .tokens
                    .engine()
                    .prefill(std::slice::from_ref(sequence))?;
                let logits = sequences.logits().cast(DType::F32)?.to_vec::<f32>()?;
                let first_bad = logits.iter().position(|logit| !logit.is_finite());
                first_bad.unwrap_or(expected as usize)
            }
        };
        let contest = TokenContest {
            logits: LOGITS,
            expected: expected as usize,
            picked,
        };
        let (_, own) = self.calls(sequence)?;
        let (_, exact) = reference.calls(sequence)?;
        let exact_inputs = inputs_of(&exact);
        let mut diagnosis = own.model.blame(
            &inputs_of(&own),
            &exact.model,
            &exact_inputs,
            contest,
            options,
        )?;
        if diagnosis.findings.is_empty() {
            let note = "No layer is named, and yet the tokens differ.";
            diagnosis.notes.push(note.to_owned());
            diagnosis.unjudged.push(LOGITS.to_owned());
        }
        Ok(diagnosis)
    }
}
