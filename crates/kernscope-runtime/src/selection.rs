//! Sets of a model's nodes, as a user names them.

use wildmatch::WildMatch;

/// The nodes that any of some patterns selects. The default is none.
///
/// A pattern selects a node if it is the node's operator, its name, or some of the parts of its name between
/// slashes, such as a layer. One that starts with a slash must match from the start. `*` stands for any text
/// and `?` for any one character.
///
/// ```
/// use kernscope_runtime::Selection;
///
/// let selects = |pattern| Selection::of(pattern).contains("/encoder/layer.12/norm/Pow_1", "Pow");
/// assert!(["Pow", "layer.12", "/encoder/layer.1?/", "*norm*", "norm/Pow_1"].into_iter().all(selects));
/// assert!(!["layer.1", "/norm", "pow", ""].into_iter().any(selects));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Selection(Vec<Pattern>);

#[derive(Clone, Debug)]
struct Pattern {
    operator: WildMatch,
    /// For a name with a slash added at each end.
    path: WildMatch,
}

impl Selection {
    /// The nodes that one pattern selects.
    pub fn of(pattern: &str) -> Self {
        let mut selection = Self::default();
        selection.add(pattern);
        selection
    }

    /// Every node.
    pub fn all() -> Self {
        Self::of("*")
    }

    /// Adds the nodes that a pattern selects.
    pub fn add(&mut self, pattern: &str) {
        if pattern.is_empty() {
            return;
        }
        let start = if pattern.starts_with('/') { "/" } else { "*/" };
        let path = format!("{start}{}/*", pattern.trim_end_matches('/'));
        self.0.push(Pattern {
            operator: WildMatch::new(pattern),
            path: WildMatch::new(&path),
        });
    }

    /// Whether it has the node with this name and this operator.
    pub fn contains(&self, name: &str, operator: &str) -> bool {
        let path = std::cell::LazyCell::new(|| format!("/{name}/"));
        self.0
            .iter()
            .any(|pattern| pattern.operator.matches(operator) || pattern.path.matches(&path))
    }
}
