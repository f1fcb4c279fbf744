//! Builds the tree from the YAML parser's events, which carry the lines and the scalars as written.

use std::collections::BTreeMap;
use std::path::Path;

use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput};

use super::files::trim_unseen;
use super::tree::{Kind, Value, join_keys};
use super::variables::{Expanded, IfMissing, TOO_LONG, Variables};
use super::{ConfigError, Finding, Secrets};

const MAX_DEPTH: usize = 32;
const MAX_KEY_BYTES: usize = 1024;
/// Aliases and variables can make a small file into a huge tree.
const MAX_TREE_BYTES: usize = 16 << 20;
const BAD_KEY: &str = "a key must be a text of at most 1024 bytes; quote a value that starts with `{` or `[`";
const TOO_DEEP: &str = "nests deeper than the limit of 32 levels; flatten it";
/// Text copied from a web page or a chat often has these, and they look like spaces.
const NO_BREAK_SPACE: char = '\u{a0}';
const RETYPE_SPACES: &str = "has a no-break space (U+00A0), which YAML takes for a letter; retype its spaces";
const RETYPE_QUOTES: &str = "is in typographic quotes, which are read as plain ones here; retype them as \"";

struct Builder<'a> {
    file: &'a Path,
    text: &'a str,
    events: Parser<'a, StrInput<'a>>,
    variables: &'a Variables,
    secrets: &'a Secrets,
    anchors: BTreeMap<usize, Value>,
    /// The keys that lead to the value being built.
    keys: Vec<String>,
    room: usize,
    warnings: Vec<Finding>,
}

/// The top-level map, and the warnings about how it is written.
pub(super) fn parse(
    file: &Path,
    text: &str,
    variables: &Variables,
    secrets: &Secrets,
) -> Result<(Value, Vec<Finding>), ConfigError> {
    let mut builder = Builder {
        file,
        text,
        events: Parser::new_from_str_with_options(text, granit_parser::options! { emit_comments: false }),
        variables,
        secrets,
        anchors: BTreeMap::new(),
        keys: Vec::new(),
        room: MAX_TREE_BYTES,
        warnings: Vec::new(),
    };
    Ok((builder.document()?, builder.warnings))
}

