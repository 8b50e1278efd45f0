//! `kernscope generate`: a language model's new text on stdout, and its speed on stderr.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use kernscope::SequenceEnd;
use kernscope_text::TextGeneration;
use kernscope_workload::escape_controls;

use crate::arguments::GenerateArguments;
use crate::console;

pub(crate) fn generate(arguments: &GenerateArguments) -> Result<()> {
    let task = arguments.open()?;
    let mut generation = task.loaded.model.generate(task.prompt, &task.options)?;
    let mut output = TextOutput::new();
    let end = match stream(&mut generation, &mut output) {
        Ok(Some(end)) => end,
        // The reader has seen enough, as `head` has.
        Ok(None) => return Ok(()),
        Err(error) => {
            output.end_line();
            return Err(error);
        }
    };
    output.end_line();
    match end {
        SequenceEnd::MaxTokens if arguments.text.max_tokens.is_none() => {
            console::notice("the text was cut at the default limit; --max-tokens raises it");
        }
        SequenceEnd::Context => console::notice("the text was cut where the model's context ends"),
        _ => {}
    }
    console::print_aside(generation.speed());
    Ok(())
}

/// Returns why the text ended, unless stdout was closed before that.
fn stream(generation: &mut TextGeneration, output: &mut TextOutput) -> Result<Option<SequenceEnd>> {
    let mut end = SequenceEnd::MaxTokens;
    for token in generation {
        let token = token?;
        match output.write(&token.text) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(None),
            written => written.context("cannot write to stdout")?,
        }
        end = token.end.unwrap_or(end);
    }
    Ok(Some(end))
}

/// Stdout, which gets a model's text exactly unless it is a terminal.
struct TextOutput {
    is_terminal: bool,
    is_inside_a_line: bool,
}

impl TextOutput {
    fn new() -> Self {
        Self {
            is_terminal: io::stdout().is_terminal(),
            is_inside_a_line: false,
        }
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.is_inside_a_line = !text.ends_with('\n');
        let mut stdout = io::stdout().lock();
        if self.is_terminal {
            stdout.write_all(for_terminal(text).as_bytes())?;
        } else {
            stdout.write_all(text.as_bytes())?;
        }
        stdout.flush()
    }

    /// Gives what follows a line of its own, wherever both streams are shown together.
    fn end_line(&self) {
        if !self.is_inside_a_line {
            return;
        }
        if self.is_terminal {
            let _ = writeln!(io::stdout());
        } else {
            console::print_aside("");
        }
    }
}

/// Escapes the control characters that do more than lay out text.
fn for_terminal(text: &str) -> String {
    const LAYOUT: [char; 2] = ['\n', '\t'];
    let mut escaped = String::new();
    for piece in text.split_inclusive(LAYOUT) {
        let body = piece.trim_end_matches(LAYOUT);
        escaped += &escape_controls(body);
        escaped += &piece[body.len()..];
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_terminal_gets_no_control_but_new_lines_and_tabs() {
        assert_eq!(
            super::for_terminal("a\x1b[2J\r\n\t\"é\"\u{9b}\x07\n"),
            "a\\u{1b}[2J\\r\n\t\"é\"\\u{9b}\\u{7}\n"
        );
    }
}
