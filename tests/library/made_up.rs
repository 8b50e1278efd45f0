//! Inputs that are made up: their sizes, their values, and what the user is told. Each set is run.

use std::sync::LazyLock;

use kernscope::{
    Device, HostTensor, MadeUpInputs, MakeUpOptions, Model, ModelOptions, Result, Spelling,
};
use kernscope_onnx_writer::{GraphWriter, NodeWriter, TensorWriter, parse_tensor, parse_type};

static CPU: LazyLock<Device> = LazyLock::new(Device::cpu);

/// A graph without outputs. Weights are written as `w f32[2,3]`, and are zeros unless their elements follow.
fn graph(inputs: &[&str], weights: &[&str], nodes: &[&str]) -> GraphWriter {
    let mut graph = GraphWriter::new();
    for input in inputs {
        graph = graph.input(input);
    }
    for weight in weights {
        let (name, value) = weight.split_once(' ').unwrap();
        graph = graph.weight(if value.contains(' ') {
            TensorWriter::parse(weight)
        } else {
            let ty = parse_type(value);
            let zeros = vec![0; ty.bytes()];
            TensorWriter::new(name, &HostTensor::from_bytes(ty, zeros).unwrap())
        });
    }
    for node in nodes {
        graph = graph.node(NodeWriter::parse(node));
    }
    graph
}

fn load(graph: GraphWriter) -> Model {
    Model::from_bytes(&CPU, graph.model(17), &ModelOptions::new()).unwrap()
}

fn model(inputs: &[&str], weights: &[&str], nodes: &[&str]) -> Model {
    load(graph(inputs, weights, nodes).output("y"))
}

/// A model that takes any sizes.
fn lenient(inputs: &[&str]) -> Model {
    model(inputs, &["w f32[1]"], &["y = Identity w"])
}

fn make_up(
    model: &Model,
    given: &[(&str, &HostTensor)],
    options: &MakeUpOptions,
) -> Result<MadeUpInputs> {
    let made_up = model.make_up_inputs(given, options)?;
    let made = made_up.tensors.iter().map(|(name, x)| (name.as_str(), x));
    let mut inputs = Vec::new();
    for (name, value) in made.chain(given.iter().copied()) {
        inputs.push((name, CPU.upload(value)?.into()));
    }
    let run = model.run_values(&inputs);
    run.map_err(|error| made_up.explain(error))?;
    Ok(made_up)
}

