//! The kernels of ONNX's attention. Its values are tested against ONNX Runtime, by the cases of `tools/contrib`.

use kernscope::{Model, ModelOptions};

use crate::harness::onnx::Graph;
use crate::harness::{kernel_names, on_both};

#[test]
fn grouped_heads_with_a_soft_cap_make_no_matrix_of_scores() {
    let weights = ["last i32[1] 1", "total i32[] 2"];
    let node = "y = com.microsoft::GroupQueryAttention x _ _ _ _ last total num_heads=4 kv_num_heads=2 softcap=3.0";
    let input = "x f32[1,2,8] 1 2 3 4 5 6 7 8 8 7 6 5 4 3 2 1";
    let file = Graph::new(&[input], &weights, &[node]).file();
    on_both(|device| {
        let model = Model::from_bytes(device, file.clone(), &ModelOptions::new())?;
        let x = device.randn([1, 2, 8], 1)?;
        let (_, profile) = device.profile(|| model.run(&[("x", &x)]))?;
        let names = kernel_names(&profile);
        assert!(names.contains(&"Attention"), "{names:?}");
        assert!(!names.contains(&"Softmax"), "{names:?}");
        Ok(())
    });
}
