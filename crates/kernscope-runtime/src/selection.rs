//! Sets of a model's nodes, as a user names them.

use std::cell::LazyCell;

use kernscope_graph::NodeDetails;
use wildmatch::WildMatch;

/// The nodes that any of some patterns selects. The default is none.
///
/// A pattern selects a node if it is the node's operator, its name, or some of the parts of its name between
/// slashes, such as a layer. It may also be some of the parts of the node's module, joined by dots or slashes, or its
/// line of Python, as in `model.py:42`. One that starts with a slash must match from the start. `*` stands for any
/// text and `?` for any one character.
///
/// ```
/// use kernscope_graph::NodeDetails;
/// use kernscope_runtime::Selection;
///
/// let mut details = NodeDetails::default();
/// let selects = |pattern| Selection::of(pattern).contains("/encoder/layer.12/norm/Pow_1", "Pow", &details);
/// assert!(["Pow", "layer.12", "/encoder/layer.1?/", "*norm*", "norm/Pow_1"].into_iter().all(selects));
/// assert!(!["layer.1", "/norm", "pow", ""].into_iter().any(selects));
///
/// details.module = "encoder.layer.12.norm".into();
/// details.location = "src/blocks.py:42".into();
/// let selects = |pattern| Selection::of(pattern).contains("node_pow_1", "Pow", &details);
/// assert!(["layer.12", "layer.*.norm", "/encoder/layer.12", "blocks.py:42"].into_iter().all(selects));
/// assert!(!["layer.1", "/norm", "blocks.py:4", "*blocks*"].into_iter().any(selects));
/// ```
#[derive(Clone, Debug, Default)]
pub struct Selection(Vec<Pattern>);

#[derive(Clone, Debug)]
struct Pattern {
    operator: WildMatch,
    /// For a name with a slash added at each end.
    path: WildMatch,
    /// For a module and then a name, joined by dots and with one added at each end.
    module: WildMatch,
    /// Only a pattern that names a Python file is tried on locations, or `*norm*` would select whole files.
    location: Option<WildMatch>,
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
        let parts = pattern.trim_end_matches('/');
        let path = format!("{start}{parts}/*");
        // A name such as `/encoder/MatMul` has a slash of its own in front, which modules and files lack.
        let unrooted = format!("{start}{}/*", parts.trim_start_matches('/'));
        self.0.push(Pattern {
            operator: WildMatch::new(pattern),
            path: WildMatch::new(&path),
            module: WildMatch::new(&unrooted.replace('/', ".")),
            location: pattern.contains(".py:").then(|| WildMatch::new(&unrooted)),
        });
    }

    /// Whether it has the node with this name, this operator and these details.
    pub fn contains(&self, name: &str, operator: &str, details: &NodeDetails) -> bool {
        let path = LazyCell::new(|| format!("/{name}/"));
        let module = LazyCell::new(|| format!(".{}.{name}.", details.module).replace('/', "."));
        let location = LazyCell::new(|| {
            let with_slashes = details.location.replace('\\', "/");
            format!("/{}/", with_slashes.trim_start_matches('/'))
        });
        self.0.iter().any(|pattern| {
            pattern.operator.matches(operator)
                || pattern.path.matches(&path)
                || (!details.module.is_empty() && pattern.module.matches(&module))
                || pattern
                    .location
                    .as_ref()
                    .is_some_and(|line| line.matches(&location))
        })
    }
}
