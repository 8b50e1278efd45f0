//! Models on the Hub, and downloads that go wrong.

use std::process::{Child, Stdio};
use std::{fs, thread, time::Duration};

use crate::mock_hub::{FIRST_COMMIT, Fault, Hub, SECOND_COMMIT, TOKEN};
use crate::sandbox::Outcome;

/// What `acme/split` gives at each commit.
const FIRST_RESULT: &str = "y: f32[1]\n[-7.0]\n";
const SECOND_RESULT: &str = "y: f32[1]\n[-8.0]\n";
const SPLIT_IN_CACHE: &str = "home/hub/models--acme--split";

#[test]
fn a_model_is_downloaded_once() {
    let hub = Hub::start(&[]);
    let first = hub.run("hf:acme/dense").succeeded();
    assert!(
        first
            .stderr
            .starts_with("note: downloading acme/dense/model.onnx"),
        "{first:?}"
    );
    for model in [
        "hf:acme/dense",
        "hf:acme/dense/model.onnx",
        "hf:acme/dense@v1",
    ] {
        assert_eq!(hub.run(model).succeeded().stdout, first.stdout);
    }
    assert_eq!(hub.state().downloads, 1);
    assert_eq!(hub.run("hf:acme/renamed").succeeded().stdout, first.stdout);
}

#[test]
fn configs_are_fetched_with_the_model_and_asked_for_once() {
    let hub = Hub::start(&[]);
    let first = hub.run("hf:acme/image").succeeded();
    assert!(first.stdout.starts_with("y: f32[1, 3, 5, 5]"), "{first:?}");
    let requests = hub.state().requests;
    assert_eq!(hub.run("hf:acme/image").succeeded().stdout, first.stdout);
    assert_eq!(hub.state().requests, requests + 1);

    // Another client may have cached the model alone.
    let snapshot = format!("home/hub/models--acme--image/snapshots/{FIRST_COMMIT}");
    fs::remove_file(hub.sandbox.path(&snapshot).join("preprocessor_config.json")).unwrap();
    assert_eq!(hub.run("hf:acme/image").succeeded().stdout, first.stdout);
}

#[test]
fn a_config_that_cannot_be_fetched_is_a_warning_and_is_fetched_next_time() {
    let whole = Fault::Pause(Duration::ZERO);
    let hub = Hub::start(&[whole, Fault::Cut, Fault::Cut, Fault::Cut]);
    let first = hub.run("hf:acme/image").succeeded();
    assert!(
        first
            .stderr
            .contains("warning: cannot fetch preprocessor_config.json"),
        "{first:?}"
    );
    assert!(
        first.stdout.starts_with("y: f32[1, 3, 128, 128]"),
        "{first:?}"
    );
    let second = hub.run("hf:acme/image").succeeded();
    assert!(
        second.stdout.starts_with("y: f32[1, 3, 5, 5]"),
        "{second:?}"
    );
}

#[test]
fn all_files_come_from_one_commit_and_the_next_run_takes_the_newer() {
    let hub = Hub::start(&[]);
    hub.state().moves_on_download = true;
    assert_eq!(hub.run("hf:acme/split").succeeded().stdout, FIRST_RESULT);

    let second = hub.run("hf:acme/split").succeeded();
    assert_eq!(second.stdout, SECOND_RESULT);
    assert!(
        second
            .stderr
            .ends_with("main has moved from commit aaaaaaa to bbbbbbb\n"),
        "{second:?}"
    );
    // The model's own file is the same in both commits.
    assert_eq!(hub.state().downloads, 3);
    let main = hub.sandbox.path(SPLIT_IN_CACHE).join("refs/main");
    assert_eq!(fs::read_to_string(main).unwrap(), SECOND_COMMIT);
}

#[test]
fn a_revision_or_a_url_chooses_the_commit() {
    let hub = Hub::start(&[]);
    hub.state().main = SECOND_COMMIT;
    let pinned = format!("hf:acme/split@{FIRST_COMMIT}");
    let cases = [
        ("hf:acme/split@v1", FIRST_RESULT),
        (&pinned, FIRST_RESULT),
        ("hf:acme/split@refs/pr/1/onnx/model.onnx", SECOND_RESULT),
        ("https://huggingface.co/acme/split", SECOND_RESULT),
        (
            "https://huggingface.co/acme/split/tree/v1/onnx",
            FIRST_RESULT,
        ),
        (
            "https://huggingface.co/acme/split/blob/v1/onnx/model.onnx",
            FIRST_RESULT,
        ),
    ];
    for (model, result) in cases {
        assert_eq!(hub.run(model).succeeded().stdout, result, "{model}");
        let offline = hub.run_with("HF_HUB_OFFLINE", "1", model);
        assert_eq!(offline.succeeded().stdout, result, "{model}");
    }
    let requests = hub.state().requests;
    hub.run(&pinned).succeeded();
    assert_eq!(hub.state().requests, requests);
}

