//! Renders a chat template with the settings, variables and functions that transformers gives it.

mod clock;
mod json;
mod strings;

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value, context};

use crate::prompt::ChatMessage;

/// A template is a program from the model's author. This much work, and this much more for each byte of the
/// messages, is far more than a real one does, and ends any other within seconds.
const FUEL: u64 = 2_000_000;
const FUEL_PER_BYTE: u64 = 100;

pub(crate) fn render(
    source: &str,
    messages: &[ChatMessage],
    special_tokens: &BTreeMap<String, String>,
) -> Result<String, String> {
    let source = without_generation_tags(&source.replace("\r\n", "\n"));
    render_standard(&source, messages, special_tokens).map_err(|error| {
        let cause = match error.detail() {
            Some(detail) if error.kind() == ErrorKind::InvalidOperation => detail.to_owned(),
            Some(detail) => format!("{}: {detail}", error.kind()),
            None if error.kind() == ErrorKind::OutOfFuel => "it takes too long".to_owned(),
            None => error.kind().to_string(),
        };
        match error.line() {
            Some(line) => format!("line {line}: {cause}"),
            None => cause,
        }
    })
}

fn render_standard(
    source: &str,
    messages: &[ChatMessage],
    special_tokens: &BTreeMap<String, String>,
) -> Result<String, Error> {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build()?;
    environment.set_syntax(syntax);
    let length = |message: &ChatMessage| (message.role.len() + message.content.len()) as u64;
    let bytes: u64 = messages.iter().map(length).sum();
    environment.set_fuel(Some(FUEL + FUEL_PER_BYTE * bytes));
    environment.set_unknown_method_callback(strings::call_method);
    environment.add_filter("tojson", json::to_json);
    environment.add_filter("truncate", strings::truncate);
    environment.add_test("iterable", is_iterable);
    environment.add_test("sequence", is_sequence);
    environment.add_function("raise_exception", raise_exception);
    environment.add_function("strftime_now", clock::strftime_now);
    for (role, token) in special_tokens {
        environment.add_global(role.as_str(), token.as_str());
    }

    let mut turns = Vec::new();
    for ChatMessage { role, content } in messages {
        turns.push(context! { role => role.as_str(), content => content.as_str() });
    }
    let variables = context! {
        messages => turns,
        add_generation_prompt => true,
        tools => (),
        documents => (),
    };
    environment.render_str(source, variables)
}

/// Templates ask this of `tools`. Python cannot iterate over `None`, and minijinja can.
fn is_iterable(value: &Value) -> bool {
    !value.is_none() && value.try_iter().is_ok()
}

/// In Jinja that is whatever has a length and items, as a text and a dict do too.
fn is_sequence(value: &Value) -> bool {
    matches!(
        value.kind(),
        ValueKind::Seq | ValueKind::String | ValueKind::Map
    )
}

fn raise_exception(message: Value) -> Result<Value, Error> {
    Err(Error::new(ErrorKind::InvalidOperation, message.to_string()))
}

/// `{% generation %}` marks the assistant's text for training, and otherwise only renders its body. A `with` block
/// does the same, and trims the same whitespace.
fn without_generation_tags(source: &str) -> String {
    let mut statements = Vec::new();
    for statement in source.split("{%") {
        let inside = statement.split_once("%}").map_or("", |(inside, _)| inside);
        let keyword = inside.trim_matches(['-', '+']).trim();
        if matches!(keyword, "generation" | "endgeneration") {
            statements.push(statement.replacen("generation", "with", 1));
        } else {
            statements.push(statement.to_owned());
        }
    }
    statements.join("{%")
}
