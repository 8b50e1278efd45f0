use super::{START, byte_level, tokenizer};
use crate::{ChatMessage, TextPrompt, Tokenizer};

fn render(template: &str) -> Result<String, String> {
    let files = [
        ("chat_template.jinja", template),
        (
            "tokenizer_config.json",
            r#"{"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null}"#,
        ),
    ];
    let messages = vec![
        ChatMessage::system(" Be brief. "),
        ChatMessage::user("<é> {{ 1 }}"),
    ];
    let rendered = tokenizer(byte_level(), &files).render(&messages.into());
    rendered.map_err(|error| error.to_string())
}

/// The expected texts are those of transformers.
#[test]
fn templates_have_what_transformers_gives_them() {
    let cases = [
        (
            "{{ bos_token }}{{ messages[-1].content }}{{ eos_token }}{{ pad_token }}",
            "<s><é> {{ 1 }}</s>",
        ),
        (
            "  {% if add_generation_prompt %}\r\na\r\n  {% endif %}\nb\n",
            "a\nb",
        ),
        (
            "{{ messages[0]['content'].strip().upper().split(' ')[1] }}",
            "BRIEF.",
        ),
        (
            "{{ messages[0].get('tool_calls') }} {{ tools is none }}",
            "None True",
        ),
        (
            "{{ tools is iterable }} {{ messages is iterable }}",
            "False True",
        ),
        (
            "{{ messages[1] | tojson }}",
            r#"{"role": "user", "content": "<é> {{ 1 }}"}"#,
        ),
        (
            "{{ {'b': [1.5, true], 'a': 'é', 'c': {}} | tojson(indent=1, sort_keys=true, ensure_ascii=true) }}",
            "{\n \"a\": \"\\u00e9\",\n \"b\": [\n  1.5,\n  true\n ],\n \"c\": {}\n}",
        ),
        (
            "{{ [none, {'a': 1}] | tojson(separators=(',', ':')) }}",
            r#"[null,{"a":1}]"#,
        ),
        (
            "{% for m in messages %}{{ loop.nextitem.role }}{% break %}{% endfor %}",
            "user",
        ),
        ("a {%- generation %}\nb{% endgeneration -%} c", "abc"),
        (
            "{{ 'x' is sequence }} {{ {} is sequence }} {{ 1 is sequence }}",
            "True True False",
        ),
        (
            "{{ 'a,b,c'.rsplit(',', 1) | join('|') }} {{ ' a b  c '.rsplit(none, 1) | join('|') }}",
            "a,b|c  a b|c",
        ),
        (
            "{{ 'a=b=c'.partition('=')[2] }} {{ 'a=b=c'.rpartition('=')[0] }} {{ 'abc'.removeprefix('a').removesuffix('c') }}",
            "b=c a=b b",
        ),
        ("{{ 'éab'.index('b') }} {{ '-7'.zfill(4) }}", "2 -007"),
        (
            "{{ 'one two three four' | truncate(12) }} {{ 'one two three four' | truncate(9, true, leeway=0) }}",
            "one two... one tw...",
        ),
        ("{{ strftime_now('%d %b %Y').split() | length }}", "3"),
    ];
    for (template, text) in cases {
        assert_eq!(render(template).as_deref(), Ok(text), "{template}");
    }
}

#[test]
fn a_template_that_fails_says_why() {
    let endless = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    let cases = [
        (
            "\n{{ raise_exception('No system role\x1b[2J') }}",
            "line 2: No system role\\u{1b}[2J",
        ),
        ("{% if %}", "line 1: syntax error"),
        (endless, "it takes too long"),
        (
            "{% set n = namespace() %}{% set n.a = n %}{{ n | tojson }}",
            "line 1",
        ),
    ];
    for (template, cause) in cases {
        let message = render(template).unwrap_err();
        assert!(
            message.starts_with("the chat template: ") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn the_template_is_found_in_each_of_its_places() {
    let listed = r#"{"chat_template": [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]}"#;
    let places = [
        ("chat_template.jinja", "\u{feff}file"),
        ("tokenizer_config.json", listed),
        ("chat_template.json", r#"{"chat_template": "processor"}"#),
    ];
    for (first, text) in ["file", "listed", "processor", "plain"]
        .into_iter()
        .enumerate()
    {
        let tokenizer = tokenizer(byte_level(), &places[first..]);
        assert_eq!(tokenizer.render(&"plain".into()).unwrap(), text);
    }
}

#[test]
fn the_start_token_is_added_once() {
    let files = [
        (
            "chat_template.jinja",
            "{{ bos_token }}{{ messages[0].content }}",
        ),
        ("special_tokens_map.json", r#"{"bos_token": "<s>"}"#),
    ];
    let tokenizer = tokenizer(byte_level(), &files);
    for prompt in [TextPrompt::Text("!".into()), TextPrompt::Raw("!".into())] {
        assert_eq!(tokenizer.encode(&prompt).unwrap(), [START, 1]);
    }
}

#[test]
fn what_is_missing_or_damaged_is_named() {
    let chat = TextPrompt::Chat(vec![ChatMessage::user("a")]);
    let error = tokenizer(byte_level(), &[]).encode(&chat).unwrap_err();
    assert!(error.to_string().contains("no chat template"), "{error}");
    let error = Tokenizer::from_files(|_| None).unwrap_err();
    assert!(error.to_string().contains("no tokenizer.json"), "{error}");
    let error = Tokenizer::from_files(|_| Some("{".to_owned())).unwrap_err();
    assert!(error.to_string().starts_with("tokenizer.json: "), "{error}");
}
