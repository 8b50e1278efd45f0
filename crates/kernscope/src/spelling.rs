//! Which front end a message is written for.

/// How messages write the options that they advise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spelling {
    /// The command's flags, quoted for a shell: `--dim batch=1 --shape x=1x3`.
    #[default]
    Flags,
    /// The Python package's keyword arguments: `dims={"batch": 1}, shapes={"x": [1, 3]}`.
    Keywords,
    /// The options of the browser's package: `dims: {"batch": 1}, shapes: {"x": [1, 3]}`.
    Properties,
}

impl Spelling {
    /// The one of two ways to write some advice that has this spelling. A browser gets the keywords.
    pub fn pick<'a>(self, flags: &'a str, keywords: &'a str) -> &'a str {
        match self {
            Self::Flags => flags,
            Self::Keywords | Self::Properties => keywords,
        }
    }
}
