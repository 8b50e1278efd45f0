//! The tree of layers that scopes and the names of nodes describe.

/// The layers that a node's name places it in, outermost first.
///
/// Exporters join the names of modules with `/`, or else with `.`, where a number belongs to the name before it.
///
/// ```
/// use kernscope_profiler::layer_path;
///
/// assert_eq!(layer_path("/encoder/layer.3/attention/MatMul"), ["encoder", "layer.3", "attention"]);
/// assert_eq!(layer_path("model.layers.0.mlp.Gemm"), ["model", "layers.0", "mlp"]);
/// assert!(layer_path("Conv_12").is_empty());
/// ```
pub fn layer_path(node: &str) -> Vec<&str> {
    let separator = if node.contains('/') { '/' } else { '.' };
    let (mut path, mut start) = (Vec::new(), 0);
    for (at, _) in node.match_indices(separator) {
        if separator == '/' || !node[at + 1..].starts_with(|next: char| next.is_ascii_digit()) {
            path.extend(Some(&node[start..at]).filter(|name| !name.is_empty()));
            start = at + 1;
        }
    }
    path
}
