//! Converts one graph: its constants, its ports, and the casts that its nodes need.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use kernscope_tensor::{DType, HostTensor, Result, bail, error};
use prost::Message;

use super::constants::{ConstantUses, is_matrix};
use super::values::{ConvertedValue, ValueType};
use super::{Converted, ConvertedNode, Converter, PrecisionChoice};
use crate::graph::{AttributeValue, CallNames, GraphDef};
use crate::port::Port;
use crate::proto::{AttributeType, ValueInfoProto};
use crate::tensor::code;
use crate::write::message::RawMessage;
use crate::write::tags::{attribute, function, graph, model, node, port, tensor};

/// The first opset in which `Cast` names its type by a number.
const LEAST_OPSET: i64 = 6;

/// One conversion of a whole model.
pub(super) struct Conversion<'a> {
    pub(super) converter: &'a Converter<'a>,
    pub(super) choose: PrecisionChoice<'a>,
    /// The numbers of the constants that are stored in `f16`.
    narrowed: HashSet<usize>,
    uses: RefCell<ConstantUses>,
    pub(super) nodes: RefCell<Vec<ConvertedNode>>,
    /// The file's functions, in its order.
    pub(super) functions: RefCell<Vec<FunctionCopies>>,
}

/// A function of the file, and the copies of it that its calls need, since they may differ in precision.
pub(super) struct FunctionCopies {
    pub(super) original: RawMessage,
    /// Each body with the name that it is called by. The first has the function's own.
    pub(super) copies: Vec<(String, RawMessage)>,
}

/// The main graph or one call of a function: what its subgraphs have in common.
pub(super) struct ConvertedCall<'a> {
    pub(super) conversion: &'a Conversion<'a>,
    pub(super) opset: Option<i64>,
    pub(super) arguments: BTreeMap<&'a str, &'a AttributeValue>,
    pub(super) names: CallNames,
    pub(super) new_names: RefCell<HashSet<String>>,
}

/// A graph that is being converted.
pub(super) struct GraphConversion<'a> {
    pub(super) call: &'a ConvertedCall<'a>,
    graph: &'a GraphDef,
    outer: Option<&'a GraphConversion<'a>>,
    /// By their names in the source file.
    values: HashMap<String, ConvertedValue>,
    /// The types that the file states for its values.
    stated_types: HashMap<String, ValueType>,
    /// The values that must have their declared types under their own names: the model's outputs.
    pinned: HashSet<String>,
    /// The name of each cast so far, by the name of its input and by its type.
    casts: HashMap<(String, DType), String>,
    pub(super) nodes: Vec<RawMessage>,
}

impl<'a> Conversion<'a> {
    pub(super) fn new(
        converter: &'a Converter<'a>,
        choose: PrecisionChoice<'a>,
        narrowed: HashSet<usize>,
    ) -> Self {
        Self {
            converter,
            choose,
            narrowed,
            uses: RefCell::default(),
            nodes: RefCell::default(),
            functions: RefCell::default(),
        }
    }

    pub(super) fn run(self) -> Result<(Converted, ConstantUses)> {
        let mut file = self.converter.file.clone();
        for original in file.message.take_all(model::FUNCTION)? {
            let copies = Vec::new();
            let mut functions = self.functions.borrow_mut();
            functions.push(FunctionCopies { original, copies });
        }
        let mut main = file.message.take(model::GRAPH)?;
        self.convert_main_graph(&mut main)?;
        file.message.set_messages(model::GRAPH, [main]);

        let mut functions = Vec::new();
        for FunctionCopies { original, copies } in self.functions.into_inner() {
            if copies.is_empty() {
                functions.push(original);
            }
            for (name, mut body) in copies {
                body.set_text(function::NAME, &name);
                functions.push(body);
            }
        }
        file.message.set_messages(model::FUNCTION, functions);
        let nodes = self.nodes.into_inner();
        Ok((Converted { file, nodes }, self.uses.into_inner()))
    }

    fn convert_main_graph(&self, message: &mut RawMessage) -> Result<()> {
        let definition = &self.converter.model.graph;
        let given_types = &self.converter.input_types;
        let call = ConvertedCall {
            conversion: self,
            opset: self.converter.model.opset,
            arguments: BTreeMap::new(),
            names: CallNames::main(),
            new_names: RefCell::default(),
        };
        let mut main = GraphConversion::new(&call, definition, None);
        for output in message.open(graph::OUTPUT)? {
            main.pinned.insert(output.text(port::NAME));
        }
        for input in &definition.inputs {
            let dtype = input.dtype.or(given_types.get(&input.name).copied());
            let ty = dtype.map_or(ValueType::OTHER, |dtype| ValueType::of_port(input, dtype));
            main.define(&input.name, ConvertedValue::unchanged(&input.name, ty));
        }
        main.convert_weights(message)?;
        // Old exporters list every weight as an input. Those that a caller may well give keep their types.
        for input in &definition.overridable {
            let is_weight =
                matches!(&definition.initializers[&input.name], Ok(value) if is_matrix(value));
            if given_types.contains_key(&input.name) || !is_weight {
                self.note_exact_read(&main.look_up(&input.name)?);
            }
        }
        main.convert_body(message)?;
        for name in &main.pinned {
            self.note_exact_read(&main.look_up(name)?);
        }
        main.finish(message)
    }

