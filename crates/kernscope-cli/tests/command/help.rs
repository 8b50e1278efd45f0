//! What the command says about itself.

use crate::sandbox::Sandbox;

#[test]
fn help_ends_with_the_examples_of_its_command() {
    let help = |arguments| Sandbox::new().run(arguments).succeeded().stdout;
    let overview = help("--help");
    let run = help("run --help");
    assert!(
        overview.contains("\n  kernscope run ") && overview.contains("\n  kernscope profile "),
        "{overview}"
    );
    assert!(
        run.contains("\n  kernscope run ") && !run.contains("\n  kernscope profile "),
        "{run}"
    );
}

#[test]
fn each_shell_gets_a_script_with_the_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = Sandbox::new()
            .run(&format!("completions {shell}"))
            .succeeded()
            .stdout;
        assert!(
            script.contains("profile") && script.contains("follow-links"),
            "{shell}: {script}"
        );
    }
}
