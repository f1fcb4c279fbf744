//! Names what the files hold and no feature read, so that nothing is ignored in silence.

use std::collections::BTreeSet;

use super::settings::{Record, Severity};
use super::tree::{Kind, Value, join_keys};
use super::variables::Variable;
use super::{Config, Finding, Setting, hermes};
use crate::domain::text::nearest;

const UNSUPPORTED: &str = "this Hermes setting is not supported, and has no effect";
/// Looking for the nearest name is the costly part, and nobody reads further than this.
const MAX_WARNINGS: usize = 500;
/// Variables with these prefixes can only be meant for us.
const OWN_PREFIXES: [&str; 4] = ["PETASOS_", "HERMES_", "GATEWAY_", "TERMINAL_"];

struct Review<'a> {
    config: &'a Config,
    asked: &'a Record,
    /// The names that lead to the value in hand. A list's item adds none.
    names: Vec<&'a str>,
    findings: Vec<(Severity, Finding)>,
}

pub(super) fn review(config: &Config, asked: &Record) -> Vec<(Severity, Finding)> {
    let mut review = Review { config, asked, names: Vec::new(), findings: Vec::new() };
    review.inside("", &config.tree);
    let variables = config.variables.unused().filter_map(|(name, variable)| {
        let problem = review.variable_problem(name, variable)?;
        Some((Severity::Warning, config.variable_finding(name, variable.line, &problem)))
    });
    let variables: Vec<_> = variables.take(MAX_WARNINGS).collect();
    review.findings.extend(variables);
    review.findings.iter_mut().for_each(|(_, finding)| finding.unread = true);
    review.findings
}

