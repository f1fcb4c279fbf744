//! `SKILL.md`: YAML frontmatter in the agentskills.io format with Hermes's extras, then Markdown.

use serde_json::Value;

use crate::config::{self, MAX_FILE_BYTES};
use crate::domain::text;

pub(crate) const LONGEST_NAME: usize = 64;
pub(crate) const LONGEST_DESCRIPTION: usize = 1024;
const LARGEST_FRONTMATTER: usize = 32 << 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Manifest {
    pub(crate) name: String,
    /// On one line.
    pub(crate) description: String,
    /// The frontmatter gave both of those. Else the folder and the first line stand in.
    pub(crate) complete: bool,
    pub(crate) version: Option<String>,
    pub(crate) tags: Vec<String>,
    pub(super) related: Vec<String>,
    /// Operating systems, in lower case. None means all.
    pub(super) platforms: Vec<String>,
    pub(super) variables: Vec<String>,
    pub(super) commands: Vec<String>,
    pub(super) requires: Tools,
    /// It is of use only where these are absent.
    pub(super) fallback_for: Tools,
    /// Keys below `skills.config`, each with its default.
    pub(super) settings: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tools {
    pub(super) tools: Vec<String>,
    pub(super) toolsets: Vec<String>,
}

/// Why a `SKILL.md` cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it is larger than the limit of 1 MiB; move the details to files in references/")]
    TooLarge,
    #[error("its frontmatter is larger than the limit of 32 KiB; shorten it")]
    FrontmatterTooLarge,
    #[error("its frontmatter has no end; add a line with `---` after it")]
    Unclosed,
    #[error("its frontmatter has no start; put a line with `---` before it, and nothing above that")]
    Unopened,
    #[error("its frontmatter, {0}")]
    Yaml(String),
    #[error("its `{0}` must be text; put it in quotes")]
    NotText(&'static str),
    #[error("its name must have 1 to {LONGEST_NAME} characters, with a letter or digit among them")]
    Name,
    #[error("it has no instructions; write them below the frontmatter")]
    Empty,
}

/// The manifest and the instructions. `folder` is the name of the folder that holds the file.
pub(crate) fn parse(text: &str, folder: &str) -> Result<(Manifest, String), Flaw> {
    if text.len() > MAX_FILE_BYTES {
        return Err(Flaw::TooLarge);
    }
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (yaml, body) = split(&text)?;
    if yaml.len() > LARGEST_FRONTMATTER {
        return Err(Flaw::FrontmatterTooLarge);
    }
    // Copied from a web page, it has no-break spaces, which YAML takes for letters.
    let yaml = &yaml.replace('\u{a0}', " ");
    let fields = match config::yaml_as_text(yaml) {
        Ok(fields) if !is_misread(yaml, &fields) => fields,
        first => config::yaml_as_text(&requoted(yaml)).or(first).map_err(Flaw::Yaml)?,
    };
    let body = body.trim();
    let (name, description) = (line(&fields, "name")?, line(&fields, "description")?);
    let complete = name.is_some() && description.is_some();
    let first_line = || {
        let mut lines = body.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.clone().find(|line| !line.starts_with('#')).or(lines.next()).map(str::to_owned)
    };
    let description = description.or_else(first_line).ok_or(Flaw::Empty)?;
    let name = name.unwrap_or_else(|| text::one_line(folder, LONGEST_NAME + 1));
    if name.chars().count() > LONGEST_NAME || slug(&name).is_empty() {
        return Err(Flaw::Name);
    }
    let hermes = at(&fields, "metadata.hermes");
    let extra = |key| [list(at(hermes, key)), list(at(&fields, key))].concat();
    let tools = |tools, toolsets| Tools { tools: extra(tools), toolsets: extra(toolsets) };
    let manifest = Manifest {
        name,
        description: text::one_line(&description, LONGEST_DESCRIPTION),
        complete,
        version: ["version", "metadata.version"].iter().find_map(|key| line(&fields, key).ok()?),
        tags: extra("tags"),
        related: extra("related_skills"),
        platforms: extra("platforms").iter().map(|name| name.to_lowercase()).collect(),
        variables: variables(&fields),
        commands: [extra("prerequisites.commands"), extra("required_commands")].concat(),
        requires: tools("requires_tools", "requires_toolsets"),
        fallback_for: tools("fallback_for_tools", "fallback_for_toolsets"),
        settings: items(at(hermes, "config"))
            .iter()
            .filter_map(|item| Some((line(item, "key").ok()??, line(item, "default").ok().flatten())))
            .collect(),
    };
    Ok((manifest, body.to_owned()))
}

/// What two spellings of a name share, and the skill's slash command.
pub(crate) fn slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

/// The frontmatter keeps the lines above it, so that an error's line is the file's.
fn split(text: &str) -> Result<(&str, &str), Flaw> {
    let is_rule = |line: &str| line.trim_end().len() >= 3 && line.trim_end().bytes().all(|byte| byte == b'-');
    let mut end = 0;
    let mut lines = text.split_inclusive('\n').map(|line| {
        end += line.len();
        (line, end)
    });
    if lines.find(|(line, _)| !line.trim().is_empty()).is_none_or(|(line, _)| line.trim_end() != "---") {
        // Its filters would be lost unseen.
        let top: Vec<String> = text.lines().take(8).map(|line| line.trim_start().to_lowercase()).collect();
        let has = |key| top.iter().any(|line| line.starts_with(key));
        return if has("name:") && has("description:") { Err(Flaw::Unopened) } else { Ok(("", text)) };
    }
    let (rule, end) = lines.find(|(line, _)| is_rule(line)).ok_or(Flaw::Unclosed)?;
    Ok((&text[..end - rule.len()], &text[end..]))
}

/// YAML takes `[beta]` for a list, and `tag #blue` for a word and a comment.
fn is_misread(yaml: &str, fields: &Value) -> bool {
    let read = at(fields, "description");
    let written = yaml.lines().filter_map(|line| line.strip_prefix("description:"));
    let mut rests = written.filter_map(|line| line.trim_start().strip_prefix(read.as_str()?));
    let is_tag =
        |rest: &str| rest.strip_prefix(" #").is_some_and(|tag| tag.starts_with(char::is_alphanumeric));
    read.is_array() || read.is_object() || rests.any(is_tag)
}

/// Many published skills have `description: Use when: …`, which is not YAML, and other agents take it.
fn requoted(yaml: &str) -> String {
    let mut mended = String::new();
    let mut lines = yaml.lines().peekable();
    while let Some(line) = lines.next() {
        let prose = ["name", "description", "argument-hint", "compatibility", "license", "author"];
        match line.split_once(':').map(|(key, value)| (key, value.trim())) {
            Some((key, value))
                if prose.contains(&key.to_lowercase().as_str()) && !value.starts_with(['|', '>']) =>
            {
                let mut value = value.to_owned();
                while let Some(more) = lines.next_if(|next| next.starts_with([' ', '\t'])) {
                    value = format!("{value} {}", more.trim());
                }
                let unquoted = ['"', '\''].iter().find_map(|q| value.strip_prefix(*q)?.strip_suffix(*q));
                mended += &format!("{key}: {}\n", Value::from(unquoted.unwrap_or(&value)));
            }
            _ => mended += &format!("{line}\n"),
        }
    }
    mended
}

/// Keys match in any letter case, and with `-` for `_`.
fn at<'a>(fields: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(fields, |value, name| {
        let mut entries = value.as_object().into_iter().flatten();
        let found = entries.find(|(key, _)| key.replace('-', "_").eq_ignore_ascii_case(name));
        found.map_or(&Value::Null, |(_, value)| value)
    })
}

fn line(fields: &Value, key: &'static str) -> Result<Option<String>, Flaw> {
    match at(fields, key) {
        Value::Null => Ok(None),
        Value::String(text) => {
            Ok(Some(text::one_line(text, LARGEST_FRONTMATTER)).filter(|it| !it.is_empty()))
        }
        _ => Err(Flaw::NotText(key)),
    }
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// A list, or text with commas.
fn list(value: &Value) -> Vec<String> {
    let names = items(value).iter().filter_map(Value::as_str).flat_map(|text| text.split(','));
    names.map(|name| text::one_line(name, 100)).filter(|name| !name.is_empty()).collect()
}

fn variables(fields: &Value) -> Vec<String> {
    let optional = |item: &&Value| {
        at(item, "optional").as_str().is_some_and(|flag| ["true", "yes"].contains(&&*flag.to_lowercase()))
    };
    let required = items(at(fields, "required_environment_variables")).iter().filter(|item| !optional(item));
    let mut names: Vec<String> = required
        .flat_map(|item| [item, at(item, "name"), at(item, "env_var")])
        .chain([at(fields, "prerequisites.env_vars")])
        .flat_map(list)
        .collect();
    names.sort();
    names.dedup();
    names
}