#[test]
fn offline_mode_makes_no_request() {
    let hub = Hub::start(&[]);
    hub.run_with("HF_HUB_OFFLINE", "true", "hf:acme/split")
        .assert_error("hf:acme/split: HF_HUB_OFFLINE is set: it is not in the cache");
    assert_eq!(hub.state().requests, 0);

    hub.run_with("HF_HUB_OFFLINE", "0", "hf:acme/split")
        .succeeded();
    hub.state().main = SECOND_COMMIT;
    let requests = hub.state().requests;
    let offline = hub.run_with("HF_HUB_OFFLINE", "ON", "hf:acme/split");
    assert_eq!(offline.succeeded().stdout, FIRST_RESULT);
    assert_eq!(hub.state().requests, requests);
}

#[test]
fn the_cache_stands_in_for_a_hub_that_fails_without_a_second_request() {
    let hub = Hub::start(&[]);
    hub.run("hf:acme/split").succeeded();
    hub.state().main = SECOND_COMMIT;
    let silence = "";
    let sign_in_page = "200 OK";
    for outage in [
        silence,
        sign_in_page,
        "503 Unavailable",
        "429 Slow Down\nretry-after: 200",
    ] {
        hub.state().outages.push_back(outage);
        let outcome = hub.run("hf:acme/split").succeeded();
        assert_eq!(outcome.stdout, FIRST_RESULT);
        assert!(
            outcome
                .stderr
                .starts_with("note: using the cached commit aaaaaaa, because"),
            "{outcome:?}"
        );
    }

    // An update that fails halfway leaves the earlier commit whole.
    hub.state().faults.extend([Fault::Cut; 3]);
    assert_eq!(hub.run("hf:acme/split").succeeded().stdout, FIRST_RESULT);
    let offline = hub.run_with("HF_HUB_OFFLINE", "1", "hf:acme/split");
    assert_eq!(offline.succeeded().stdout, FIRST_RESULT);
}

#[test]
fn a_busy_hub_is_asked_again_when_it_says() {
    let hub = Hub::start(&[]);
    hub.state().outages.extend([
        "429 Slow Down\nretry-after: 0",
        "429 Slow Down\nratelimit: \"resolvers\";r=0;t=1",
    ]);
    let outcome = hub.run("hf:acme/split").succeeded();
    let waits: Vec<_> = outcome
        .stderr
        .lines()
        .filter_map(|line| Some(line.split_once("asked again in ")?.1))
        .collect();
    assert_eq!(waits, ["0 s", "1 s"]);

    for outage in [
        "429 Slow Down\nretry-after: 86400",
        "429 Slow Down\nretry-after: Fri, 31 Dec 9999 23:59:59 GMT",
    ] {
        hub.state().outages.push_back(outage);
        hub.run("hf:acme/dense").assert_error(
            "hf:acme/dense: the Hub answers 429 Too Many Requests, and asks for a wait of ",
        );
    }
}

#[test]
fn a_wrong_address_says_which_part_is_wrong() {
    let hub = Hub::start(&[]);
    let usage = "write a model on the Hub as hf:OWNER/REPO";
    let no_repository = "there is no such repository, or it is private and needs a token";
    let cases = [
        ("hf:dense", usage),
        ("hf:acme/dense/../model.onnx", usage),
        (
            "hf:acme/empty",
            "found no onnx/model.onnx or model.onnx there",
        ),
        ("hf:acme/dense/small.onnx", "found no small.onnx there"),
        (
            "hf:acme/dense@v9",
            "revision 'v9': the repository has no such branch",
        ),
        ("hf:nobody/dense", no_repository),
        ("hf:acme/other", no_repository),
        ("hf:acme/gated", "the repository is gated and needs a token"),
    ];
    for (model, cause) in cases {
        hub.run(model).assert_error(&format!("{model}: {cause}"));
    }
}

#[test]
fn a_token_opens_a_gated_repository_and_goes_to_no_other_server() {
    let hub = Hub::start(&[]);
    hub.run_with("HF_TOKEN", "other", "hf:acme/gated")
        .assert_error("hf:acme/gated: the repository is gated and your token has no access");
    hub.run_with("HF_TOKEN", "expired", "hf:acme/gated")
        .assert_error("hf:acme/gated: the Hub rejects your token");
    hub.sandbox.write("home/token", format!("{TOKEN}\n"));
    hub.run("hf:acme/gated").succeeded();
    hub.run("hf:acme/split").succeeded();
}

#[test]
#[cfg(unix)]
fn the_cache_is_where_the_python_client_has_it() {
    let hub = Hub::start(&[]);
    for (variable, value, folder) in [
        ("HF_HOME", "~/a", "user/a/hub"),
        ("HF_HUB_CACHE", "~/b", "user/b"),
        ("HUGGINGFACE_HUB_CACHE", "$HOME/c", "user/c"),
    ] {
        let mut command = hub.command("hf:acme/split");
        command
            .env("HOME", hub.sandbox.path("user"))
            .env(variable, value);
        Outcome::of(&mut command).succeeded();
        let snapshot = format!("{folder}/models--acme--split/snapshots/{FIRST_COMMIT}");
        let link = fs::read_link(hub.sandbox.path(&snapshot).join("onnx/weights")).unwrap();
        assert!(link.starts_with("../../../blobs"), "{link:?}");
    }
}