    pub(super) fn note_exact_read(&self, value: &ConvertedValue) {
        self.uses.borrow_mut().read_exactly.extend(value.constant);
    }

    pub(super) fn note_half_read(&self, value: &ConvertedValue) {
        self.uses.borrow_mut().read_in_half.extend(value.constant);
    }

    /// Gives the next constant its number and the type in which it is stored.
    pub(super) fn constant(&self, name: &str, value: &HostTensor) -> ConvertedValue {
        let mut uses = self.uses.borrow_mut();
        let number = uses.count;
        uses.count += 1;

        let mut constant = ConvertedValue::unchanged(name, ValueType::tensor(value.dtype()));
        if self.converter.narrows {
            constant.provenance = self.converter.constants.provenance(value);
        }
        if value.dtype() == DType::F32 {
            constant.constant = Some(number);
        }
        if self.narrowed.contains(&number) {
            constant.held = ValueType::tensor(DType::F16);
        }
        constant
    }

    /// Puts a value, rounded to `f16`, in the place of a tensor's elements.
    pub(super) fn store_half(&self, message: &mut RawMessage, value: &HostTensor) -> Result<()> {
        message.remove(tensor::FLOAT_DATA);
        message.set_int(tensor::DATA_TYPE, code(DType::F16).into());
        message.set_bytes(tensor::RAW_DATA, self.converter.constants.half(value)?);
        Ok(())
    }
}

impl ConvertedCall<'_> {
    /// A name that nothing has yet, for a value in another type and for the cast that makes it.
    fn new_name(&self, value: &str, dtype: DType) -> String {
        let mut new_names = self.new_names.borrow_mut();
        let mut name = format!("{value}_{dtype}");
        let mut count = 1;
        while self.conversion.converter.names.contains(&name) || !new_names.insert(name.clone()) {
            count += 1;
            name = format!("{value}_{dtype}_{count}");
        }
        name
    }
}

impl<'a> GraphConversion<'a> {
    pub(super) fn new(
        call: &'a ConvertedCall<'a>,
        graph: &'a GraphDef,
        outer: Option<&'a Self>,
    ) -> Self {
        Self {
            call,
            graph,
            outer,
            values: HashMap::new(),
            stated_types: HashMap::new(),
            pinned: HashSet::new(),
            casts: HashMap::new(),
            nodes: Vec::new(),
        }
    }

    pub(super) fn define(&mut self, name: &str, value: ConvertedValue) {
        self.values.insert(name.to_owned(), value);
    }

    pub(super) fn look_up(&self, name: &str) -> Result<ConvertedValue> {
        match (self.values.get(name), self.outer) {
            (Some(value), _) => Ok(value.clone()),
            (None, Some(outer)) => outer.look_up(name),
            (None, None) => bail!(Invalid, "nothing defines '{}'", name.escape_debug()),
        }
    }

    /// The values that the graph returns.
    pub(super) fn results(&self) -> Result<Vec<ConvertedValue>> {
        let outputs = self.graph.outputs.iter();
        outputs.map(|output| self.look_up(&output.name)).collect()
    }

    /// The type of a value that no rule gives, such as the result of a custom op.
    pub(super) fn stated_type(&self, name: &str) -> Result<ValueType> {
        self.stated_types.get(name).copied().ok_or_else(|| {
            error!(
                Unsupported,
                "the type of '{}' is not known; state it in the file's value_info",
                name.escape_debug()
            )
        })
    }

    pub(super) fn convert_weights(&mut self, message: &mut RawMessage) -> Result<()> {
        let conversion = self.call.conversion;
        for stored in message.open(graph::INITIALIZER)? {
            let name = stored.text(tensor::NAME);
            let Ok(value) = &self.graph.initializers[&name] else {
                continue;
            };
            let constant = conversion.constant(&name, value);
            if constant.held != constant.declared {
                conversion.store_half(stored, value)?;
            }
            self.define(&name, constant);
        }
        // What is left stays as it is stored: it is sparse, or of a type that is not supported.
        let graph = self.graph;
        for (name, value) in &graph.initializers {
            if self.values.contains_key(name) {
                continue;
            }
            let weight = match value {
                Ok(value) => {
                    let constant = conversion.constant(name, value);
                    conversion.note_exact_read(&constant);
                    constant
                }
                Err(_) => ConvertedValue::unchanged(name, ValueType::OTHER),
            };
            self.define(name, weight);
        }
        Ok(())
    }

    /// Converts the nodes of a `GraphProto`.
    pub(super) fn convert_body(&mut self, message: &mut RawMessage) -> Result<()> {
        self.note_stated_types(message.open(graph::VALUE_INFO)?)?;
        self.note_stated_types(message.open(graph::OUTPUT)?)?;
        self.convert_nodes(message.take_all(graph::NODE)?)
    }

