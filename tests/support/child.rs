//! Runs one test of this binary as a child process, which can be killed at any moment.
//!
//! The child's entry is an `#[ignore]`d test that takes its [`job`] and ends with a [`report`].

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::process::Command;

const JOB_VARIABLE: &str = "ONCEWARD_TEST_JOB";
const REPORT_MARK: &str = "child reports: ";
const SIGKILL: i32 = 9;

/// In a child, what its parent asked for. `None` if the entry was run by hand.
pub fn job<J: DeserializeOwned>() -> Option<J> {
    env::var(JOB_VARIABLE).ok().map(|json| serde_json::from_str(&json).unwrap())
}

/// In a child, hands a value to [`Child::report`].
pub fn report(value: &impl Serialize) {
    println!("\n{REPORT_MARK}{}", serde_json::to_string(value).unwrap());
}

/// The most memory that this process has held, in bytes, where the system tells.
pub fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// Killed when dropped, so a failed test leaves no process behind.
pub struct Child(tokio::process::Child);

impl Child {
    /// `entry` is the test's full name, such as `caller::run_as_child`.
    pub fn spawn(entry: &str, job: &impl Serialize) -> Self {
        Self::start(Command::new(env::current_exe().unwrap()), entry, job)
    }

    /// A child for which no file can grow past `bytes`, as on a full disk.
    pub fn spawn_with_file_limit(entry: &str, job: &impl Serialize, bytes: u64) -> Self {
        // With SIGXFSZ ignored, the write fails instead of ending the process.
        let script = format!("trap '' XFSZ; ulimit -f {}; exec \"$0\" \"$@\"", bytes / 512);
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(script).arg(env::current_exe().unwrap());
        Self::start(shell, entry, job)
    }

    fn start(mut command: Command, entry: &str, job: &impl Serialize) -> Self {
        command.args([entry, "--exact", "--ignored", "--nocapture"]);
        Self::of(command.env(JOB_VARIABLE, serde_json::to_string(job).unwrap()))
    }

    /// Any other program as a child.
    pub fn of(command: &mut Command) -> Self {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command.kill_on_drop(true).spawn().unwrap())
    }

    /// Sends SIGKILL once `moment` has come. The child must still be running then.
    pub async fn kill_when(mut self, moment: impl Future<Output = ()>) {
        tokio::select! {
            () = moment => self.0.start_kill().unwrap(),
            _ = self.0.wait() => {}
        }
        let output = self.0.wait_with_output().await.unwrap();
        assert_eq!(output.status.signal(), Some(SIGKILL), "the child ended by itself: {output:?}");
    }

    /// Waits for the child to end well, and returns its report.
    pub async fn report<R: DeserializeOwned>(self) -> R {
        let output = self.0.wait_with_output().await.unwrap();
        assert!(output.status.success(), "the child failed: {output:?}");
        let stdout = String::from_utf8_lossy(&output.stdout);
        let json = stdout.lines().find_map(|line| line.strip_prefix(REPORT_MARK));
        serde_json::from_str(json.unwrap_or_else(|| panic!("no report in {output:?}"))).unwrap()
    }
}