#[test]
fn a_cache_without_links_holds_the_files_themselves() {
    let hub = Hub::start(&[]);
    let outcome = hub.run_with("HF_HUB_DISABLE_SYMLINKS", "1", "hf:acme/split");
    assert_eq!(outcome.succeeded().stdout, FIRST_RESULT);
    assert!(
        hub.sandbox
            .files(&format!("{SPLIT_IN_CACHE}/blobs"))
            .is_empty()
    );
}

#[test]
fn no_output_overwrites_a_cached_file() {
    let hub = Hub::start(&[]);
    hub.run("hf:acme/split").succeeded();
    let cached = hub.sandbox.files(SPLIT_IN_CACHE);
    assert!(cached.len() >= 3);
    for file in cached.keys() {
        hub.run(&format!("hf:acme/split --outputs {file}"))
            .assert_error(&format!("cannot write {file}: --outputs would overwrite"));
    }
    assert_eq!(hub.sandbox.files(SPLIT_IN_CACHE), cached);
}

#[test]
fn a_download_that_breaks_off_starts_again_and_leaves_no_part_behind() {
    let hub = Hub::start(&[Fault::Cut, Fault::Page, Fault::Cut, Fault::Page]);
    let failed = hub.run("hf:acme/split");
    assert!(
        failed
            .stderr
            .contains("error: hf:acme/split: the download failed 3 times"),
        "{failed:?}"
    );
    assert!(hub.sandbox.files(SPLIT_IN_CACHE).is_empty());

    let second = hub.run("hf:acme/split").succeeded();
    assert!(second.stderr.contains("so it starts again"), "{second:?}");
    assert_eq!(second.stdout, FIRST_RESULT);
}

/// Starts the command, and returns once it is in a download that will never end.
fn start_stalled_download(hub: &Hub) -> Child {
    hub.state().faults.push_back(Fault::Stall);
    let mut command = hub.command("hf:acme/split --outputs out.npz");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while !hub.state().faults.is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(10));
    }
    child
}

#[test]
#[cfg(unix)]
fn a_signal_ends_the_command_and_leaves_no_temporary_file() {
    use std::os::unix::process::ExitStatusExt;

    const SIGINT: i32 = 2;
    const SIGTERM: i32 = 15;
    for signal in [SIGINT, SIGTERM] {
        let hub = Hub::start(&[]);
        let before = hub.sandbox.files(".");
        let mut child = start_stalled_download(&hub);
        assert_eq!(hub.sandbox.files(SPLIT_IN_CACHE).len(), 1);

        let kill = format!("kill -{signal} {}", child.id());
        Outcome::of(std::process::Command::new("sh").args(["-c", &kill])).succeeded();
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        let mut after = hub.sandbox.files(".");
        after.retain(|name, _| !name.contains("/.locks/"));
        assert_eq!(after, before);
    }
}

#[test]
fn a_download_that_stalls_or_is_killed_does_not_spoil_the_next() {
    let hub = Hub::start(&[]);
    let mut killed = start_stalled_download(&hub);
    killed.kill().unwrap();
    killed.wait().unwrap();

    hub.state().faults.push_back(Fault::Stall);
    let stalled = hub.run_with("HF_HUB_DOWNLOAD_TIMEOUT", "1", "hf:acme/split");
    assert!(
        stalled
            .stderr
            .ends_with("the download stalled: nothing came for 1s\n"),
        "{stalled:?}"
    );
    assert!(hub.sandbox.files(SPLIT_IN_CACHE).is_empty());

    hub.state().faults.clear();
    assert_eq!(hub.run("hf:acme/split").succeeded().stdout, FIRST_RESULT);
}

#[test]
fn a_damaged_cache_is_filled_again() {
    let hub = Hub::start(&[]);
    hub.run("hf:acme/split").succeeded();
    let snapshot = format!("{SPLIT_IN_CACHE}/snapshots/{FIRST_COMMIT}");
    for name in ["onnx/model.onnx", "onnx/weights"] {
        let file = hub.sandbox.path(&snapshot).join(name);
        fs::write(&file, [8]).unwrap();
        let repaired = hub.run("hf:acme/split").succeeded();
        assert!(
            repaired
                .stderr
                .starts_with("note: the cached copy is damaged"),
            "{repaired:?}"
        );
        assert_eq!(repaired.stdout, FIRST_RESULT);

        fs::canonicalize(file).and_then(fs::remove_file).unwrap();
        assert_eq!(hub.run("hf:acme/split").succeeded().stdout, FIRST_RESULT);
    }
}

#[test]
fn processes_that_share_a_cache_download_each_file_once() {
    let hub = Hub::start(&[Fault::Pause(Duration::from_secs(1))]);
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(hub.run("hf:acme/split").succeeded().stdout, FIRST_RESULT));
        }
    });
    assert_eq!(hub.state().downloads, 2);
}
