//! Recurrent layers as a whole. Their values are tested against ONNX Runtime, by the cases of `tools/contrib`.

use kernscope::{Model, ModelOptions};

use crate::harness::onnx::Graph;
use crate::harness::{kernel_names, on_both};

#[test]
fn the_kernels_do_not_grow_with_the_steps() {
    let weights = [
        "w f32[2,4,1] 1 2 3 4 4 3 2 1",
        "r f32[2,4,1] 1 0 1 0 0 1 0 1",
    ];
    let node = "y = LSTM x w r direction=bidirectional";
    let file = Graph::new(&["x f32[1,1,1] 0"], &weights, &[node]).file();
    on_both(|device| {
        let model = Model::from_bytes(device, file.clone(), &ModelOptions::new())?;
        for steps in [2, 300] {
            let x = device.randn([steps, 1, 1], 1)?;
            let (_, profile) = device.profile(|| model.run(&[("x", &x)]))?;
            assert_eq!(kernel_names(&profile), ["MatMul", "Recurrence"]);
        }
        Ok(())
    });
}
