//! Expands `~` and variables in a path, as the Hub's Python client does. No shell has done so if the value comes from
//! a Dockerfile, a `.env` file or Windows' settings.

/// `home` is the user's folder, and `variable` gives a variable's value. One that has none is left as it is written.
pub(super) fn expand(
    path: &str,
    is_windows: bool,
    home: Option<String>,
    variable: impl Fn(&str) -> Option<String>,
) -> String {
    let expanded = shellexpand::full_with_context_no_errors(path, || home, &variable);
    if is_windows {
        expand_percent_signs(&expanded, variable)
    } else {
        expanded.into_owned()
    }
}

/// Replaces each `%NAME%` by its value, and `%%` by one sign.
fn expand_percent_signs(path: &str, variable: impl Fn(&str) -> Option<String>) -> String {
    let mut expanded = String::new();
    let mut rest = path;
    while let Some((before, from_name)) = rest.split_once('%')
        && let Some((name, after)) = from_name.split_once('%')
    {
        expanded += before;
        if name.is_empty() {
            expanded.push('%');
        } else {
            expanded += &variable(name).unwrap_or_else(|| format!("%{name}%"));
        }
        rest = after;
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected paths are those of Python's `ntpath` and `posixpath`.
    #[test]
    fn only_windows_has_names_between_percent_signs() {
        let variable = |name: &str| (name == "DATA").then(|| r"D:\data".to_owned());
        let cases = [
            (r"%DATA%\hub", r"D:\data\hub", r"%DATA%\hub"),
            (r"$DATA\%DATA%", r"D:\data\D:\data", r"D:\data\%DATA%"),
            (
                "~/%UNSET%/%DATA%",
                r"me/%UNSET%/D:\data",
                "me/%UNSET%/%DATA%",
            ),
            ("100%%/50%", "100%/50%", "100%%/50%"),
        ];
        for (path, on_windows, elsewhere) in cases {
            let home = || Some("me".to_owned());
            assert_eq!(expand(path, true, home(), variable), on_windows);
            assert_eq!(expand(path, false, home(), variable), elsewhere);
        }
    }
}
