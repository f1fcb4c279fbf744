//! Changes one key of `config.yaml`, and leaves the rest of the file as it was written.
//!
//! The edited text is read again by the parser that loads it, and is saved only if nothing else
//! in it has changed its meaning.

use std::path::Path;

use serde_json::{Value as Json, json};
use yaml_edit::{Mapping, Sequence, YamlFile};

use super::files::{MAX_FILE_BYTES, lock_folder, read_text};
use super::variables::Variables;
use super::{ConfigError, Finding, Home, Secrets, Setting, YAML_FILE, write_atomically, yaml};

const TANGLED: &str = "cannot be changed safely, perhaps because of an anchor or a repeated key; \
                       edit the file by hand";
/// A longer one is replaced whole, since each change walks the list.
const LONGEST_EDITED_LIST: usize = 500;

/// Sets the key at `path`, adding the sections that lead to it. Whether the value suits the key is
/// for the caller to check.
pub(crate) fn set(home: &Home, path: &[&str], value: &Json) -> Result<(), ConfigError> {
    edit(home, path, Some(value)).map(drop)
}

/// Deletes the key at `path`, and says whether it was there.
pub(crate) fn unset(home: &Home, path: &[&str]) -> Result<bool, ConfigError> {
    edit(home, path, None)
}

fn edit(home: &Home, path: &[&str], value: Option<&Json>) -> Result<bool, ConfigError> {
    let file = home.join(YAML_FILE);
    let unwritable = |error| ConfigError::in_file(&file, None, format!("cannot be written: {error}"));
    home.create()?;
    let _lock = lock_folder(home.path()).map_err(unwritable)?;
    let Some(edited) = edited(&file, &read_text(&file)?, path, value)? else { return Ok(false) };
    write_atomically(&file, edited).map_err(unwritable)?;
    Ok(true)
}

/// `None` if there is nothing to delete.
pub(super) fn edited(
    file: &Path,
    text: &str,
    path: &[&str],
    value: Option<&Json>,
) -> Result<Option<String>, ConfigError> {
    let refuse = |problem: &str| ConfigError::from(Finding::new(file, None, &path.join("."), problem));
    let mut expected = meaning(file, text)?;
    if value.is_none() && path.iter().try_fold(&expected, |section, name| section.get(name)).is_none() {
        return Ok(None);
    }
    let mut place = &mut expected;
    for name in path {
        if !place.is_object() && !place.is_null() {
            return Err(refuse(
                "is below a key that holds a value of its own; make that key a section first",
            ));
        }
        place = &mut place[name];
    }
    let new = meaning(file, &json!({"value": value}).to_string())?["value"].take();
    let old = std::mem::replace(place, new);
    if value.and_then(Json::as_str).is_some_and(|text| Secrets::default().holds_mask(text)) {
        return Err(refuse("would be replaced by the mask of a secret; give the real value"));
    }

    let (lines, expected) = (text.replace("\r\n", "\n"), filled(expected));
    // Where anchors or merges keep a list or section from being changed in parts, it is replaced whole.
    for old in [old, Json::Null] {
        let Some(edited) = rewrite(&lines, path, &old, value) else { continue };
        let edited = if text.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited };
        if edited.len() > MAX_FILE_BYTES {
            return Err(refuse("would take the file past the limit of 1 MiB; use a shorter value"));
        }
        if meaning(file, &edited).is_ok_and(|found| filled(found) == expected) {
            return Ok(Some(edited));
        }
    }
    Err(refuse(TANGLED))
}

/// What the text says, with `${NAME}` left as written.
pub(super) fn meaning(file: &Path, text: &str) -> Result<Json, ConfigError> {
    let secrets = Secrets::default();
    let (tree, _) = yaml::parse(file, text, &Variables::new(std::iter::empty(), &secrets), &secrets)?;
    Ok(Json::convert(&tree).unwrap_or_default())
}

/// Without null keys and empty sections, which all mean "not set".
fn filled(value: Json) -> Json {
    let Json::Object(entries) = value else { return value };
    let entries = entries.into_iter().map(|(name, value)| (name, filled(value)));
    let entries: serde_json::Map<_, _> = entries.filter(|(_, value)| !value.is_null()).collect();
    if entries.is_empty() { Json::Null } else { entries.into() }
}