    pub(super) fn note_stated_types(&mut self, ports: Vec<&mut RawMessage>) -> Result<()> {
        for message in ports {
            if let Ok(proto) = ValueInfoProto::decode(&message.encode()?[..])
                && let Ok(stated) = Port::decode(&proto)
                && let Some(dtype) = stated.dtype
            {
                let ty = ValueType::of_port(&stated, dtype);
                self.stated_types.insert(stated.name, ty);
            }
        }
        Ok(())
    }

    /// Converts the nodes in an order in which they can run, which that of the file need not be.
    pub(super) fn convert_nodes(&mut self, mut messages: Vec<RawMessage>) -> Result<()> {
        for definition in &self.graph.nodes {
            let message = std::mem::take(&mut messages[definition.position]);
            self.convert_node(definition, message)?;
        }
        Ok(())
    }

    /// Puts the converted nodes in a `GraphProto`, and corrects the types that it states.
    pub(super) fn finish(mut self, message: &mut RawMessage) -> Result<()> {
        self.correct_types(message.open(graph::INPUT)?)?;
        self.correct_types(message.open(graph::VALUE_INFO)?)?;
        message.set_messages(graph::NODE, std::mem::take(&mut self.nodes));
        Ok(())
    }

    pub(super) fn correct_types(&self, ports: Vec<&mut RawMessage>) -> Result<()> {
        for message in ports {
            let name = message.text(port::NAME);
            if let Ok(value) = self.look_up(&name)
                && value.name == name
            {
                set_port_type(message, value.held)?;
            }
        }
        Ok(())
    }

    /// The name of the value in a type, after a cast if it is held in another.
    pub(super) fn in_type(&mut self, value: &ConvertedValue, ty: ValueType) -> Result<String> {
        let Some(dtype) = ty.castable().filter(|_| ty != value.held) else {
            return Ok(value.name.clone());
        };
        let key = (value.name.clone(), dtype);
        if let Some(name) = self.casts.get(&key) {
            return Ok(name.clone());
        }
        let name = self.call.new_name(&value.name, dtype);
        self.add_cast(&name, &value.name, &name, dtype)?;
        Ok(name)
    }

    /// Adds a converted node, and defines its results, which have the names that the source file gives them.
    pub(super) fn add_node(
        &mut self,
        mut message: RawMessage,
        mut results: Vec<ConvertedValue>,
    ) -> Result<()> {
        let source_names: Vec<_> = results.iter().map(|result| result.name.clone()).collect();
        for result in &mut results {
            let is_pinned = self.pinned.contains(&result.name) && result.held != result.declared;
            if let Some(dtype) = result.held.castable().filter(|_| is_pinned) {
                result.name = self.call.new_name(&result.name, dtype);
            }
        }
        let names: Vec<_> = results.iter().map(|result| result.name.clone()).collect();
        message.set_texts(node::OUTPUT, &names);
        self.nodes.push(message);

        for (source_name, result) in source_names.into_iter().zip(results) {
            if let Some(dtype) = result.declared.castable()
                && result.name != source_name
            {
                let cast_name = self.call.new_name(&source_name, dtype);
                self.add_cast(&cast_name, &result.name, &source_name, dtype)?;
            }
            self.define(&source_name, result);
        }
        Ok(())
    }

    fn add_cast(&mut self, name: &str, input: &str, output: &str, dtype: DType) -> Result<()> {
        if self.call.opset.is_none_or(|opset| opset < LEAST_OPSET) {
            bail!(
                Unsupported,
                "casts need ONNX's own operators in opset {LEAST_OPSET} or later"
            );
        }
        let mut cast = RawMessage::default();
        cast.set_texts(node::INPUT, &[input.to_owned()]);
        cast.set_texts(node::OUTPUT, &[output.to_owned()]);
        cast.set_text(node::NAME, name);
        cast.set_text(node::OP_TYPE, "Cast");
        cast.set_messages(node::ATTRIBUTE, [cast_target(dtype)]);
        self.nodes.push(cast);
        self.casts
            .insert((input.to_owned(), dtype), output.to_owned());
        Ok(())
    }
}

/// An attribute that still lacks its value.
pub(super) fn new_attribute(name: &str, kind: AttributeType) -> RawMessage {
    let mut message = RawMessage::default();
    message.set_text(attribute::NAME, name);
    message.set_int(attribute::TYPE, kind as i64);
    message
}

/// The attribute of a `Cast` that names its type.
pub(super) fn cast_target(dtype: DType) -> RawMessage {
    let mut target = new_attribute("to", AttributeType::Int);
    target.set_int(attribute::INT, code(dtype).into());
    target
}

/// Changes the element type of a `ValueInfoProto` that states one for a tensor of floats.
pub(super) fn set_port_type(message: &mut RawMessage, ty: ValueType) -> Result<()> {
    let Some(dtype) = ty.castable() else {
        return Ok(());
    };
    for stated in message.open(port::TYPE)? {
        for tensor_type in stated.open(port::TENSOR_TYPE)? {
            tensor_type.set_int(port::ELEMENT_TYPE, code(dtype).into());
        }
    }
    Ok(())
}
