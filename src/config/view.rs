//! The settings as people may see them: without secrets.

use serde_json::{Map, Value as Json};

use super::change::{is_variable, path_of};
use super::files::read_text;
use super::secrets::MASK;
use super::tree::{Kind, Value};
use super::{Config, ConfigError, Secrets, Setting, YAML_FILE, edit};
use crate::domain::text::nearest;

/// Each value under its dotted key, as `config get` and `config set` take it.
pub(crate) fn dotted<'j>(above: &str, section: &'j Json) -> Vec<(String, &'j Json)> {
    let entries = section.as_object().into_iter().flatten().flat_map(|(name, value)| {
        let key = format!("{above}{}", name.replace('.', "\\."));
        match value {
            Json::Null => Vec::new(),
            Json::Object(_) => dotted(&format!("{key}."), value),
            _ => vec![(key, value)],
        }
    });
    entries.collect()
}

impl Config {
    /// `config.yaml`, with references as they are written.
    pub(crate) fn shown_keys(&self) -> Result<Json, ConfigError> {
        let file = self.home().join(YAML_FILE);
        Ok(self.masked("", edit::meaning(&file, &read_text(&file)?)?))
    }

    /// What `.env` sets, and what the environment sets and some feature reads.
    pub(crate) fn shown_variables(&self) -> Json {
        let asked = self.asked().variables;
        let set = self.variables.iter().filter(|(name, variable)| {
            !variable.value.is_empty() && (variable.line.is_some() || asked.contains(*name))
        });
        // Nothing says what a variable that is there for a script holds.
        let shown = set.map(|(name, variable)| {
            (name.to_owned(), if asked.contains(name) { variable.value.as_str() } else { MASK }.into())
        });
        self.masked("", shown.collect::<Map<_, _>>().into())
    }

    /// One key, with references filled in, or one variable.
    pub(crate) fn shown(&self, name: &str) -> Option<Json> {
        if is_variable(name) {
            return self.shown_variables().get(name).cloned();
        }
        let path = path_of(name);
        let value = path.iter().try_fold(&self.tree, |section: &Value, name| match &section.kind {
            Kind::Map(entries) => entries.get(name).filter(|value| !value.is_unset()),
            _ => None,
        })?;
        Some(self.masked(path.last()?, Json::convert(value).ok()?))
    }

    /// The keys and variables that some feature reads.
    pub(crate) fn known_names(&self) -> Vec<String> {
        let asked = self.asked();
        asked.keys.into_iter().chain(asked.variables).filter(|name| !name.is_empty()).collect()
    }

    /// The name that some feature reads and that is closest to `name`, or is `name`.
    pub(crate) fn nearest_name(&self, name: &str) -> Option<String> {
        let asked = self.asked();
        nearest(name, asked.keys.iter().chain(&asked.variables).map(String::as_str)).map(str::to_owned)
    }

    /// The variable that wins over this key just now.
    pub(crate) fn overruled_by(&self, key: &str) -> Option<String> {
        self.asked().overruled.into_iter().find(|(loser, _)| loser == key).map(|(_, variable)| variable)
    }

    fn masked(&self, name: &str, value: Json) -> Json {
        let is_reference = |text: &str| {
            let inside =
                text.trim_start_matches("Bearer ").strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
            inside.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        };
        match value {
            Json::Object(entries) => {
                entries.into_iter().map(|(name, value)| (name.clone(), self.masked(&name, value))).collect()
            }
            Json::Array(items) if Secrets::is_secret(name, "") => {
                items.into_iter().map(|item| self.masked(name, item)).collect()
            }
            Json::Array(items) => self.masked_arguments(items),
            Json::String(text) if text.is_empty() || is_reference(&text) => text.into(),
            Json::String(text) if Secrets::is_secret(name, &text) => MASK.into(),
            Json::String(text) => self.secrets().mask(&text).into(),
            Json::Number(_) if Secrets::is_secret(name, "") => MASK.into(),
            other => other,
        }
    }

    /// A list may be a command line, with `--key VALUE`, `--key=VALUE` or `Authorization: VALUE` in it.
    fn masked_arguments(&self, items: Vec<Json>) -> Json {
        let mut flag = String::new();
        let shown = items.into_iter().map(|item| {
            let (before, text) = (std::mem::take(&mut flag), item.as_str().unwrap_or_default());
            if text.starts_with('-') && !text.contains('=') {
                text.clone_into(&mut flag);
            }
            let item = self.masked(&before, item);
            let text = item.as_str().unwrap_or_default();
            let mut labelled = text.match_indices(['=', ':']).take(2).map(|(at, _)| text.split_at(at + 1));
            match labelled.find(|(label, _)| Secrets::is_secret(&label[..label.len() - 1], "")) {
                Some((label, value)) => {
                    let gap = if value.starts_with(' ') { " " } else { "" };
                    let value = self.masked(label, value.trim_start().into());
                    format!("{label}{gap}{}", value.as_str().unwrap_or(MASK)).into()
                }
                None => item,
            }
        });
        shown.collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_among_a_programs_arguments_are_masked() {
        let yaml = r#"args: [-y, server, --api-key, first, --token=second, "--header=Authorization: Bearer third",
            "--token=${UNSET}", --key-file, /etc/key, "telegram:7"]"#;
        let expected = json!([
            "-y",
            "server",
            "--api-key",
            MASK,
            format!("--token={MASK}"),
            format!("--header=Authorization: {MASK}"),
            "--token=${UNSET}",
            "--key-file",
            "/etc/key",
            "telegram:7"
        ]);
        assert_eq!(Config::for_test(yaml, "").shown("args"), Some(expected));
    }
}
