//! Python's methods of strings and Jinja's filters of them that minijinja lacks.

use minijinja::value::{Kwargs, from_args};
use minijinja::{Error, ErrorKind, State, Value};

/// A wider padding is no date or counter, and would only take memory.
const MAX_WIDTH: usize = 1 << 16;

pub(super) fn call_method(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    let text_argument = || from_args::<(String,)>(arguments).map(|(text,)| text);
    Ok(match (value.as_str(), method) {
        (Some(text), "removeprefix") => {
            let prefix = text_argument()?;
            text.strip_prefix(prefix.as_str()).unwrap_or(text).into()
        }
        (Some(text), "removesuffix") => {
            let suffix = text_argument()?;
            text.strip_suffix(suffix.as_str()).unwrap_or(text).into()
        }
        (Some(text), "partition") => {
            let separator = text_argument()?;
            match text.split_once(separator.as_str()) {
                Some((before, after)) => list([before, separator.as_str(), after]),
                None => list([text, "", ""]),
            }
        }
        (Some(text), "rpartition") => {
            let separator = text_argument()?;
            match text.rsplit_once(separator.as_str()) {
                Some((before, after)) => list([before, separator.as_str(), after]),
                None => list(["", "", text]),
            }
        }
        (Some(text), "index") => index(text, text.find(text_argument()?.as_str()))?,
        (Some(text), "rindex") => index(text, text.rfind(text_argument()?.as_str()))?,
        (Some(text), "rsplit") => {
            let (separator, max_splits): (Option<String>, Option<i64>) = from_args(arguments)?;
            let max_splits = max_splits.and_then(|count| usize::try_from(count).ok());
            split_from_end(text, separator.as_deref(), max_splits.unwrap_or(text.len()))
        }
        (Some(text), "zfill") => {
            let (width,): (usize,) = from_args(arguments)?;
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            let zeros = "0".repeat(width.min(MAX_WIDTH).saturating_sub(text.chars().count()));
            format!("{sign}{zeros}{digits}").into()
        }
        _ => minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments)?,
    })
}

fn list<'a>(parts: impl IntoIterator<Item = &'a str>) -> Value {
    parts.into_iter().map(Value::from).collect()
}

/// Python counts characters, and not bytes.
fn index(text: &str, found_byte: Option<usize>) -> Result<Value, Error> {
    match found_byte {
        Some(byte) => Ok(text[..byte].chars().count().into()),
        None => Err(Error::new(
            ErrorKind::InvalidOperation,
            "substring not found",
        )),
    }
}

/// With no separator, any run of whitespace is one.
fn split_from_end(text: &str, separator: Option<&str>, max_splits: usize) -> Value {
    let mut parts = Vec::new();
    if let Some(separator) = separator {
        parts.extend(text.rsplitn(max_splits.saturating_add(1), separator));
    } else {
        let mut rest = text.trim_end();
        while parts.len() < max_splits
            && let Some((before, word)) = rest.rsplit_once(char::is_whitespace)
        {
            parts.push(word);
            rest = before.trim_end();
        }
        if !rest.is_empty() {
            parts.push(rest);
        }
    }
    list(parts.into_iter().rev())
}

/// Cuts a text that is more than a few characters too long, at a space unless it may cut words.
pub(super) fn truncate(
    text: &str,
    length: Option<usize>,
    cuts_words: Option<bool>,
    end: Option<String>,
    named: Kwargs,
) -> Result<String, Error> {
    let length = length.or(named.get("length")?).unwrap_or(255);
    let cuts_words = cuts_words.or(named.get("killwords")?).unwrap_or(false);
    let end = end
        .or(named.get("end")?)
        .unwrap_or_else(|| "...".to_owned());
    let leeway = named.get::<Option<usize>>("leeway")?.unwrap_or(5);
    named.assert_all_used()?;
    if text.chars().count() <= length.saturating_add(leeway) {
        return Ok(text.to_owned());
    }
    let room = length.saturating_sub(end.chars().count());
    let mut kept: String = text.chars().take(room).collect();
    if !cuts_words && let Some(space) = kept.rfind(' ') {
        kept.truncate(space);
    }
    Ok(kept + &end)
}