impl<'a> Review<'a> {
    fn inside(&mut self, key: &str, value: &'a Value) {
        match &value.kind {
            Kind::Map(entries) => {
                for (name, entry) in entries {
                    self.names.push(name);
                    self.check(&join_keys(key, name), entry);
                    self.names.pop();
                }
            }
            Kind::List(items) => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| self.check(&format!("{key}[{index}]"), item));
            }
            Kind::Null | Kind::Scalar { .. } => {}
        }
    }

    fn check(&mut self, key: &str, value: &'a Value) {
        // `x-` marks a block that is there only for its anchors.
        if value.is_taken() || value.is_empty() || key == "_config_version" || key.starts_with("x-") {
            return;
        }
        if value.is_opened() {
            self.section(key, value);
        } else if let Some(shape) = value.wanted_shape() {
            self.add(Severity::Error, key, value, &format!("must be {shape}"));
        } else if self.findings.len() < MAX_WARNINGS {
            self.add(Severity::Warning, key, value, &self.key_problem(key));
        }
    }

    /// A section that holds nothing but unsupported keys takes one line.
    fn section(&mut self, key: &str, value: &'a Value) {
        let start = self.findings.len();
        self.inside(key, value);
        let found = &self.findings[start..];
        if found.len() > 1
            && found.iter().all(|(_, finding)| finding.problem == UNSUPPORTED)
            && !any_taken(value)
        {
            self.findings.truncate(start);
            self.add(Severity::Warning, key, value, UNSUPPORTED);
        }
    }

    fn add(&mut self, severity: Severity, key: &str, value: &Value, problem: &str) {
        self.findings.push((severity, Finding::new(&self.config.file, Some(value.line), key, problem)));
    }

    fn key_problem(&self, key: &str) -> String {
        let Some((name, section)) = self.names.split_last() else { return UNSUPPORTED.to_owned() };
        let hermes_keys = hermes::keys_in(section);
        if hermes_keys.contains(name) {
            if matches!(section, [] | ["platforms"] | ["gateway", "platforms"])
                && let Some(problem) = self.absence(name)
            {
                return problem;
            }
            return UNSUPPORTED.to_owned();
        }
        if name.contains('.') && self.asked.keys.contains(key) {
            return "unknown key; write each part of a dotted name on its own line, indented below the last"
                .into();
        }
        let parent = key.strip_suffix(name).unwrap_or(key);
        let below =
            self.asked.keys.iter().filter_map(|asked| asked.strip_prefix(parent)?.split(['.', '[']).next());
        let variables = self.asked.variables.iter().map(String::as_str).filter(|_| section.is_empty());
        let siblings: BTreeSet<_> =
            below.chain(variables).chain(hermes_keys).filter(|known| known != name).collect();
        match nearest(name, siblings).or_else(|| self.known_elsewhere(key, name)) {
            Some(known) if known == *name => "unknown key here; move it to the top level".to_owned(),
            Some(known) => format!("unknown key; did you mean `{known}`?"),
            None => "unknown key, which has no effect".to_owned(),
        }
    }

    /// Where a key that is indented wrongly belongs.
    fn known_elsewhere(&self, key: &str, name: &'a str) -> Option<&'a str> {
        let (section, ending) = (format!("{name}."), format!(".{name}"));
        let places = self.asked.keys.iter().filter_map(|asked| {
            if asked == name || asked.starts_with(&section) {
                Some(name)
            } else {
                asked.ends_with(&ending).then_some(asked.as_str())
            }
        });
        places.filter(|place| *place != key).min_by_key(|place| place.len())
    }

    fn has_platform(&self, name: &str) -> bool {
        self.asked.keys.contains(&format!("platforms.{name}.enabled"))
    }

    /// How to get a platform that this build lacks, where there is a way.
    fn absence(&self, platform: &str) -> Option<String> {
        if platform == "whatsapp" {
            return Some(
                "Hermes's WhatsApp bridge is not supported; set up `whatsapp_cloud` instead".to_owned(),
            );
        }
        let feature = hermes::feature(platform).filter(|_| !self.has_platform(platform))?;
        Some(format!(
            "this build lacks the platform `{platform}`; build it with the Cargo feature `{feature}`"
        ))
    }

    /// Most unread variables are there for skills and scripts, and are no problem.
    fn variable_problem(&self, name: &str, variable: &Variable) -> Option<String> {
        if let Some((platform, ..)) = hermes::PLATFORMS.iter().find(|(.., switches)| switches.contains(&name))
            && !self.has_platform(platform)
        {
            let is_off = matches!(bool::convert(&Value::from_text(&variable.value)), Ok(false));
            let unsupported = || format!("the platform `{platform}` is not supported, so this has no effect");
            return (!is_off).then(|| self.absence(platform).unwrap_or_else(unsupported));
        }
        variable.line?;
        if name == "PETASOS_HOME" {
            return Some("has no effect in this file; set it in the environment".to_owned());
        }
        if hermes::is_switch(name) {
            return Some("this Hermes variable has no effect, unless a setting names it".to_owned());
        }
        let unset = self.asked.variables.iter().filter(|known| !self.config.variables.is_set(known));
        let alike = unset.filter(|known| may_misspell(name, known));
        if let Some(known) = nearest(name, alike.map(String::as_str)) {
            return Some(format!("unknown variable; did you mean `{known}`?"));
        }
        // A script's EMAIL_FROM is not meant for a platform that is not in use.
        let supported =
            hermes::PLATFORMS.iter().filter(|(platform, _, switches)| match hermes::feature(platform) {
                Some(_) => {
                    self.has_platform(platform)
                        && switches.iter().any(|name| self.config.variables.is_set(name))
                }
                None => self.asked.variables.contains(switches[0]),
            });
        let mut prefixes = supported.map(|(_, prefix, _)| *prefix).chain(OWN_PREFIXES);
        prefixes.any(|prefix| name.starts_with(prefix)).then(|| {
            let alike = self.asked.variables.iter().filter(|known| may_misspell(name, known));
            let hint =
                nearest(name, alike.map(String::as_str)).map(|known| format!("; did you mean `{known}`?"));
            format!("this variable is not supported, and has no effect{}", hint.unwrap_or_default())
        })
    }
}

fn any_taken(value: &Value) -> bool {
    value.is_taken() || value.children().any(any_taken)
}

/// Stricter than `nearest`, to which `EXA_API_KEY` is a slip for `XAI_API_KEY`.
fn may_misspell(name: &str, known: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let (Some((vendor, rest)), Some((known_vendor, known_rest))) =
        (name.split_once('_'), known.split_once('_'))
    else {
        return name == known;
    };
    let close = |most| name.len() <= known.len() + most && strsim::damerau_levenshtein(&name, known) <= most;
    if vendor == known_vendor {
        close(2) || rest.split('_').all(|word| known_rest.split('_').any(|known| known == word))
    } else {
        known_vendor.len() >= 5 && close(if known_vendor.len() >= 8 { 2 } else { 1 })
    }
}
