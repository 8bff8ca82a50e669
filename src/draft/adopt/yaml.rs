//! Finds the place for an edit in a YAML file, and checks that the edit did only what was meant.

use std::ops::Range;

use serde_json::Value;

use crate::{draft::text::indented, plan};

/// No message quotes the file, since a values file may hold secrets.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum EditError {
    #[error("it cannot be parsed at line {0}")]
    Syntax(u64),
    #[error("its layout is one that cannot be edited safely, so add {0} by hand")]
    Layout(&'static str),
    #[error("it has a plan that was edited or written by hand, which a draft never replaces")]
    Edited,
}

/// Reads a file as leniently as Helm does. An empty one is an empty map.
pub fn parse(text: &str) -> Result<Value, EditError> {
    let documents = plan::values(text).map_err(EditError::Syntax)?;
    Ok(documents.into_iter().find(|document| !document.is_null()).unwrap_or_else(|| serde_json::json!({})))
}

/// Returns `text` if it reads as `expected`.
pub fn checked(text: String, expected: &Value, what: &'static str) -> Result<String, EditError> {
    if parse(&text).as_ref() == Ok(expected) { Ok(text) } else { Err(EditError::Layout(what)) }
}

/// A key at the margin, and what is under it.
pub struct Block {
    /// What follows the colon on the key's own line, less any comment.
    pub inline: Range<usize>,
    /// The end of its last line that is not blank and not a comment at the margin.
    pub end: usize,
    /// The indentation of its first line of content.
    pub indent: Option<usize>,
}

pub fn block(text: &str, key: &str) -> Option<Block> {
    let starts = text.split_inclusive('\n').scan(0, |at, line| Some((std::mem::replace(at, *at + line.len()), line)));
    let mut lines = starts.skip_while(|(_, line)| !line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
    let (start, first) = lines.next()?;
    let content = first.split_once(" #").map_or(first, |(content, _)| content).trim_end();
    let mut block =
        Block { inline: start + key.len() + 1..start + content.len(), end: start + first.len(), indent: None };
    for (start, line) in lines.filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#')) {
        // The items of a list may stand at the margin.
        if !line.starts_with(' ') && !line.starts_with("- ") {
            break;
        }
        block.end = start + line.len();
        if !line.trim_start().starts_with('#') {
            block.indent.get_or_insert(line.len() - line.trim_start().len());
        }
    }
    Some(block)
}

/// Adds `lines` at the end of what is under `key`, and the key itself if it is missing.
pub fn append(text: &str, key: &str, lines: &str) -> String {
    // A file with no values is often written as an empty map, which no key can follow.
    let mut text: String = text.split_inclusive('\n').filter(|line| line.trim_end() != "{}").collect();
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    let Some(block) = block(&text, key) else {
        let gap = if text.is_empty() || text.ends_with("\n\n") { "" } else { "\n" };
        return format!("{text}{gap}{key}:\n{}", indented(lines, 2));
    };
    text.insert_str(block.end, &indented(lines, block.indent.unwrap_or(2)));
    if text.get(block.inline.clone()).is_some_and(|inline| ["[]", "{}", "null", "~"].contains(&inline.trim())) {
        text.replace_range(block.inline, "");
    }
    text
}
