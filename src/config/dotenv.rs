//! The `.env` format, read and edited by one parser.
//!
//! It is the dialect that Hermes reads. The dotenvy crate speaks another: it refuses `A=two words`,
//! silently turns `A=pa$word` into `pa`, and gives no positions to report or edit by.

use std::ops::Range;
use std::path::Path;

use super::files::{MAX_FILE_BYTES, lock_folder, read_text, trim_unseen};
use super::{ConfigError, ENV_FILE, Finding, Home, Secrets, write_atomically};

const BLANKS: [char; 3] = [' ', '\t', '\u{a0}'];
const LINE_ENDS: [char; 2] = ['\r', '\n'];

pub(super) struct Assignment<'t> {
    pub(super) name: &'t str,
    pub(super) line: usize,
    pub(super) value: String,
    /// False in single quotes, where `${NAME}` is only text.
    pub(super) expands: bool,
    /// Where the value stands in the file, with its quotes.
    span: Range<usize>,
}

pub(super) fn parse<'t>(file: &Path, text: &'t str) -> Result<Vec<Assignment<'t>>, ConfigError> {
    let mut assignments = Vec::new();
    let (mut line, mut counted) = (1, 0);
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if !rest.starts_with('#') {
            let start = text.len() - rest.len();
            line += text[counted..start].matches('\n').count();
            counted = start;
            // The line is not quoted back: it may be a pasted secret.
            let (name, after) = split_name(rest).ok_or_else(|| {
                ConfigError::in_file(
                    file,
                    Some(line),
                    "write NAME=value, or start the line with # for a comment",
                )
            })?;
            let (value, span) =
                read_value(after).map_err(|problem| Finding::new(file, Some(line), name, problem))?;
            let offset = text.len() - after.len();
            let expands = !after[span.start..].starts_with('\'');
            rest = &after[span.end..];
            assignments.push(Assignment {
                name,
                line,
                value,
                expands,
                span: offset + span.start..offset + span.end,
            });
        }
        rest = rest[first_line(rest).len()..].trim_start();
    }
    Ok(assignments)
}

pub(super) fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|next| next.is_ascii_alphanumeric() || "_.-".contains(next))
}

fn first_line(text: &str) -> &str {
    text.split_once(LINE_ENDS).map_or(text, |(line, _)| line)
}

/// The name, and everything after its `=`.
fn split_name(text: &str) -> Option<(&str, &str)> {
    let (left, _) = first_line(text).split_once('=')?;
    let name = left.trim();
    let name = name.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS)).map_or(name, str::trim);
    is_name(name).then(|| (name, &text[left.len() + 1..]))
}

fn read_value(text: &str) -> Result<(String, Range<usize>), &'static str> {
    let body = text.trim_start_matches(BLANKS);
    let start = text.len() - body.len();
    match body.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (value, after) = unquote(&body[1..], quote).ok_or("the quote is never closed; close it")?;
            let tail = first_line(after).trim();
            if !tail.is_empty() && !tail.starts_with('#') {
                return Err(
                    "text follows the closing quote; quote the whole value, and write an inner quote as \\\" or \\'",
                );
            }
            Ok((value, start..text.len() - after.len()))
        }
        Some('“' | '”' | '‘' | '’' | '„') => Err("starts with a typographic quote; use \" or '"),
        _ => {
            let line = first_line(text);
            let comment = line.match_indices('#').map(|(at, _)| at).find(|at| line[..*at].ends_with(BLANKS));
            let value = line[..comment.unwrap_or(line.len())].trim_matches(BLANKS);
            // An empty value stands right after the `=`, so that a new one stays apart from a comment.
            let start = if value.is_empty() { 0 } else { start };
            Ok((trim_unseen(value).to_owned(), start..start + value.len()))
        }
    }
}