fn rewrite(text: &str, path: &[&str], old: &Json, value: Option<&Json>) -> Option<String> {
    let file: YamlFile = text.parse().ok()?;
    let Some(mut section) = top(&file) else {
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        return Some(format!("{text}{gap}{}", block(&nested(path, value?), "")));
    };
    let mut rest = path;
    while let [name, below @ ..] = rest
        && !below.is_empty()
        && let Some(inner) = section.get_mapping(*name)
        // A `{}` in a file of blocks is replaced whole, so that what it gains is a block too.
        && !inner.is_empty()
    {
        (section, rest) = (inner, below);
    }
    match (value, rest.split_first()?) {
        (None, (name, _)) => drop(section.remove(*name)?),
        (Some(value), (name, [])) => put(&section, name, old, value)?,
        (Some(value), (name, below)) => put(&section, name, &Json::Null, &nested(below, value))?,
    }
    Some(file.to_string())
}

/// Touches only what differs from `old`, so that the rest keeps its comments.
fn put(section: &Mapping, name: &str, old: &Json, new: &Json) -> Option<()> {
    if old == new && !old.is_null() {
        return Some(());
    }
    if let (Json::Object(had), Json::Object(entries), Some(inner)) = (old, new, section.get_mapping(name))
        && !(had.is_empty() || entries.is_empty())
    {
        entries.iter().try_for_each(|(name, value)| put(&inner, name, &old[name], value))?;
        let mut gone = had.keys().filter(|name| !entries.contains_key(*name));
        return gone.try_for_each(|name| inner.remove(name.as_str()).map(drop));
    }
    if let (Json::Array(had), Json::Array(items), Some(list)) = (old, new, section.get_sequence(name))
        && !items.is_empty()
        && had.len().max(items.len()) <= LONGEST_EDITED_LIST
    {
        return put_items(&list, had, items);
    }
    let entry = json!({name: new});
    let entry = if section.is_flow_style() { entry.to_string() } else { block(&entry, "") };
    let (key, value) = top(&entry.parse().ok()?)?.iter().next()?;
    section.set(key, value);
    Some(())
}

/// Adds and removes items round those that stay. `7` and `"7"` are one item.
fn put_items(list: &Sequence, mut old: &[Json], new: &[Json]) -> Option<()> {
    let text = |item: &Json| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
    for (index, item) in new.iter().enumerate() {
        let (_, node) = top(&format!("item: {item}\n").parse().ok()?)?.iter().next()?;
        let Some(dropped) = old.iter().position(|had| text(had) == text(item)) else {
            list.insert(index, node);
            continue;
        };
        (0..dropped).try_for_each(|_| list.remove(index).map(drop))?;
        if old[dropped] != *item {
            list.set(index, node);
        }
        old = &old[dropped + 1..];
    }
    old.iter().try_for_each(|_| list.remove(new.len()).map(drop))
}

fn top(file: &YamlFile) -> Option<Mapping> {
    file.documents().find_map(|document| document.as_mapping())
}

fn nested(path: &[&str], value: &Json) -> Json {
    path.iter().rev().fold(value.clone(), |inner, name| json!({*name: inner}))
}

/// Sections become indented lines. Any other JSON is YAML already.
fn block(section: &Json, indent: &str) -> String {
    let line = |(name, value): (&String, &Json)| match value {
        Json::Object(entries) if !entries.is_empty() => {
            format!("{indent}{}:\n{}", word(name), block(value, &format!("{indent}  ")))
        }
        Json::String(text) => format!("{indent}{}: {}\n", word(name), word(text)),
        Json::Array(items) => {
            let items: Vec<String> = items.iter().map(Json::to_string).collect();
            format!("{indent}{}: [{}]\n", word(name), items.join(", "))
        }
        _ => format!("{indent}{}: {value}\n", word(name)),
    };
    section.as_object().into_iter().flatten().map(line).collect()
}

/// Without quotes, if no reader could take it for anything but text.
fn word(text: &str) -> String {
    let is_bare = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.chars().all(|next| next.is_ascii_alphanumeric() || "_-./".contains(next))
        && !["true", "false", "yes", "no", "on", "off", "null"].contains(&text.to_lowercase().as_str());
    if is_bare { text.to_owned() } else { Json::from(text).to_string() }
}
