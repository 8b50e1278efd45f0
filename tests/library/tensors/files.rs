//! Device tensors in npy, npz and safetensors files.

use std::io::Cursor;

use kernscope::DType::{Bool, F16, F32, I8, I32, I64, U8, U32};
use kernscope::{npy, safetensors};

use crate::harness::on_both;

#[test]
fn every_type_comes_back_from_every_format() {
    on_both(|device| {
        for dtype in [F32, F16, I32, I64, U32, U8, I8, Bool] {
            let view = device
                .arange(I32, 6)?
                .cast(dtype)?
                .reshape([2, 3])?
                .transpose(0, 1)?;
            let named = [("x".to_owned(), view.to_host()?)];
            let mut single = Vec::new();
            let mut archive = Cursor::new(Vec::new());
            npy::write(&mut single, &named[0].1)?;
            npy::write_archive(&mut archive, &named)?;
            assert_eq!(npy::read_archive(archive)?, named);
            assert_eq!(safetensors::read(safetensors::write(&named)?)?, named);
            let same = device.upload(&npy::read(&single[..])?)?.eq(&view)?;
            assert_eq!(same.to_vec::<bool>()?, [true; 6], "{dtype}");
        }
        Ok(())
    });
}
