//! Finding the `search_path` in a URL's `options`, since a pooler may not pass them on.

#[derive(Debug, Clone, Default)]
pub(super) struct Options {
    pub(super) search_path: Option<String>,
    /// Whether they say anything else.
    pub(super) has_others: bool,
}

impl Options {
    /// As the server reads them: `-c name=value` or `--name=value`, and the last one wins.
    pub(super) fn parse(text: &str) -> Self {
        let (mut options, mut words) = (Self::default(), words(text).into_iter());
        while let Some(word) = words.next() {
            let setting = match word.split_at_checked(2) {
                Some(("-c", "")) => words.next().unwrap_or_default(),
                Some(("-c" | "--", setting)) => setting.to_owned(),
                _ => String::new(),
            };
            match setting.split_once('=') {
                Some((name, path))
                    if name.replace('-', "_").eq_ignore_ascii_case("search_path") =>
                {
                    options.search_path = Some(path.to_owned());
                }
                _ => options.has_others = true,
            }
        }
        options
    }
}

/// Splits at spaces. A backslash makes the next character an ordinary one.
fn words(options: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut characters = options.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            space if space.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            other => word.push(other),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
