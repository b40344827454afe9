//! Runs the crate's examples as a user does.

use std::env;
use std::process::Stdio;

use tokio::process::Command;

/// `cargo run --example NAME --`, ready for the example's own arguments. Going through cargo
/// means that a stale binary is never tested.
pub fn example(name: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // The features of the README's test command, so that nothing is built twice.
    cargo.args(["run", "--quiet", "--all-features", "--example", name, "--"]);
    // Cargo sets these for a test, and build scripts that watch them would run again.
    for (variable, _) in env::vars_os() {
        let text = variable.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&variable);
        }
    }
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).env("NO_PROXY", "127.0.0.1");
    cargo.stdin(Stdio::null()).kill_on_drop(true);
    cargo
}

/// Runs `command`, asserts its exit code, and returns what it printed: stdout, then stderr.
pub async fn output_of(command: &mut Command, exit_code: i32) -> String {
    let output = command.output().await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(exit_code), "{printed}");
    printed
}
