//! Runs seeded mutants of ONNX's test cases, and fails if one panics or hangs.

mod attempt;
mod message;
mod mutation;

use std::path::{Path, PathBuf};
use std::{error::Error, fs, sync::mpsc, thread, time::Duration};

use fastrand::Rng;
use message::Field;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: mutate OUT SEED COUNT CASES...
Fills OUT/corpus with the cases, for the fuzzer. OUT/mutant.onnx is the last mutant that was tried.";
/// A mutant that takes longer counts as a hang.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// A larger model would take the time of many small ones.
const MAX_MODEL_BYTES: usize = 8 << 10;
/// An input this small is likely to be a shape, an axis or a scale.
const SMALL_INPUT_BYTES: usize = 96;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [out, first_seed, count, folders @ ..] = &arguments[..] else {
        return Err(USAGE.into());
    };
    let out = Path::new(out);
    let first_seed = first_seed.parse::<u64>()?;
    let count = count.parse::<u64>()?;
    let models = gather(folders, &out.join("corpus"))?;

    let file = out.join("mutant.onnx");
    let mut ran = 0;
    for seed in first_seed..first_seed + count {
        let rng = &mut Rng::with_seed(seed);
        let model = rng.choice(&models).ok_or(USAGE)?;
        let donor = rng.choice(&models).ok_or(USAGE)?;
        let mutant = mutation::mutate(model, donor, rng);
        // It is saved first, because an abort leaves no later chance.
        fs::write(&file, &mutant)?;

        // A panic drops the sender, so it shows as a missing answer, just as a hang does.
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(attempt::attempt(&mutant).is_ok()));
        let Ok(did_run) = receiver.recv_timeout(TIME_LIMIT) else {
            let file = file.display();
            return Err(format!("the mutant of seed {seed} panicked or hung; it is {file}").into());
        };
        ran += u64::from(did_run);
    }
    println!(
        "{count} mutants of {} models: {ran} ran and {} were refused",
        models.len(),
        count - ran
    );
    if ran < count / 10 {
        return Err("too few mutants got past the importer to test what follows it".into());
    }
    Ok(())
}

/// Reads the small models among the cases in `folders`, and also saves them in `corpus`.
fn gather(folders: &[String], corpus: &Path) -> Result<Vec<Vec<u8>>> {
    let mut cases = Vec::<PathBuf>::new();
    for folder in folders {
        let entries = fs::read_dir(folder).map_err(|error| format!("{folder}: {error}"))?;
        cases.extend(
            entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|case| case.is_dir()),
        );
    }
    cases.sort();
    let mut models = cases
        .iter()
        .map(|case| with_small_inputs(case))
        .collect::<Result<Vec<_>>>()?;
    models.retain(|model| model.len() <= MAX_MODEL_BYTES);
    fs::create_dir_all(corpus)?;
    for (number, model) in models.iter().enumerate() {
        fs::write(corpus.join(format!("{number}.onnx")), model)?;
    }
    Ok(models)
}

/// A case's model with its small inputs as initializers, where their values are valid and can be mutated.
fn with_small_inputs(case: &Path) -> Result<Vec<u8>> {
    const GRAPH: u32 = 7;
    const INITIALIZER: u32 = 5;
    let mut initializers = Vec::new();
    // The first input stays an input, or the whole model would be folded and never planned.
    for position in 1.. {
        let Ok(input) = fs::read(case.join(format!("test_data_set_0/input_{position}.pb"))) else {
            break;
        };
        if input.len() <= SMALL_INPUT_BYTES {
            initializers.push((INITIALIZER, Field::Bytes(input)));
        }
    }
    // Protobuf merges a second graph into the first.
    let second_graph = Field::Message(vec![(GRAPH, Field::Message(initializers))]);
    let mut model = fs::read(case.join("model.onnx"))?;
    model.extend(second_graph.encode());
    Ok(model)
}
