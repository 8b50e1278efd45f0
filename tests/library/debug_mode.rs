//! Debug mode's log lines, and its search for NaN and infinity.

use std::sync::{Arc, Mutex};

use kernscope::wgpu::Features;
use kernscope::{
    Attributes, CustomOp, DType, DebugMode, ErrorKind, LogEntry, Logger, Model, ModelOptions,
    OnNonFinite, Result, Tensor,
};

use crate::harness::{
    Application, Log, SteppingTimer, assert_error, assert_values, on_both_alone, onnx,
};

#[test]
fn a_line_has_the_name_time_shape_size_inputs_and_programs_while_the_mode_is_on() {
    on_both_alone(|device| {
        let a = device.ones(DType::F32, [2, 3])?;
        let b = device.ones(DType::F32, [3, 4])?;
        SteppingTimer::install(device);
        let (_, profile) = device.profile(|| a.matmul(&b))?;
        let log = Log::install(device, DebugMode::new());
        a.matmul(&b)?;
        device.set_debug(None);
        a.relu()?.to_host()?;
        let program = &profile.kernels[0].programs[0].name;
        log.assert_starts(&[&format!(
            "MatMul 20.000 ms 2D f32[2, 4] 8 a: f32[2, 3], b: f32[3, 4] {program}: "
        )]);
        Ok(())
    });
}

#[test]
fn only_the_form_for_terminals_is_coloured() {
    struct BothForms(Mutex<Vec<bool>>);
    impl Logger for BothForms {
        fn kernel(&self, entry: &LogEntry<'_>) {
            let forms = [format!("{entry}"), format!("{entry:#}")];
            self.0
                .lock()
                .unwrap()
                .extend(forms.map(|line| line.contains("\x1b[")));
        }

        fn warning(&self, _: &str) {}
    }
    on_both_alone(|device| {
        let logger = Arc::new(BothForms(Mutex::default()));
        device.set_debug(Some(DebugMode::new().logger(logger.clone())));
        device.ones(DType::F32, [2])?.relu()?.to_host()?;
        assert_eq!(*logger.0.lock().unwrap(), [false, true]);
        Ok(())
    });
}

#[test]
fn a_max_nested_in_a_matmul_is_logged_first_and_the_timer_is_used_twice() {
    on_both_alone(|device| {
        let owner = device.clone();
        let matmul = CustomOp::new("MatMul", &["x"], |types, _| Ok(types.to_vec())).with_reference(
            move |inputs, _| Ok(vec![owner.upload(&inputs[0])?.max(..)?.to_host()?]),
        );
        let timer = SteppingTimer::install(device);
        let log = Log::install(device, DebugMode::new());
        Tensor::custom(&matmul, &[&device.ones(DType::F32, [])?], Attributes::new())?;
        device.wait()?;
        log.assert_starts(&["Max 10.000 ms", "MatMul 20.000 ms"]);
        assert_eq!(timer.uses(), 2);
        Ok(())
    });
}

#[test]
fn a_warning_follows_the_line_with_the_count_first_index_and_call_site() {
    on_both_alone(|device| {
        let x = device.tensor(&[1.0_f32, 2.0, -1.0, -2.0], [2, 2])?;
        for dtype in [DType::F32, DType::F16] {
            device.set_debug(None);
            let x = x.cast(dtype)?;
            let log = Log::install(device, DebugMode::new());
            let line = line!() + 1;
            let y = x.log()?;
            assert_eq!(
                y.to_host()?
                    .scalars()
                    .filter(|value| value.to_f64().is_nan())
                    .count(),
                2
            );
            let finding = format!("2 of 4 elements of {dtype}[2, 2], first at index 2 [1, 0]");
            let place = format!("called at {}:{line}:", file!());
            log.assert_starts(&[
                "Log ",
                &format!("Found NaN in the result of 'Log': {finding}; {place}"),
            ]);
        }
        Ok(())
    });
}

#[test]
fn an_overflow_is_found_but_the_same_bits_in_an_integer_are_not() {
    on_both_alone(|device| {
        let log = Log::install(device, DebugMode::new());
        device.tensor(&[1.0_f32, 1e5], [2])?.cast(DType::F16)?;
        device
            .tensor(&[f32::NAN.to_bits(), f32::INFINITY.to_bits()], [2])?
            .copy()?
            .to_host()?;
        log.assert_starts(&[
            "Cast ",
            "Found Inf in the result of 'Cast': 1 of 2 elements",
            "Copy ",
        ]);
        Ok(())
    });
}

#[test]
fn as_an_error_the_first_finding_reaches_only_what_depends_on_it() {
    on_both_alone(|device| {
        let log = Log::install(device, DebugMode::new().on_non_finite(OnNonFinite::Fail));
        let x = device.tensor(&[1.0_f32, -1.0], [2])?;
        let spoiled = x.log()?.exp()?.is_nan()?;
        assert_values(&x.abs()?, &[2], &[1.0, 1.0]);
        for read in [spoiled.to_host(), pollster::block_on(spoiled.read())] {
            assert_error(
                read,
                ErrorKind::NotFinite,
                &["Found NaN in the result of 'Log'"],
            );
        }
        log.assert_starts(&["Log ", "Exp ", "IsNan ", "Abs "]);
        Ok(())
    });
}

#[test]
fn a_finding_in_a_model_names_the_node() {
    on_both_alone(|device| {
        let file = onnx::chain(&[
            ("/scores", "Softmax", &[]),
            ("/flip", "Neg", &[]),
            ("/root", "Sqrt", &[]),
        ]);
        let model = Model::from_bytes(device, file, &ModelOptions::new())?;
        Log::install(device, DebugMode::new().on_non_finite(OnNonFinite::Fail));
        let read = model.run(&[("x", &device.ones(DType::F32, [3])?)])?[0].to_host();
        assert_error(
            read,
            ErrorKind::NotFinite,
            &["Found NaN", "3 of 3", "/root", file!()],
        );
        Ok(())
    });
}

#[test]
fn checks_add_no_wait_and_a_line_without_a_time_says_why() -> Result<()> {
    let application = Application::open(Features::empty());
    let device = application.kernscope();
    let touched = application.tripwire();
    let x = device.full(-1.0_f32, [2])?;
    let log = Log::install(&device, DebugMode::new());
    x.log()?;
    x.slice(0, ..0)?.relu()?;
    assert!(!touched());
    // What is still queued is reported when the device goes.
    drop((x, device));
    log.assert_starts(&["Log no timestamps", "Found NaN", "Relu nothing ran"]);
    Ok(())
}

#[test]
fn the_log_is_complete_after_a_wait_while_other_threads_poll() {
    on_both_alone(|device| {
        let x = device.full(-1.0_f32, [2])?;
        let log = Log::install(device, DebugMode::new());
        for _ in 0..300 {
            // An open read has a thread of its own poll the device.
            let _reading = x.log()?.read();
            device.wait()?;
            log.assert_starts(&["Log ", "Found NaN"]);
        }
        Ok(())
    });
}
