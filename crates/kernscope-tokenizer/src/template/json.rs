//! The filter `tojson` as Python's `json.dumps`. Jinja's own escapes HTML, which a model was not trained on.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

/// A namespace can hold itself.
const MAX_DEPTH: usize = 64;
const MAX_INDENT: usize = 64;
/// A list can hold another many times over, and so be far longer as text than it was work to make.
const MAX_LENGTH: usize = 1 << 26;

struct JsonStyle {
    is_ascii: bool,
    indent: Option<usize>,
    item_separator: String,
    key_separator: String,
    sorts_keys: bool,
}

pub(super) fn to_json(value: &Value, arguments: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = arguments.get("indent")?;
    let separators: Option<Vec<String>> = arguments.get("separators")?;
    let (item_separator, key_separator) = match separators.as_deref() {
        Some([item, key]) => (item.as_str(), key.as_str()),
        Some(_) => return Err(failure("tojson takes two separators")),
        None if indent.is_some() => (",", ": "),
        None => (", ", ": "),
    };
    let is_set = |name| arguments.get::<Option<bool>>(name);
    let style = JsonStyle {
        is_ascii: is_set("ensure_ascii")?.unwrap_or(false),
        indent: indent.map(|spaces| spaces.min(MAX_INDENT)),
        item_separator: item_separator.to_owned(),
        key_separator: key_separator.to_owned(),
        sorts_keys: is_set("sort_keys")?.unwrap_or(false),
    };
    arguments.assert_all_used()?;
    let mut json = String::new();
    style.write(&mut json, value, 0)?;
    Ok(json)
}

impl JsonStyle {
    fn write(&self, json: &mut String, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH || json.len() > MAX_LENGTH {
            return Err(failure("the value is too large for tojson"));
        }
        match value.kind() {
            ValueKind::None => *json += "null",
            ValueKind::Bool => *json += &value.is_true().to_string(),
            ValueKind::Number => *json += &value.to_string(),
            ValueKind::String => self.write_string(json, &value.to_string()),
            ValueKind::Seq | ValueKind::Iterable => {
                json.push('[');
                self.write_items(json, value.try_iter()?, depth, |json, item| {
                    self.write(json, item, depth + 1)
                })?;
                json.push(']');
            }
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sorts_keys {
                    keys.sort();
                }
                json.push('{');
                self.write_items(json, keys, depth, |json, key| {
                    self.write_string(json, &key.to_string());
                    *json += &self.key_separator;
                    self.write(json, &value.get_item(key)?, depth + 1)
                })?;
                json.push('}');
            }
            other => return Err(failure(format!("tojson cannot write {other} values"))),
        }
        Ok(())
    }

    fn write_items(
        &self,
        json: &mut String,
        items: impl IntoIterator<Item = Value>,
        depth: usize,
        write_item: impl Fn(&mut String, &Value) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut is_empty = true;
        for item in items {
            if !is_empty {
                *json += &self.item_separator;
            }
            self.break_line(json, depth + 1);
            write_item(json, &item)?;
            is_empty = false;
        }
        if !is_empty {
            self.break_line(json, depth);
        }
        Ok(())
    }

    fn break_line(&self, json: &mut String, depth: usize) {
        if let Some(spaces) = self.indent {
            json.push('\n');
            *json += &" ".repeat(spaces * depth);
        }
    }

    fn write_string(&self, json: &mut String, text: &str) {
        for character in serde_json::Value::from(text).to_string().chars() {
            if character.is_ascii() || !self.is_ascii {
                json.push(character);
                continue;
            }
            for unit in character.encode_utf16(&mut [0; 2]) {
                *json += &format!("\\u{unit:04x}");
            }
        }
    }
}

fn failure(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.into())
}