/// A map from outside `config.yaml`, with each scalar as the text that was written. It sees no variables.
pub(crate) fn yaml_as_text(text: &str) -> Result<serde_json::Value, String> {
    fn plain(value: &Value) -> serde_json::Value {
        match &value.kind {
            Kind::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), plain(value))).collect(),
            Kind::List(items) => items.iter().map(plain).collect(),
            Kind::Null | Kind::Scalar { .. } => value.text().into(),
        }
    }
    let secrets = Secrets::default();
    let parsed = parse(Path::new(""), text, &Variables::new(std::iter::empty(), &secrets), &secrets);
    let describe = |it: &Finding| format!("line {}: {}", it.line.unwrap_or(1), it.problem);
    parsed.map(|(map, _)| plain(&map)).map_err(|error| error.errors.iter().map(describe).collect())
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Result<Value, ConfigError> {
        let mut root = None;
        while let Some((event, line)) = self.next()? {
            if !event.is_node() {
                continue;
            }
            let value = self.value(event, line, 0)?;
            match value.kind {
                Kind::Null => {}
                Kind::Map(_) if root.is_none() => root = Some(value),
                Kind::Map(_) => {
                    return Err(self.error(line, "starts a second document; delete the `---` above"));
                }
                _ => return Err(self.error(line, "write `key: value` lines, with a space after each colon")),
            }
        }
        Ok(root.unwrap_or_else(|| Value::new(1, Kind::Map(BTreeMap::new()))))
    }

    /// The next event and its line, or `None` at the end of a list, a map or the file.
    fn next(&mut self) -> Result<Option<(Event<'a>, usize)>, ConfigError> {
        match self.events.next().transpose() {
            Ok(None | Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _))) => Ok(None),
            Ok(Some((event, span))) => Ok(Some((event, span.start.line()))),
            Err(error) => Err(self.syntax_error(&error)),
        }
    }

    fn syntax_error(&self, error: &ScanError) -> ConfigError {
        let line = error.marker().line();
        // The parser notices a broken `key: value` only on the line after it.
        let mut nearby = (1..).zip(self.text.lines()).skip(line.saturating_sub(2)).take(2);
        let pasted = |text: &str| text.split(": ").next().is_some_and(|key| key.contains(NO_BREAK_SPACE));
        match nearby.find(|(_, text)| pasted(text)) {
            Some((line, _)) => ConfigError::in_file(self.file, Some(line), RETYPE_SPACES),
            None => ConfigError::in_file(self.file, Some(line), explain(error)),
        }
    }

    fn value(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Value, ConfigError> {
        if depth > MAX_DEPTH {
            return Err(self.error(line, TOO_DEEP));
        }
        // A tag such as `!secret name` would otherwise be dropped, and its argument taken as the value.
        if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) {
            return Err(
                self.error(line, "YAML tags are not supported; put a value that starts with `!` in quotes")
            );
        }
        let anchor = event.anchor_id();
        let is_text = event.tag().is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
        let kind = match event {
            Event::Scalar { value, style, .. } => {
                self.scalar(&value, matches!(style, ScalarStyle::Plain { .. }) && !is_text, line)?
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { .. } => self.map(depth)?,
            other => self.alias(other.alias_id(), line, depth)?,
        };
        self.spend(size_of::<Value>(), line)?;
        let value = Value::new(line, kind);
        if let Some(anchor) = anchor {
            self.spend(weight(&value), line)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn scalar(&mut self, mut written: &str, mut bare: bool, line: usize) -> Result<Kind, ConfigError> {
        if bare {
            // The comment would become a part of the value.
            if written.contains("\u{a0}# ") {
                return Err(self.error(line, RETYPE_SPACES));
            }
            written = trim_unseen(written);
            if let Some(inner) = in_typographic_quotes(written) {
                (written, bare) = (inner, false);
                self.warn(line, RETYPE_QUOTES)?;
            }
        }
        if bare && ["", "~", "null", "Null", "NULL"].contains(&written) {
            return Ok(Kind::Null);
        }
        let Expanded { text, missing } =
            self.variables.expand(written, IfMissing::Keep).ok_or_else(|| self.error(line, TOO_LONG))?;
        self.spend(text.len(), line)?;
        if let (Some(key), None) = (self.keys.last(), &missing) {
            self.secrets.add_if_secret(key, &text);
        }
        Ok(Kind::Scalar { bare: bare && text == written, text, missing })
    }

    fn list(&mut self, depth: usize) -> Result<Kind, ConfigError> {
        let mut items = Vec::new();
        while let Some((event, line)) = self.next()? {
            items.push(self.value(event, line, depth + 1)?);
        }
        Ok(Kind::List(items))
    }

    fn map(&mut self, depth: usize) -> Result<Kind, ConfigError> {
        let mut entries = BTreeMap::new();
        let mut merged = Vec::new();
        while let Some((key, line)) = self.next()? {
            let Some((name, style)) = key.scalar().filter(|(name, _)| name.len() <= MAX_KEY_BYTES) else {
                return Err(self.error(line, BAD_KEY));
            };
            if name.starts_with(NO_BREAK_SPACE) || name.ends_with(NO_BREAK_SPACE) {
                return Err(self.error(line, RETYPE_SPACES));
            }
            let Some((event, _)) = self.next()? else { break };
            self.spend(name.len(), line)?;
            self.keys.push(name.to_owned());
            let value = self.value(event, line, depth + 1)?;
            if name == "<<" && matches!(style, ScalarStyle::Plain { .. }) {
                merged.extend(if let Kind::List(maps) = value.kind { maps } else { vec![value] });
            } else if let Some(earlier) = entries.insert(name.to_owned(), value) {
                let problem = format!("replaces all of the same key on line {}; join the two", earlier.line);
                self.warn(line, &problem)?;
            }
            self.keys.pop();
        }
        for source in merged {
            let Kind::Map(inherited) = source.kind else {
                return Err(self.error(source.line, "`<<` merges only maps; point it at one"));
            };
            for (name, value) in inherited {
                entries.entry(name).or_insert(value);
            }
        }
        Ok(Kind::Map(entries))
    }

    fn alias(&mut self, anchor: Option<usize>, line: usize, depth: usize) -> Result<Kind, ConfigError> {
        let Some(original) = anchor.and_then(|anchor| self.anchors.get(&anchor)) else {
            return Err(self.error(line, "this alias is inside its own anchor; move it out"));
        };
        if depth + height(original) > MAX_DEPTH {
            return Err(self.error(line, TOO_DEEP));
        }
        let (copy, cost) = (original.kind.clone(), weight(original));
        self.spend(cost, line)?;
        Ok(copy)
    }

    fn spend(&mut self, bytes: usize, line: usize) -> Result<(), ConfigError> {
        let problem = "the file grows past the limit of 16 MiB in memory; use fewer values and aliases";
        self.room = self.room.checked_sub(bytes).ok_or_else(|| self.error(line, problem))?;
        Ok(())
    }

    fn warn(&mut self, line: usize, problem: &str) -> Result<(), ConfigError> {
        let warning = self.finding(line, problem);
        self.spend(warning.key.len() + problem.len(), line)?;
        self.warnings.push(warning);
        Ok(())
    }

    fn finding(&self, line: usize, problem: &str) -> Finding {
        let key = self.keys.iter().fold(String::new(), |parent, name| join_keys(&parent, name));
        Finding::new(self.file, Some(line), &key, problem)
    }

    fn error(&self, line: usize, problem: &str) -> ConfigError {
        self.finding(line, problem).into()
    }
}

/// What stands between the quotes that a word processor or a phone made of plain ones.
fn in_typographic_quotes(text: &str) -> Option<&str> {
    let kinds: [&[char]; 2] = [&['“', '”', '„'], &['‘', '’']];
    kinds.into_iter().find_map(|quotes| {
        text.strip_prefix(quotes)?.strip_suffix(quotes).filter(|inner| !inner.contains(quotes))
    })
}

/// Roughly the bytes that a copy takes.
fn weight(value: &Value) -> usize {
    let own = match &value.kind {
        Kind::Map(entries) => entries.keys().map(String::len).sum(),
        _ => value.text().map_or(0, str::len),
    };
    size_of::<Value>() + own + value.children().map(weight).sum::<usize>()
}

fn height(value: &Value) -> usize {
    value.children().map(|child| height(child) + 1).max().unwrap_or(0)
}

fn explain(error: &ScanError) -> String {
    let advice = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return TOO_DEEP.to_owned(),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar
        | ErrorKind::TabAtBlockScalarStart => "indent with spaces, not tabs",
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
            "put a value with backslashes in single quotes"
        }
        ErrorKind::UnexpectedCharacter { character: '`' } => "delete the Markdown fence, or quote the value",
        ErrorKind::UnknownAnchor
        | ErrorKind::MissingAnchorOrAliasName
        | ErrorKind::UnexpectedCharacter { .. } => {
            "put a value that starts with `*`, `&`, `@` or `%` in quotes"
        }
        _ => "check the indentation, quotes and colons here and just above",
    };
    format!("not valid YAML ({}); {advice}", error.kind())
}