fn shapes_of(made_up: &MadeUpInputs) -> String {
    let shapes = made_up.tensors.iter().map(|(_, x)| x.shape().to_string());
    shapes.collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn shapes_with(model: &Model, options: &MakeUpOptions) -> String {
    shapes_of(&make_up(model, &[], options).unwrap())
}

#[track_caller]
fn shapes(model: &Model) -> String {
    shapes_with(model, &MakeUpOptions::new())
}

#[test]
fn the_saved_cases_run() -> Result<()> {
    let cases: [(&[u8], &str); 3] = [
        (
            include_bytes!("../cases/inputs/axis_is_a_sum/model.onnx"),
            "[1, 128] [1, 128] [1, 256]",
        ),
        (
            include_bytes!("../cases/inputs/channels_fixed_by_a_filter/model.onnx"),
            "[1, 3, 128, 128]",
        ),
        (
            include_bytes!("../cases/inputs/made_up_axis_named_question_mark/model.onnx"),
            "[1, 2, 8, 8]",
        ),
    ];
    for (file, expected) in cases {
        let model = Model::from_bytes(&CPU, file, &ModelOptions::new())?;
        assert_eq!(shapes(&model), expected);
    }
    Ok(())
}

#[test]
fn weights_give_the_sizes_that_they_constrain() {
    let filter = model(&["x f32[?,?,?,?]"], &["w f32[2,9,1,1]"], &["y = Conv x w"]);
    assert_eq!(shapes(&filter), "[1, 9, 128, 128]");

    let grouped = ["y = Conv x w group=5"];
    let grouped = model(&["x f32[n,c,8,8]"], &["w f32[5,7,1,1]"], &grouped);
    assert_eq!(shapes(&grouped), "[1, 35, 8, 8]");

    let dense = model(&["x f32[n,k]"], &["w f32[777,2]"], &["y = MatMul x w"]);
    assert_eq!(shapes(&dense), "[1, 777]");

    let no_batch = model(&["x f32[k]"], &["w f32[77,2]"], &["y = MatMul x w"]);
    assert_eq!(shapes(&no_batch), "[77]");

    let positions = model(
        &["ids i64[n,length]"],
        &["table f32[77,2]", "zero i64[] 0", "one i64[] 1"],
        &[
            "shape = Shape ids",
            "length = Gather shape one",
            "positions = Range zero length one",
            "y = Gather table positions",
        ],
    );
    assert_eq!(shapes(&positions), "[1, 77]");
}

/// A length of 1 or 2 would run too, since one frame broadcasts over the table.
#[test]
fn a_size_is_found_through_strides_and_does_not_shrink_to_a_broadcast() {
    let encoder = model(
        &["x f32[n,4,frames]"],
        &["w f32[2,4,2]", "table f32[2,1500]"],
        &["h = Conv x w strides=[2]", "y = Add h table"],
    );
    assert_eq!(shapes(&encoder), "[1, 4, 3000]");

    let patches = model(
        &["x f32[n,1,?,?]"],
        &["w f32[1,1,14,14]", "dense f32[1369,2]"],
        &[
            "h = Conv x w strides=[14,14]",
            "flat = Flatten h",
            "y = MatMul flat dense",
        ],
    );
    assert_eq!(shapes(&patches), "[1, 1, 528, 528]");
}

#[test]
fn declared_outputs_choose_among_the_sizes_that_run() {
    let one_token = graph(&["x f32[n,tokens]"], &[], &["y = Neg x"]);
    let one_token = load(one_token.typed_output("y f32[n,1]"));
    assert_eq!(shapes(&one_token), "[1, 1]");
    let longer = MakeUpOptions::new().dim("tokens", 5);
    assert_eq!(shapes_with(&one_token, &longer), "[1, 5]");

    let rows = ["rows i64[2] -1 1024"];
    let flattened = graph(&["x f32[n,1,h,w]"], &rows, &["y = Reshape x rows"]);
    let flattened = load(flattened.typed_output("y f32[n,1024]"));
    assert_eq!(shapes(&flattened), "[1, 1, 32, 32]");

    let stale = graph(&["x f32[n,length]"], &[], &["y = Concat x x axis=1"]);
    assert_eq!(shapes(&load(stale.typed_output("y f32[n,7]"))), "[1, 128]");
}

/// Each trial lowers thousands of nodes, so the budget allows only about a hundred.
#[test]
fn a_fault_deep_in_a_long_model_is_cured_within_the_budget() {
    let mut nodes = vec!["h0 = Concat a b c axis=1".to_owned()];
    nodes.extend((0..2000).map(|index| format!("h{} = Identity h{index}", index + 1)));
    nodes.push("y = Add h2000 w".to_owned());
    let nodes: Vec<_> = nodes.iter().map(String::as_str).collect();
    let inputs = ["a f32[1,l,9]", "b f32[1,m,9]", "c f32[1,n,9]"];
    let model = model(&inputs, &["w f32[11,3,9]"], &nodes);
    assert_eq!(shapes(&model), "[1, 1, 9] [1, 1, 9] [1, 1, 9]");
}

#[test]
fn a_waveform_that_is_too_short_becomes_a_second_long() {
    let model = model(
        &["x f32[batch,samples]"],
        &["w f32[1,1,400]", "axes i64[1] 1"],
        &["h = Unsqueeze x axes", "y = Conv h w strides=[320]"],
    );
    assert_eq!(shapes(&model), "[1, 16000]");
}

#[test]
fn formulas_follow_their_variables_and_are_solved_for_them() -> Result<()> {
    let model = model(
        &["k f32[1,past]", "x f32[1,seq]", "mask f32[1,past+seq]"],
        &[],
        &["c = Concat k x axis=1", "y = Mul c mask"],
    );
    let options = MakeUpOptions::new;
    let cases = [
        (options().dim("past", 0), "[1, 0] [1, 128] [1, 128]"),
        (options().dim("past+seq", 9), "[1, 0] [1, 9] [1, 9]"),
        (
            options().dim("seq", 1).shape("mask", [1, 9]),
            "[1, 8] [1, 1] [1, 9]",
        ),
    ];
    for (options, expected) in cases {
        assert_eq!(shapes_with(&model, &options), expected);
    }
    let multiples = lenient(&["x f32[n,3,32*h,32*w]"]);
    assert_eq!(shapes(&multiples), "[1, 3, 128, 128]");
    let options = options().dim("h", 2);
    assert_eq!(shapes_with(&multiples, &options), "[1, 3, 64, 128]");
    Ok(())
}

fn decoder(mask_length: &str, nodes: &[&str]) -> Model {
    let inputs = [
        "input_ids i64[batch,seq]",
        &format!("attention_mask i64[batch,{mask_length}]"),
        "position_ids i64[batch,seq]",
        "past_key_values.0.key f32[batch,2,past,4]",
    ];
    let weights = ["column i64[2] 1 1"];
    model(&inputs, &weights, nodes)
}

#[test]
fn a_decoders_mask_covers_its_past_and_new_tokens_whatever_it_is_called() -> Result<()> {
    let options = MakeUpOptions::new().dim("seq", 2).dim("past", 5);
    for mask_length in ["past+seq", "past+1", "total", "seq", "?"] {
        let model = decoder(mask_length, &["y = Identity input_ids"]);
        let made_up = make_up(&model, &[], &options)?;
        assert_eq!(shapes_of(&made_up), "[1, 2] [1, 7] [1, 2] [1, 2, 5, 4]");
        assert_eq!(made_up.tensors[2].1.to_vec::<i64>()?, [5, 6]);
    }
    let as_named = decoder("seq", &["y = Add input_ids attention_mask"]);
    let expected = "[1, 2] [1, 2] [1, 2] [1, 2, 5, 4]";
    assert_eq!(shapes_with(&as_named, &options), expected);

    let one_token = decoder("total", &["y = Reshape input_ids column"]);
    assert_eq!(shapes(&one_token), "[1, 1] [1, 129] [1, 1] [1, 2, 128, 4]");
    Ok(())
}

/// A far longer input would seem to pass, since its indices are too many to check without a run.
#[test]
fn positions_past_their_table_shorten_both_the_cache_and_the_tokens() {
    let inputs = [
        "input_ids i64[batch,seq]",
        "attention_mask i64[batch,total]",
        "position_ids i64[batch,seq]",
        "past f32[batch,1,past,1]",
    ];
    let weights = ["table f32[130,1024]", "offset i64[] 2"];
    let nodes = ["rows = Add position_ids offset", "y = Gather table rows"];
    let model = model(&inputs, &weights, &nodes);
    assert_eq!(shapes(&model), "[1, 64] [1, 128] [1, 64] [1, 1, 64, 1]");
}

#[test]
fn a_branch_gives_sizes_and_bounds_as_the_main_graph_does() -> Result<()> {
    let branch = |nodes: &[&str]| graph(&[], &[], nodes).output("z");
    let taken = branch(&["h = Gather table ids", "z = Add h positions"]);
    let node = NodeWriter::parse("y = If use_cache_branch")
        .subgraph("then_branch", taken)
        .subgraph("else_branch", branch(&["z = Gather table ids"]));
    let inputs = ["ids i64[1,length]", "use_cache_branch bool[1]"];
    let merged = graph(&inputs, &["table f32[50,2]", "positions f32[20,2]"], &[]);
    let model = load(merged.node(node).output("y"));

    let made_up = make_up(&model, &[], &MakeUpOptions::new())?;
    let notice = "made up 'ids' i64[1, 20] (random below 50), 'use_cache_branch' bool[1] (ones), \
                  as if by --dim length=20 --value use_cache_branch=1";
    assert_eq!(made_up.notices, [notice]);
    let ids = made_up.tensors[0].1.to_vec::<i64>()?;
    assert!(ids.iter().any(|&id| id != ids[0]));

    let other_branch = MakeUpOptions::new().value("use_cache_branch", false);
    assert_eq!(shapes_with(&model, &other_branch), "[1, 128] [1]");
    Ok(())
}

#[test]
fn configs_give_the_first_guess() {
    let image = "pixel_values f32[batch,num_channels,height,width]";
    let cases = [
        (
            image,
            r#"{"num_channels": 1, "image_size": 518}"#,
            r#"{"crop_size": {"height": 20, "width": 30}, "size": {"shortest_edge": 256}}"#,
            "[1, 1, 20, 30]",
        ),
        (
            image,
            "{}",
            r#"{"do_center_crop": false, "crop_size": 9, "size": {"shortest_edge": 40}}"#,
            "[1, 3, 40, 40]",
        ),
        (
            "sample f32[?,?,?,?]",
            "\u{feff}{\"in_channels\": 4, \"sample_size\": [8, 16]}",
            "null",
            "[1, 4, 8, 16]",
        ),
        (
            "latent_sample f32[batch,num_channels_latent,latent_height,latent_width]",
            r#"{"in_channels": 3, "latent_channels": 4, "sample_size": 64, "block_out_channels": [1, 1, 1]}"#,
            "{}",
            "[1, 4, 16, 16]",
        ),
        (
            "input_values f32[batch_size,sequence_length]",
            r#"{"batch_size": 64}"#,
            r#"{"sampling_rate": 8000}"#,
            "[1, 8000]",
        ),
        (
            "input_features f32[batch,feature_size,frames]",
            "{}",
            r#"{"feature_size": 80, "nb_max_frames": 300, "sampling_rate": 8000}"#,
            "[1, 80, 300]",
        ),
        (
            "input_ids i64[batch,num_choices,length]",
            "{}",
            "{}",
            "[1, 1, 128]",
        ),
        (image, r#"{"image_size": -5}"#, "[]", "[1, 3, 128, 128]"),
    ];
    for (input, config, preprocessor, expected) in cases {
        let options = MakeUpOptions::new()
            .config(config)
            .preprocessor_config(preprocessor);
        assert_eq!(shapes_with(&lenient(&[input]), &options), expected);
    }
}

#[test]
fn a_config_that_is_wrong_or_broken_does_not_stop_the_model() -> Result<()> {
    let model = model(&["x f32[1,?,2,?]"], &["w f32[1,5,1,1]"], &["y = Conv x w"]);
    let options = MakeUpOptions::new()
        .config(r#"{"num_channels": 2}"#)
        .preprocessor_config("{");
    let made_up = make_up(&model, &[], &options)?;
    assert_eq!(shapes_of(&made_up), "[1, 5, 2, 128]");
    let start = "preprocessor_config.json is ignored, because it is not JSON";
    assert!(made_up.notices[0].starts_with(start));
    Ok(())
}

#[test]
fn unnamed_axes_follow_the_inputs_that_are_given() -> Result<()> {
    let model = lenient(&[
        "ids i64[?,?]",
        "mask i64[?,?]",
        "state f32[2,?,8]",
        "sr i64[]",
        "lengths i32[?]",
    ]);
    let ids = parse_tensor("i64[2,3] 1 2 3 4 5 6");
    let made_up = make_up(&model, &[("ids", &ids)], &MakeUpOptions::new())?;
    assert_eq!(shapes_of(&made_up), "[2, 3] [2, 2, 8] [] [2]");
    assert_eq!(made_up.tensors[2].1, parse_tensor("i64[] 16000"));
    assert_eq!(made_up.tensors[3].1, parse_tensor("i32[2] 3 3"));
    Ok(())
}

#[test]
fn options_set_shapes_and_values_or_say_why_not() -> Result<()> {
    let inputs = ["x f32[n,?]", "size i64[n,2]", "count u8[]", "w f32[1]"];
    let model = lenient(&inputs);
    let options = MakeUpOptions::new;
    let set = options()
        .shape("x", [2, 1])
        .value("x", 0.5)
        .values("size", [480, 640])
        .value("w", 3);
    let made_up = make_up(&model, &[], &set)?;
    let tensors: Vec<_> = made_up.tensors.into_iter().map(|(_, x)| x).collect();
    let expected = [
        "f32[2,1] 0.5 0.5",
        "i64[2,2] 480 640 480 640",
        "u8[] 1",
        "f32[1] 3",
    ];
    assert_eq!(tensors, expected.map(parse_tensor));

    let mistakes = [
        (
            options().shape("z", [1]),
            "--shape z=1: the model has no such input; it takes 'x', 'size', 'count'",
        ),
        (
            options().shape("size", [1, 3]),
            "--shape size=1x3: the model takes i64[n, 2]",
        ),
        (
            options().value("count", 256),
            "--value count=256: the input's type, u8, cannot hold that",
        ),
        (
            options().values("size", [1, 2, 3]),
            "--value size=1,2,3: give one value, or one for each place along the last axis, whose size is 2",
        ),
        (
            options().shape("x", [2, 2]).dim("n", 3),
            "--dim n=3: an input or another --dim has already made it 2",
        ),
    ];
    for (options, expected) in mistakes {
        let error = make_up(&model, &[], &options).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
    Ok(())
}

#[test]
fn the_notice_folds_a_cache_and_quotes_names_for_a_shell() -> Result<()> {
    let mut inputs = vec!["x f32[$(batch),2]".to_owned()];
    inputs.extend((0..60).map(|layer| format!("past.{layer} f32[1,2,?,4]")));
    let inputs: Vec<_> = inputs.iter().map(String::as_str).collect();
    let made_up = make_up(&lenient(&inputs), &[], &MakeUpOptions::new())?;
    let notice = "made up 'x' f32[1, 2] (random in 0..1), 'past.0' and 59 like it f32[1, 2, 128, 4] (random in 0..1), \
                  as if by --dim '$(batch)'=1 --shape past.0=1x2x128x4";
    assert_eq!(made_up.notices, [notice]);

    let keywords = MakeUpOptions::new().spelling(Spelling::Keywords);
    let made_up = make_up(&lenient(&inputs), &[], &keywords)?;
    let end = r#"as if by dims={"$(batch)": 1}, shapes={"past.0": [1, 2, 128, 4]}"#;
    assert!(made_up.notices[0].ends_with(end), "{:?}", made_up.notices);

    let pasted = MakeUpOptions::new().shape("past.0", [1, 2, 7, 4]);
    let made_up = make_up(&lenient(&inputs), &[], &pasted)?;
    assert_eq!(*made_up.tensors[60].1.shape(), [1, 2, 7, 4]);
    Ok(())
}

#[test]
fn a_model_that_takes_no_size_fails_with_the_flag_to_give() {
    let model = model(
        &["x f32[?,?]"],
        &["a f32[5,2]", "b f32[7,2]"],
        &["h = MatMul x a", "i = MatMul x b", "y = Add h i"],
    );
    let error = make_up(&model, &[], &MakeUpOptions::new()).unwrap_err();
    let message = error.to_string();
    assert!(message.starts_with("node 'MatMul#1'"), "{message}");
    assert!(message.ends_with(" in --shape x=1x5"), "{message}");
}
