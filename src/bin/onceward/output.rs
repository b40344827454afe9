//! Printing. All of it goes through here, since files, servers and journals hold untrusted text.

use std::fmt::{self, Write as _};
use std::io::{self, Write as _};

/// Shows text on one line, with escapes in place of anything that a terminal would obey.
#[derive(Debug)]
pub struct Escaped<T>(pub T);

impl<T: fmt::Display> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|char| {
            let reorders = matches!(char, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if char.is_control() || reorders {
                write!(f, "{}", char.escape_default())
            } else {
                f.write_char(char)
            }
        })
    }
}

/// Prints one escaped line on standard output.
pub fn line(text: impl fmt::Display) -> io::Result<()> {
    verbatim(format_args!("{}\n", Escaped(text)))
}

/// Prints text that is already safe, such as JSON or a table of [`Escaped`] cells. A reader that
/// has left, as `head` does, is no error: the command runs on, and its exit code stays true.
pub fn verbatim(text: impl fmt::Display) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints one escaped line on standard error.
pub fn note(text: impl fmt::Display) {
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(format!("{}\n", Escaped(text)).as_bytes());
}
