//! The shapes of the inputs, as formulas of the sizes that are open, and a first guess at those sizes.

use std::collections::{BTreeSet, HashMap};

use kernscope_onnx::Dim;
use kernscope_tensor::{DType, Result, Shape, bail, ensure};

use super::config::ModelConfig;
use super::conventions::{AxisMeaning, PortAxis, TokenAxes, dim_name, dims, holds_positions};
use super::demand::{Demand, quoted_list};
use super::formula::{self, Formula, Operator};
use super::options::MakeUpOptions;
use super::spelling::Setting;

const DEFAULT_BATCH: usize = 1;
const DEFAULT_CHANNELS: usize = 3;
const DEFAULT_LENGTH: usize = 128;

/// A size that the model leaves open: a name in its inputs' dimensions, or one axis that has no name.
pub(super) struct SizeVariable<'a> {
    pub(super) name: Option<&'a str>,
    pub(super) meaning: AxisMeaning,
    /// Variables share this if they first stand on the same axis of ports that look alike, as those of a cache do.
    pub(super) family: usize,
    /// Whether the caller has set it, so that the search must leave it alone.
    pub(super) is_set: bool,
    first_use: PortAxis,
}

impl SizeVariable<'_> {
    /// Whether it has no name, or one that the exporter numbered, such as `s77` or `unk__3`. Such a size may well
    /// have to equal another, so it follows those of its family that are set.
    pub(super) fn is_anonymous(&self) -> bool {
        self.name
            .is_none_or(|name| name.contains(|character: char| character.is_ascii_digit()))
    }
}

/// The variables of some demands. A list of *sizes* has one for each variable.
pub(super) struct SizeVariables<'a> {
    pub(super) demands: &'a [Demand<'a>],
    pub(super) variables: Vec<SizeVariable<'a>>,
    /// The axes of which the mask's is the sum of the other two, whatever its name says.
    pub(super) token_axes: Option<TokenAxes>,
    pub(super) first_guess: Vec<usize>,
    /// For each demand, the size of each axis.
    formulas: Vec<Vec<Formula>>,
    by_name: HashMap<&'a str, usize>,
    families: HashMap<FamilyKey, usize>,
}

/// A port's element type and fixed sizes, and an axis.
type FamilyKey = (DType, Vec<Option<usize>>, usize);

