//! The arithmetic that exporters write in the names of axes, such as `past_sequence_length + sequence_length`.

/// A longer name is not read as a formula. This bounds the depth of the tree.
const MAX_NAME_BYTES: usize = 256;

/// The size of an axis, in terms of variables. They are names as parsed, and later indices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Formula<V = usize> {
    Number(usize),
    Variable(V),
    Apply(Operator, Box<Self>, Box<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    /// Rounds down, whether it is written `/` or `//`.
    Divide,
}

impl<V> Formula<V> {
    pub(super) fn apply(operator: Operator, left: Self, right: Self) -> Self {
        Self::Apply(operator, Box::new(left), Box::new(right))
    }

    /// The same formula with each variable replaced.
    pub(super) fn map<W>(self, replace: &mut impl FnMut(V) -> W) -> Formula<W> {
        match self {
            Self::Number(number) => Formula::Number(number),
            Self::Variable(variable) => Formula::Variable(replace(variable)),
            Self::Apply(operator, left, right) => {
                Formula::apply(operator, left.map(replace), right.map(replace))
            }
        }
    }
}

impl Formula {
    /// The result for these sizes of the variables, unless it is negative or undefined.
    pub(super) fn evaluate(&self, sizes: &[usize]) -> Option<usize> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Variable(index) => Some(sizes[*index]),
            Self::Apply(operator, left, right) => {
                let left = left.evaluate(sizes)?;
                let right = right.evaluate(sizes)?;
                match operator {
                    Operator::Add => left.checked_add(right),
                    Operator::Subtract => left.checked_sub(right),
                    Operator::Multiply => left.checked_mul(right),
                    Operator::Divide => left.checked_div(right),
                }
            }
        }
    }

    /// The variables, from left to right.
    pub(super) fn variables(&self) -> Vec<usize> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Variable(index) => vec![*index],
            Self::Apply(_, left, right) => [left.variables(), right.variables()].concat(),
        }
    }

    /// Sets one variable to the least size from `least` on with which the result reaches `target`.
    /// It assumes that the result grows with the variable.
    pub(super) fn solve(&self, variable: usize, least: usize, target: usize, sizes: &mut [usize]) {
        let mut low = least;
        let mut high = u32::MAX as usize;
        while low < high {
            let middle = low + (high - low) / 2;
            sizes[variable] = middle;
            if self.evaluate(sizes).is_some_and(|size| size >= target) {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        let is_reached = low < u32::MAX as usize;
        sizes[variable] = if is_reached { low } else { least };
    }
}

/// Reads the name of an axis. One that is no arithmetic is a single variable.
pub(super) fn parse(name: &str) -> Formula<&str> {
    let mut parser = FormulaParser { rest: name };
    if name.len() <= MAX_NAME_BYTES
        && let Some(formula) = parser.sum()
        && parser.rest.trim().is_empty()
        && !matches!(formula, Formula::Variable(_))
    {
        return formula;
    }
    Formula::Variable(name)
}

struct FormulaParser<'a> {
    rest: &'a str,
}

impl<'a> FormulaParser<'a> {
    fn sum(&mut self) -> Option<Formula<&'a str>> {
        let mut formula = self.product()?;
        loop {
            let operator = if self.take("+") {
                Operator::Add
            } else if self.take("-") {
                Operator::Subtract
            } else {
                return Some(formula);
            };
            formula = Formula::apply(operator, formula, self.product()?);
        }
    }

    fn product(&mut self) -> Option<Formula<&'a str>> {
        let mut formula = self.factor()?;
        loop {
            let operator = if self.take("*") {
                Operator::Multiply
            } else if self.take("//") || self.take("/") {
                Operator::Divide
            } else {
                return Some(formula);
            };
            formula = Formula::apply(operator, formula, self.factor()?);
        }
    }

    fn factor(&mut self) -> Option<Formula<&'a str>> {
        if self.take("(") || self.take("floor(") {
            let inner = self.sum()?;
            return self.take(")").then_some(inner);
        }
        let word = self.word()?;
        Some(match word.parse() {
            Ok(number) => Formula::Number(number),
            Err(_) => Formula::Variable(word),
        })
    }

    /// A name or a number. A hyphen before a letter is part of a name, as in `batch-size`.
    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let ends_word = |&(position, character): &(usize, char)| match character {
            '_' | '.' => false,
            '-' => !text[position + 1..].starts_with(char::is_alphabetic),
            _ => !character.is_alphanumeric(),
        };
        let end = text.char_indices().find(ends_word);
        let (word, rest) = text.split_at(end.map_or(text.len(), |(position, _)| position));
        self.rest = rest;
        Some(word).filter(|word| !word.is_empty())
    }

    /// Passes over `symbol` if it comes next.
    fn take(&mut self, symbol: &str) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(symbol) else {
            return false;
        };
        self.rest = rest;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_evaluated_as_exporters_mean_them() {
        // `a` is 10, `b` is 3, and any other name is 77.
        let cases = [
            ("a + b", Some(13)),
            ("a+1", Some(11)),
            ("a - b - 1", Some(6)),
            ("2*a + b*b", Some(29)),
            ("a  * 8", Some(80)),
            ("a / 4", Some(2)),
            ("((a - 1)//2) + 1", Some(5)),
            ("floor(a/b)", Some(3)),
            ("1", Some(1)),
            ("b - a", None),
            ("a / 0", None),
            ("a-b", Some(77)),
            ("a b", Some(77)),
            ("Max(a, b)", Some(77)),
            ("(a + b", Some(77)),
            ("長さ + 1", Some(78)),
        ];
        for (name, expected) in cases {
            let mut index = |word| ["a", "b"].iter().position(|&x| x == word).unwrap_or(2);
            let formula = parse(name).map(&mut index);
            assert_eq!(formula.evaluate(&[10, 3, 77]), expected, "{name}");
        }
        let deep = "(".repeat(1 << 20);
        assert_eq!(parse(&deep), Formula::Variable(deep.as_str()));
    }
}
