use std::path::PathBuf;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Command;

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// The command with no proxy, token or journal from this machine's environment.
pub fn onceward(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_onceward"));
    command
        .args(args)
        .env("NO_PROXY", "*")
        .env_remove("TOKEN")
        .env_remove("ONCEWARD_JOURNAL")
        .env_remove("ONCEWARD_OUTBOX")
        .env_remove("ONCEWARD_CONFIG")
        .env_remove("ONCEWARD_KEYS")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

pub async fn finish(command: &mut Command) -> Ran {
    let output = command.output().await.unwrap();
    Ran {
        code: output.status.code().expect("the command ends by itself"),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub async fn run(args: &[&str]) -> Ran {
    finish(&mut onceward(args)).await
}

impl Ran {
    #[track_caller]
    pub fn assert_error(&self, code: i32, cause: &str) {
        assert!(self.code == code && self.stderr.contains(cause), "expected {cause:?}: {self:#?}");
    }
}

/// A file that is removed when dropped.
pub struct Scratch {
    path: PathBuf,
    _directory: TempDir,
}

impl Scratch {
    pub fn new(name: &str, contents: impl AsRef<[u8]>) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().join(name);
        std::fs::write(&path, contents).unwrap();
        Self { path, _directory: directory }
    }

    pub fn path(&self) -> &str {
        self.path.to_str().unwrap()
    }
}