impl<'a> SizeVariables<'a> {
    pub(super) fn new(
        demands: &'a [Demand<'a>],
        options: &'a MakeUpOptions,
        config: &ModelConfig,
        token_axes: Option<TokenAxes>,
    ) -> Result<Self> {
        let mut this = Self {
            demands,
            variables: Vec::new(),
            token_axes,
            first_guess: Vec::new(),
            formulas: Vec::new(),
            by_name: HashMap::new(),
            families: HashMap::new(),
        };
        let whole_axes = this.read_dimensions();
        if let Some(token_axes) = token_axes {
            this.make_mask_a_sum(token_axes);
        }
        let set_by_name = this.sizes_set_by_name(options)?;
        let equations = this.apply_settings(&set_by_name);
        this.guess(config);
        this.guess_factors(whole_axes, config);
        for (formula, size) in equations {
            this.satisfy(&formula, size);
        }
        Ok(this)
    }

    /// The shape of each demand, or the first axis whose formula gives no size.
    pub(super) fn shapes(&self, sizes: &[usize]) -> Result<Vec<Shape>> {
        let mut shapes = Vec::new();
        for (demand, formulas) in self.demands.iter().zip(&self.formulas) {
            let evaluated = formulas.iter().map(|formula| formula.evaluate(sizes));
            let Some(shape) = demand.shape.cloned().or_else(|| evaluated.collect()) else {
                bail!(
                    Invalid,
                    "cannot make up input '{}': a size of {} would be negative or undefined; set its shape",
                    demand.port.name.escape_debug(),
                    demand.port
                );
            };
            shapes.push(shape);
        }
        Ok(shapes)
    }

    /// The variables in a demand's shape that the caller has not set, from its first axis to its last.
    pub(super) fn open_in(&self, demand: usize) -> Vec<usize> {
        let mut open = Vec::new();
        for variable in self.formulas[demand].iter().flat_map(Formula::variables) {
            if !self.variables[variable].is_set && !open.contains(&variable) {
                open.push(variable);
            }
        }
        open
    }

    /// The open variables that a demand's shape or values depend on. Positions count from the past tokens.
    pub(super) fn affecting(&self, demand: usize) -> Vec<usize> {
        let mut open = self.open_in(demand);
        if let Some(tokens) = self.token_axes
            && holds_positions(self.demands[demand].port)
        {
            open.extend(self.open_in(tokens.past.port));
        }
        open
    }

    /// Every declared axis of every demand.
    fn axes(&self) -> impl Iterator<Item = PortAxis> + use<'a> {
        self.demands.iter().enumerate().flat_map(|(port, demand)| {
            (0..dims(demand.port).len()).map(move |axis| PortAxis { port, axis })
        })
    }

    fn dim(&self, at: PortAxis) -> &'a Dim {
        &dims(self.demands[at.port].port)[at.axis]
    }

    fn formula(&self, at: PortAxis) -> &Formula {
        &self.formulas[at.port][at.axis]
    }

    /// The name of an axis. Exporters may call a mask's as they call the tokens', which it only borrows.
    fn name(&self, at: PortAxis) -> Option<&'a str> {
        let name = dim_name(self.dim(at));
        let is_borrowed = self.token_axes.is_some_and(|tokens| {
            let parts = [tokens.past, tokens.new];
            at == tokens.mask && parts.iter().any(|&part| dim_name(self.dim(part)) == name)
        });
        name.filter(|_| !is_borrowed)
    }

    /// Makes the variables and the formulas. It returns how many variables are a whole axis somewhere: those
    /// come first, and the rest appear only inside formulas.
    fn read_dimensions(&mut self) -> usize {
        self.formulas = vec![Vec::new(); self.demands.len()];
        let mut compound = Vec::new();
        for at in self.axes() {
            let formula = match self.dim(at) {
                Dim::Fixed(size) => Formula::Number(*size),
                Dim::Named(name) => match formula::parse(name) {
                    Formula::Variable(name) => Formula::Variable(self.variable(Some(name), at)),
                    parsed => {
                        compound.push((at, parsed));
                        Formula::Number(0)
                    }
                },
                _ => Formula::Variable(self.variable(None, at)),
            };
            self.formulas[at.port].push(formula);
        }
        let whole_axes = self.variables.len();
        for (at, parsed) in compound {
            self.formulas[at.port][at.axis] = parsed.map(&mut |name| self.variable(Some(name), at));
        }
        whole_axes
    }

    /// The variable of this name, or else a new one.
    fn variable(&mut self, name: Option<&'a str>, at: PortAxis) -> usize {
        let index = self.variables.len();
        if let Some(name) = name {
            let known = *self.by_name.entry(name).or_insert(index);
            if known != index {
                return known;
            }
        }
        let demand = &self.demands[at.port];
        let fixed_size = |dim: &Dim| match dim {
            Dim::Fixed(size) => Some(*size),
            _ => None,
        };
        let fixed_sizes = dims(demand.port).iter().map(fixed_size).collect();
        let family_key = (demand.dtype, fixed_sizes, at.axis);
        let meaning = if name == dim_name(self.dim(at)) {
            AxisMeaning::of(demand.port, at.axis)
        } else {
            name.and_then(AxisMeaning::of_name)
                .unwrap_or(AxisMeaning::Length)
        };
        self.variables.push(SizeVariable {
            name,
            meaning,
            family: *self.families.entry(family_key).or_insert(index),
            is_set: false,
            first_use: at,
        });
        self.first_guess.push(0);
        index
    }

    fn make_mask_a_sum(&mut self, tokens: TokenAxes) {
        let past = self.formula(tokens.past).clone();
        let new = self.formula(tokens.new).clone();
        let sum = Formula::apply(Operator::Add, past, new);
        let name = self.name(tokens.mask);
        for at in self.axes() {
            if at == tokens.mask || (name.is_some() && self.name(at) == name) {
                self.formulas[at.port][at.axis] = sum.clone();
            }
        }
    }

    /// The sizes that given tensors, shapes and `--dim` set. Each `--dim` must name a dimension, and agree with the rest.
    fn sizes_set_by_name(&self, options: &'a MakeUpOptions) -> Result<HashMap<&'a str, usize>> {
        let mut sizes = HashMap::new();
        let mut known: BTreeSet<_> = self.by_name.keys().copied().collect();
        for at in self.axes() {
            let Some(name) = self.name(at) else { continue };
            known.insert(name);
            if let Some(size) = self.demands[at.port].set_size(at.axis) {
                sizes.entry(name).or_insert(size);
            }
        }
        for (name, size) in &options.dims {
            let setting = options.spelling.write(&[Setting::Dim(name, *size)]);
            ensure!(
                known.contains(name.as_str()),
                "{setting}: the model's inputs have no such dimension; they name {}",
                quoted_list(known.into_iter())
            );
            let agreed = *sizes.entry(name).or_insert(*size);
            ensure!(
                agreed == *size,
                "{setting}: an input or another {} has already made it {agreed}",
                options.spelling.dim()
            );
        }
        Ok(sizes)
    }

    /// Fixes the variables and the axes that the caller has set. It returns the formula that each such axis had, if
    /// that was more than one variable, with the size that it should now give.
    fn apply_settings(&mut self, set_by_name: &HashMap<&str, usize>) -> Vec<(Formula, usize)> {
        for (name, &size) in set_by_name {
            if let Some(&variable) = self.by_name.get(name) {
                self.set(variable, size);
            }
        }
        let mut equations = Vec::new();
        for at in self.axes() {
            let by_name = self.name(at).and_then(|name| set_by_name.get(name));
            let own = self.demands[at.port].set_size(at.axis);
            let Some(size) = own.or(by_name.copied()) else {
                continue;
            };
            let formula = &mut self.formulas[at.port][at.axis];
            match std::mem::replace(formula, Formula::Number(size)) {
                Formula::Number(_) => {}
                Formula::Variable(variable) if self.variables[variable].is_set => {}
                Formula::Variable(variable) => self.set(variable, size),
                compound => equations.push((compound, size)),
            }
        }
        equations
    }

    fn set(&mut self, variable: usize, size: usize) {
        self.variables[variable].is_set = true;
        self.first_guess[variable] = size;
    }

    /// Sizes each variable that is not set.
    fn guess(&mut self, config: &ModelConfig) {
        let mut set_by_family = HashMap::new();
        let mut set_batch = None;
        for (variable, &size) in self.variables.iter().zip(&self.first_guess) {
            if variable.is_set {
                set_by_family.entry(variable.family).or_insert(size);
                if variable.meaning == AxisMeaning::Batch {
                    set_batch.get_or_insert(size);
                }
            }
        }
        for (variable, size) in self.variables.iter().zip(&mut self.first_guess) {
            if variable.is_set {
                continue;
            }
            let followed = match variable.meaning {
                _ if !variable.is_anonymous() => None,
                AxisMeaning::Batch => set_batch,
                _ => set_by_family.get(&variable.family).copied(),
            };
            let demand = &self.demands[variable.first_use.port];
            let name = variable.name.unwrap_or_default();
            *size = followed.unwrap_or_else(|| usual_size(demand, name, variable.meaning, config));
        }
    }

    /// Sizes the variables that appear only inside formulas, so that an axis such as `32*h` gets its usual size.
    fn guess_factors(&mut self, whole_axes: usize, config: &ModelConfig) {
        for index in whole_axes..self.variables.len() {
            if !self.variables[index].is_set {
                self.first_guess[index] = self.variables[index].meaning.least_size();
            }
        }
        for (index, variable) in self.variables.iter().enumerate().skip(whole_axes) {
            if variable.is_set || variable.meaning == AxisMeaning::Past {
                continue;
            }
            let at = variable.first_use;
            let demand = &self.demands[at.port];
            let meaning = match AxisMeaning::of(demand.port, at.axis) {
                AxisMeaning::Past => AxisMeaning::Length,
                meaning => meaning,
            };
            let name = dim_name(self.dim(at)).unwrap_or_default();
            let target = usual_size(demand, name, meaning, config);
            self.formulas[at.port][at.axis].solve(index, 1, target, &mut self.first_guess);
        }
    }

    /// Changes the first guess so that a formula gives `size`, if it can. Where several variables are open, the
    /// last takes all that the others leave.
    fn satisfy(&mut self, formula: &Formula, size: usize) {
        if formula.evaluate(&self.first_guess) == Some(size) {
            return;
        }
        let mut open = formula.variables();
        open.retain(|&variable| !self.variables[variable].is_set);
        let Some(&last) = open.last() else { return };
        let mut sizes = self.first_guess.clone();
        for &variable in &open {
            sizes[variable] = self.variables[variable].meaning.least_size();
        }
        formula.solve(last, sizes[last], size, &mut sizes);
        if formula.evaluate(&sizes) == Some(size) {
            self.first_guess = sizes;
        }
    }
}

/// The size that the config states for an axis, or else the default for its meaning.
fn usual_size(demand: &Demand, name: &str, meaning: AxisMeaning, config: &ModelConfig) -> usize {
    let default = match meaning {
        AxisMeaning::Batch => DEFAULT_BATCH,
        AxisMeaning::Channels => DEFAULT_CHANNELS,
        _ => DEFAULT_LENGTH,
    };
    config.size(demand.port, name, meaning).unwrap_or(default)
}
