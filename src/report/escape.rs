//! Makes text from a cluster safe to print, and commands safe to paste.

use std::borrow::Cow;

/// Control characters, and those that reorder or break a line without being one.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{200e}' | '\u{200f}')
}

fn replace_unsafe(text: &str, with: impl Fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars().map(|c| if is_unsafe(c) { with(c) } else { c.into() }).collect()
}

/// One line that cannot move a terminal's cursor.
pub fn escape(text: &str) -> Cow<'_, str> {
    replace_unsafe(text, |c| c.escape_default().collect())
}

/// The same for a line of JSON, where the standard asks only for the first 32 to be escaped.
pub fn escape_json(json: &str) -> Cow<'_, str> {
    replace_unsafe(json, |c| format!("\\u{:04x}", u32::from(c)))
}

/// A POSIX shell command of exactly these words.
pub fn shell(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |word: &str| shlex::try_quote(&escape(word)).map(Cow::into_owned).unwrap_or_default();
    words.into_iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// At most `limit` bytes from the start of `text`.
pub fn truncate(text: &str, limit: usize) -> &str {
    text.get(..text.floor_char_boundary(limit)).unwrap_or_default()
}

/// Breaks `text` between words, into lines of at most `width` where the words allow.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(Cow::into_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_become_visible() {
        assert_eq!(escape("a\u{1b}[2J\nb\u{202e}é"), "a\\u{1b}[2J\\nb\\u{202e}é");
        assert_eq!(escape_json("\"\u{9b}\""), "\"\\u009b\"");
    }

    #[test]
    fn a_shell_reads_the_words_back_unchanged() {
        let words = ["a b", "$(reboot)", "it's", "", "*", ";"];
        let script = format!("printf '%s\\n' {}", shell(words));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>(), words);
    }
}
