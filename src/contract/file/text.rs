//! Text that a person has written. The command line builds this file too, for its own input.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use encoding_rs::UTF_8;

const MAX_MIB: u64 = 16;

/// `what` is the kind of file, such as "a contract file".
pub(crate) fn read(path: &Path, what: &str) -> Result<String, String> {
    let (name, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {name}: {error}"))?;
    if bytes.len() as u64 > MAX_MIB << 20 {
        return Err(format!("{name} is larger than {MAX_MIB} MiB, the limit for {what}"));
    }
    match UTF_8.decode(&bytes) {
        (_, _, true) => Err(format!("{name} is not UTF-8 text; save it as UTF-8")),
        (text, _, false) => Ok(text.into_owned()),
    }
}

/// In any letter case. `what` is the kind of time, with examples.
pub(crate) fn duration(text: &str, what: &str) -> Result<Duration, String> {
    // Read as months, a retention of `30M` would allow repeats long after the key is forgotten.
    if text.split(|char: char| !char.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("in {text:?}, M is unclear: write m for minutes, or count days"));
    }
    humantime::parse_duration(&text.to_ascii_lowercase())
        .map_err(|error| format!("{text:?} is not {what}: {error}"))
}