/// The text up to the closing quote, and what follows that.
fn unquote(text: &str, quote: char) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '\\' => match (characters.next()?, quote) {
                (escaped @ ('\\' | '\''), _) | (escaped @ '"', '"') => value.push(escaped),
                ('n', '"') => value.push('\n'),
                ('r', '"') => value.push('\r'),
                ('t', '"') => value.push('\t'),
                ('\r', _) if characters.as_str().starts_with('\n') => value.push('\\'),
                (other, _) => value.extend(['\\', other]),
            },
            '\r' if characters.as_str().starts_with('\n') => {}
            character if character == quote => return Some((value, characters.as_str())),
            character => value.push(character),
        }
    }
}

fn quote(value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:/@+=%".contains(c)) {
        return value.to_owned();
    }
    let escaped = value.replace('\\', "\\\\");
    if !value.contains(LINE_ENDS) {
        return format!("'{}'", escaped.replace('\'', "\\'"));
    }
    let escaped = escaped.replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r");
    // `${:-$}` is a reference to nothing whose default is `$`: the only way to keep `${` as text here.
    format!("\"{}\"", escaped.replace("${", "${:-$}{"))
}

/// Sets variables in the home's `.env`, all or none, and leaves the other lines as they are.
pub(crate) fn set_variables(home: &Home, variables: &[(&str, &str)]) -> Result<(), ConfigError> {
    let file = home.join(ENV_FILE);
    let unwritable = |error| ConfigError::in_file(&file, None, format!("cannot be written: {error}"));
    home.create()?;
    let _lock = lock_folder(home.path()).map_err(unwritable)?;
    let mut text = read_text(&file)?;
    for (name, value) in variables {
        text = edited(&file, &text, name, Some(value))?;
    }
    write_atomically(&file, text).map_err(unwritable)
}

/// `None` deletes the variable's lines.
pub(super) fn edited(
    file: &Path,
    text: &str,
    name: &str,
    value: Option<&str>,
) -> Result<String, ConfigError> {
    let text = match value {
        Some(value) => with_variable(file, text, name, value)?,
        None => without_variable(file, text, name)?,
    };
    if text.len() > MAX_FILE_BYTES {
        return Err(ConfigError::in_file(file, None, "would pass the limit of 1 MiB; use a shorter value"));
    }
    Ok(text)
}

fn without_variable(file: &Path, text: &str, name: &str) -> Result<String, ConfigError> {
    let mut edited = text.to_owned();
    for Assignment { span, .. } in parse(file, text)?.into_iter().rev().filter(|found| found.name == name) {
        let start = text[..span.start].rfind(LINE_ENDS).map_or(0, |end| end + 1);
        let end = span.end + first_line(&text[span.end..]).len();
        let line_end = if text[end..].starts_with("\r\n") { 2 } else { usize::from(end < text.len()) };
        edited.replace_range(start..end + line_end, "");
    }
    Ok(edited)
}

fn with_variable(file: &Path, text: &str, name: &str, value: &str) -> Result<String, ConfigError> {
    if !is_name(name) {
        return Err(ConfigError::in_file(
            file,
            None,
            "name a variable with letters, digits and `_`, not a digit first",
        ));
    }
    if Secrets::default().holds_mask(value) {
        return Err(Finding::new(
            file,
            None,
            name,
            "would be replaced by the mask of a secret; give the real value",
        )
        .into());
    }
    if value.contains('\0') {
        return Err(Finding::new(file, None, name, "cannot hold a NUL character; remove it").into());
    }
    let value = quote(value);
    let mut edited = String::new();
    let mut done = 0;
    for Assignment { span, .. } in parse(file, text)?.into_iter().filter(|found| found.name == name) {
        // A comment may touch a closing quote, but would become part of a bare value.
        let gap = if text[span.end..].starts_with('#') { " " } else { "" };
        edited.extend([&text[done..span.start], &value, gap]);
        done = span.end;
    }
    edited.push_str(&text[done..]);
    if done == 0 {
        let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { newline };
        edited.extend([separator, name, "=", &value, newline]);
    }
    Ok(edited)
}
