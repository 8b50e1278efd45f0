//! Loops whose body is planned once, and replayed for each trip.

use std::collections::HashSet;
use std::sync::Arc;

use kernscope::{
    Device, ErrorKind, Fate, HostTensor, Model, ModelOptions, Profile, Result, Tensor,
};
use kernscope_onnx_writer::parse_tensor;

use crate::harness::onnx::Graph;
use crate::harness::{assert_error, kernel_names, on_both};

/// A model whose last node has a `body` with these inputs, nodes and outputs. The body's constants are `one` of
/// `i64` and `two` of `f32`.
fn with_body(
    device: &Device,
    outer: Graph,
    [inputs, nodes, outputs]: [&[&'static str]; 3],
) -> Result<Model> {
    let body = Graph::new(inputs, &["one i64[] 1", "two f32[] 2"], nodes).with_outputs(outputs);
    let file = outer.with_subgraph("body", &body).file();
    Model::from_bytes(device, file, &ModelOptions::new())
}

/// The inputs of a `Loop`'s body that carries `v`. Their values are not used.
const LOOP_INPUTS: &[&str] = &["i i64[] 0", "go bool[] 1", "v f32[] 0"];

fn counted_loop(outputs: &[&'static str]) -> Graph {
    let node = if outputs.len() == 1 {
        "y = Loop n _ x"
    } else {
        "y,all = Loop n _ x"
    };
    Graph::new(&["n i64[] 0", "x f32[] 0"], &[], &[node]).with_outputs(outputs)
}

fn run(device: &Device, model: &Model, inputs: &[&str]) -> Result<(Vec<HostTensor>, Profile)> {
    let mut tensors = Vec::new();
    for text in inputs {
        tensors.push(device.upload(&parse_tensor(text))?);
    }
    let names = model.inputs().iter().map(|port| port.name.as_str());
    let named: Vec<_> = names.zip(&tensors).collect();
    let (outputs, profile) = device.profile(|| model.run(&named))?;
    let outputs = outputs.iter().map(Tensor::to_host).collect::<Result<_>>()?;
    Ok((outputs, profile))
}

/// How many different steps of plans did the work of this node. A step that is replayed counts once.
fn planned_steps(profiles: &[Profile], node: &str) -> usize {
    let records = profiles.iter().flat_map(|profile| &profile.kernels);
    let of_node = records.filter(|record| record.kernel.nodes.iter().any(|name| name == node));
    let steps: HashSet<_> = of_node.map(|record| Arc::as_ptr(&record.kernel)).collect();
    steps.len()
}

fn waits(profile: &Profile) -> usize {
    kernel_names(profile)
        .iter()
        .filter(|&&name| name == "Wait")
        .count()
}

#[test]
fn every_number_of_trips_replays_one_body() {
    on_both(|device| {
        let body: [&[_]; 3] = [LOOP_INPUTS, &["next = Add v x"], &["go", "next", "v"]];
        let model = with_body(device, counted_loop(&["y", "all"]), body)?;
        let mut profiles = Vec::new();
        for trips in [3, 0, 1, 230, 3, 100] {
            let (outputs, profile) =
                run(device, &model, &[&format!("i64[] {trips}"), "f32[2] 1 -1"])?;
            let multiples = |count: i32| [count as f32, -count as f32];
            assert_eq!(outputs[0].to_vec::<f32>()?, multiples(trips + 1));
            assert_eq!(**outputs[1].shape(), [trips as usize, 2]);
            assert_eq!(
                outputs[1].to_vec::<f32>()?,
                Vec::from_iter((1..=trips).flat_map(multiples))
            );
            assert_eq!(waits(&profile), 1);
            profiles.push(profile);
        }
        assert_eq!(planned_steps(&profiles, "next"), 1);
        Ok(())
    });
}

#[test]
fn a_condition_on_the_device_is_read_in_each_trip_and_its_node_lists_every_step() {
    on_both(|device| {
        let outer = Graph::new(
            &["x f32[] 0", "end f32[] 0"],
            &["on bool[] 1"],
            &["y = Loop _ on x"],
        );
        let nodes = ["next = Mul v two", "more = Less next end"];
        let model = with_body(device, outer, [LOOP_INPUTS, &nodes, &["more", "next"]])?;
        let mut profiles = Vec::new();
        for (end, expected, trips) in [("f32[] 7", 8.0, 3), ("f32[] 20", 32.0, 5)] {
            let (outputs, profile) = run(device, &model, &["f32[] 1", end])?;
            assert_eq!(outputs[0].to_vec::<f32>()?, [expected]);
            assert_eq!(
                kernel_names(&profile),
                ["Mul", "Less", "Wait"].repeat(trips)
            );
            profiles.push(profile);
        }
        assert_eq!(planned_steps(&profiles, "next"), 1);

        let x = device.tensor(&[1.0_f32], [])?;
        let end = device.tensor(&[7.0_f32], [])?;
        let nodes = model.source_nodes(&[("x", &x), ("end", &end)])?;
        let more = nodes.iter().find(|node| node.name == "more").unwrap();
        assert_eq!(more.fate, Fate::Ran(vec![1, 4, 7]));
        Ok(())
    });
}

#[test]
fn a_counter_and_its_condition_take_no_kernel_and_no_wait_in_a_trip() {
    on_both(|device| {
        let inputs = ["n i64[] 0", "x f32[] 0", "table f32[] 0"];
        let outer = Graph::new(
            &inputs,
            &["on bool[] 1", "zero i64[] 0"],
            &["y,count = Loop _ on x zero"],
        );
        let body_inputs = [LOOP_INPUTS, &["at i64[] 0"]].concat();
        let nodes = [
            "row = Gather table at",
            "next = Add v row",
            "after = Add at one",
            "more = Less after n",
        ];
        let outer = outer.with_outputs(&["y", "count"]);
        let model = with_body(
            device,
            outer,
            [&body_inputs, &nodes, &["more", "next", "after"]],
        )?;
        let sum_up_to = |n: &str| run(device, &model, &[n, "f32[] 0", "f32[4] 1 20 300 4000"]);

        let (outputs, profile) = sum_up_to("i64[] 3")?;
        assert_eq!(
            outputs,
            [parse_tensor("f32[] 321"), parse_tensor("i64[] 3")]
        );
        assert_eq!(
            kernel_names(&profile),
            [vec!["Wait"], ["Gather", "Add"].repeat(3)].concat()
        );
        assert_error(
            sum_up_to("i64[] 5"),
            ErrorKind::Invalid,
            &["index 4 is out of range"],
        );
        Ok(())
    });
}

#[test]
fn carried_tensors_may_trade_places() {
    on_both(|device| {
        let outer = Graph::new(
            &["n i64[] 0", "x f32[] 0"],
            &["w f32[] 5"],
            &["y,z = Loop n _ x w"],
        );
        let body_inputs = [LOOP_INPUTS, &["u f32[] 0"]].concat();
        let body: [&[_]; 3] = [&body_inputs, &["same = Identity v"], &["go", "u", "same"]];
        let model = with_body(device, outer.with_outputs(&["y", "z"]), body)?;
        let (outputs, _) = run(device, &model, &["i64[] 3", "f32[] 1"])?;
        assert_eq!(outputs, ["f32[] 5", "f32[] 1"].map(parse_tensor));
        Ok(())
    });
}

#[test]
fn a_body_may_read_what_no_trip_changes_and_is_planned_again_for_another_value() {
    on_both(|device| {
        let inputs = ["n i64[] 0", "x f32[] 0", "shape i64[] 0"];
        let outer = Graph::new(&inputs, &[], &["y,all = Loop n _ x"]).with_outputs(&["all"]);
        let nodes = ["next = Mul v two", "entry = Reshape next shape"];
        let model = with_body(
            device,
            outer,
            [LOOP_INPUTS, &nodes, &["go", "next", "entry"]],
        )?;
        for (shape, expected) in [
            ("i64[2] 1 2", "f32[2,1,2] 2 4 4 8"),
            ("i64[2] 2 1", "f32[2,2,1] 2 4 4 8"),
        ] {
            let (outputs, profile) = run(device, &model, &["i64[] 2", "f32[2] 1 2", shape])?;
            assert_eq!(outputs, [parse_tensor(expected)]);
            assert_eq!(planned_steps(&[profile], "next"), 1);
        }
        Ok(())
    });
}

#[test]
fn trips_that_differ_in_a_shape_or_a_branch_are_unrolled() {
    let growing: &[_] = &["next = Concat v v axis=0"];
    let reading: &[_] = &[
        "ones = Range i n one",
        "size = Size ones",
        "wide = Cast size to=1",
        "next = Add v wide",
    ];
    on_both(|device| {
        for (nodes, expected) in [(growing, "f32[4] 1 1 1 1"), (reading, "f32[1] 4")] {
            let model = with_body(
                device,
                counted_loop(&["y"]),
                [LOOP_INPUTS, nodes, &["go", "next"]],
            )?;
            for _ in 0..2 {
                let (outputs, _) = run(device, &model, &["i64[] 2", "f32[1] 1"])?;
                assert_eq!(outputs, [parse_tensor(expected)]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_long_scan_replays_one_body_along_any_axis_and_direction() {
    const STEPS: usize = 600;
    let node = "y,all = Scan s x num_scan_inputs=1 scan_input_axes=[1] scan_input_directions=[1] \
        scan_output_axes=[-1] scan_output_directions=[1]";
    on_both(|device| {
        let outer = Graph::new(&["s i32[] 0", "x i32[] 0"], &[], &[node]).with_outputs(&["all"]);
        let body: [&[_]; 3] = [
            &["a i32[] 0", "b i32[] 0"],
            &["sum = Add a b"],
            &["sum", "sum"],
        ];
        let model = with_body(device, outer, body)?;
        let values = Vec::from_iter(0..2 * STEPS as i32);
        let s = device.tensor(&[0, 0], [2])?;
        let x = device.tensor(&values, [2, STEPS])?;
        let (outputs, profile) = device.profile(|| model.run(&[("s", &s), ("x", &x)]))?;

        let sums_to_end =
            |row: &[i32]| Vec::from_iter((0..STEPS).map(|at| row[at..].iter().sum::<i32>()));
        let expected = Vec::from_iter(values.chunks(STEPS).flat_map(sums_to_end));
        assert_eq!(outputs[0].to_vec::<i32>()?, expected);
        assert_eq!(waits(&profile), 0);
        assert_eq!(planned_steps(&[profile], "sum"), 1);
        Ok(())
    });
}

#[test]
fn a_known_loop_that_is_now_too_long_is_refused_at_once() {
    on_both(|device| {
        let body: [&[_]; 3] = [LOOP_INPUTS, &["next = Neg v"], &["go", "next"]];
        let model = with_body(device, counted_loop(&["y"]), body)?;
        run(device, &model, &["i64[] 2", "f32[] 1"])?;
        assert_error(
            run(device, &model, &["i64[] 9000000", "f32[] 1"]),
            ErrorKind::Unsupported,
            &["node 'y' (Loop): it runs 9000000 times: a run may go through at most"],
        );
        Ok(())
    });
}
