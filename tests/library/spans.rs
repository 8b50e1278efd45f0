//! Kernels as `tracing` spans.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kernscope::{Attention, DType, KernelTotals, Result};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::NoSubscriber;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::Registry;

use crate::harness::{SteppingTimer, gpu_alone, on_both_alone, split_attention};

type Fields = BTreeMap<&'static str, String>;

/// Keeps the fields of each span that closes, with the names from the root down to it as `path`.
#[derive(Clone, Default)]
struct Closed(Arc<Mutex<Vec<Fields>>>);

impl Layer<Registry> for Closed {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
        let span = context.span(id).unwrap();
        let path: Vec<_> = span.scope().from_root().map(|span| span.name()).collect();
        span.extensions_mut()
            .insert(Fields::from([("path", path.join("/"))]));
        self.on_record(id, &Record::new(attributes.values()), context.clone());
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, Registry>) {
        let span = context.span(id).unwrap();
        let mut extensions = span.extensions_mut();
        let fields = extensions.get_mut::<Fields>().unwrap();
        values.record(&mut |field: &Field, value: &dyn Debug| {
            fields.insert(field.name(), format!("{value:?}").replace('"', ""));
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, Registry>) {
        let span = context.span(&id).unwrap();
        let fields = span.extensions_mut().remove::<Fields>();
        self.0.lock().unwrap().extend(fields);
    }
}

fn with_layer<T>(layer: impl Layer<Registry> + Send + Sync, work: impl FnOnce() -> T) -> T {
    // While there is just one subscriber, `tracing` lets another test's thread decide that a span is unwanted.
    let _second = tracing::Dispatch::new(NoSubscriber::new());
    tracing::subscriber::with_default(Registry::default().with(layer), work)
}

#[test]
fn a_kernel_is_a_span_under_the_callers_with_its_op_shapes_and_time() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [64, 64])?;
        let closed = Closed::default();
        with_layer(closed.clone(), || {
            tracing::info_span!("request")
                .in_scope(|| device.scope("layer", || x.matmul(&x)))?
                .to_host()
        })?;
        let spans = closed.0.lock().unwrap();
        let paths: Vec<_> = spans.iter().map(|span| &span["path"]).collect();
        assert_eq!(paths, ["request/scope/kernel", "request/scope", "request"]);
        let described = ["op", "inputs", "outputs"].map(|field| &spans[0][field]);
        assert_eq!(
            described,
            ["MatMul", "a: f32[64, 64], b: f32[64, 64]", "y: f32[64, 64]"]
        );
        let is_timed = |field| {
            spans[0]
                .get(field)
                .is_some_and(|time| time.parse::<u64>().unwrap() > 0)
        };
        assert_eq!(
            [is_timed("gpu_time_ns"), is_timed("host_time_ns")],
            [device.is_gpu(), !device.is_gpu()]
        );
        Ok(())
    });
}

#[test]
fn the_layer_sums_by_op_and_counts_nested_kernels_once() -> Result<()> {
    let device = &gpu_alone();
    let x = device.ones(DType::F32, [2, 2])?;
    let totals = KernelTotals::new();
    SteppingTimer::install(device);
    split_attention(device)?;
    with_layer(totals.clone(), || {
        x.relu()?
            .relu()?
            .attention(&x, &x, &Attention::new())?
            .to_host()
    })?;
    let by_op = totals.by_op();
    let sums: Vec<_> = by_op
        .iter()
        .map(|(op, sum)| (&**op, sum.count, sum.gpu_time.as_millis()))
        .collect();
    assert_eq!(sums, [("Attention", 1, 60), ("Relu", 2, 10 + 20)]);
    assert_eq!(totals.gpu_time(), Duration::from_millis(90));
    Ok(())
}

#[test]
fn with_no_subscriber_and_no_profile_nothing_is_timed() {
    on_both_alone(|device| {
        let x = device.ones(DType::F32, [2])?;
        let timer = SteppingTimer::install(device);
        device.scope("unwatched", || x.relu()?.to_host())?;
        assert_eq!(timer.uses(), 0);
        with_layer(KernelTotals::new(), || x.relu()?.to_host())?;
        assert_eq!(timer.uses(), 1);
        Ok(())
    });
}
