//! Skills as the model reads them: the index in the prompt, and each one's instructions.

use std::path::Path;

use serde_json::Value;

use super::catalogue::name_of;
use super::manifest::Tools;
use super::{Shelf, Skill, Skills, Unusable, parse};
use crate::config::expand_tilde;
use crate::domain::{Envelope, SessionId, text};

const HEADING: &str = "Skills are instructions from your owner. When one fits the task, read it with skill_view \
    first, and follow it.";
/// The index tries each length of description in turn, and then does without.
const WIDTHS: [usize; 2] = [160, 60];
/// Kept free for the line that says what was left out.
const MARK_BYTES: usize = 90;
pub(super) const LONGEST_INSTRUCTIONS: usize = 100_000;

/// What a skill may ask to have, or to be without.
pub(crate) enum Means<'a> {
    Tool(&'a str),
    Toolset(&'a str),
}

impl Tools {
    fn each(&self) -> impl Iterator<Item = Means<'_>> {
        self.tools.iter().map(|it| Means::Tool(it)).chain(self.toolsets.iter().map(|it| Means::Toolset(it)))
    }
}

impl Skills {
    /// Empty if the speaker has no skills. `has` tells what the agent is offered.
    pub(crate) fn index(&self, envelope: &Envelope, has: &dyn Fn(Means) -> bool) -> String {
        let catalogue = self.current();
        let apt = self.usable(&catalogue, envelope).filter(|Skill { manifest, .. }| {
            manifest.requires.each().all(has) && !manifest.fallback_for.each().any(has)
        });
        let (mut ready, unready): (Vec<&Skill>, Vec<&Skill>) = apt.partition(|it| self.lacks(it).is_none());
        if ready.is_empty() && unready.is_empty() {
            return String::new();
        }
        ready.sort_by_key(|skill| skill.shelf as u8);
        let mut room = self.index_bytes.saturating_sub(HEADING.len() + MARK_BYTES);
        let described = |width: usize| -> String {
            let line = |Skill { manifest, .. }: &&Skill| {
                format!("\n- {}: {}", manifest.name, text::shorten(&manifest.description, width))
            };
            ready.iter().map(line).collect()
        };
        if let Some(lines) = WIDTHS.into_iter().map(described).find(|lines| lines.len() <= room) {
            return match unready.len() {
                0 => format!("{HEADING}{lines}"),
                count => {
                    format!("{HEADING}{lines}\n[Left out: {count} that need setting up. See skills_list.]")
                }
            };
        }
        let fits = |name: &&str| room.checked_sub(name.len() + 2).inspect(|left| room = *left).is_some();
        let names: Vec<&str> =
            ready.iter().map(|skill| skill.manifest.name.as_str()).take_while(fits).collect();
        let more = match ready.len() + unready.len() - names.len() {
            0 => String::new(),
            count => format!(", and {count} more skills"),
        };
        format!("{HEADING}\n{}\n[Left out: the descriptions{more}. See skills_list.]", names.join(", "))
    }

    /// The instructions of the named skills, to stand before a message. It says which could not be loaded.
    pub(crate) fn text_of(
        &self,
        names: &[String],
        envelope: &Envelope,
        session: Option<&SessionId>,
    ) -> String {
        let mut loaded = Vec::new();
        let texts = names.iter().filter_map(|name| {
            let text = self.find(name, envelope).and_then(|skill| {
                let is_new = !loaded.contains(&skill.folder);
                loaded.push(skill.folder.clone());
                is_new.then(|| self.instructions(&skill, session)).transpose()
            });
            text.unwrap_or_else(|why| {
                let problem = not_loaded(name, &why);
                tracing::warn!("{problem}");
                Some(format!("[{problem}.]"))
            })
        });
        texts.map(|text| text + "\n\n").collect()
    }

    /// A plain sentence for each of `names` that cannot be loaded.
    pub(crate) fn problems(&self, names: &[String], envelope: &Envelope) -> Vec<String> {
        names.iter().filter_map(|name| Some(not_loaded(name, &self.find(name, envelope).err()?))).collect()
    }

    /// Names the skills that an errand will go without, above its result: its model might not.
    pub(crate) fn warn_in_heading(&self, mut envelope: Envelope) -> Envelope {
        let problems = envelope.errand.as_ref().map(|errand| self.problems(&errand.skills, &envelope));
        if let Some((errand, problems)) = envelope.errand.as_mut().zip(problems.filter(|it| !it.is_empty())) {
            let warnings = problems.iter().map(|problem| format!("⚠️ {}.", text::literal(problem)));
            errand.heading =
                Some(errand.heading.take().into_iter().chain(warnings).collect::<Vec<_>>().join("\n\n"));
        }
        envelope
    }

    pub(crate) fn instructions(
        &self,
        skill: &Skill,
        session: Option<&SessionId>,
    ) -> Result<String, Unusable> {
        let saved = skill.read(&skill.file).map_err(|error| Unusable::Broken(error.to_string()))?;
        let (manifest, mut body) =
            parse(&saved, &name_of(&skill.folder)).map_err(|flaw| Unusable::Broken(flaw.to_string()))?;
        let folder = (skill.shelf != Shelf::Bundled).then(|| skill.folder.display().to_string());
        let variables = [("SKILL_DIR", folder.clone()), ("SESSION_ID", session.map(ToString::to_string))];
        for (name, value) in variables.into_iter().filter(|_| self.fills_templates) {
            for (prefix, value) in ["HERMES", "PETASOS"].into_iter().zip(value.iter().cycle()) {
                body = body.replace(&format!("${{{prefix}_{name}}}"), value);
            }
        }
        let kept =
            text::shorten(if body.is_empty() { &manifest.description } else { &body }, LONGEST_INSTRUCTIONS);
        let listed = |label: &str, items: &[String]| {
            (!items.is_empty()).then(|| format!("{label}: {}.", items.join(", ")))
        };
        let settings: Vec<String> =
            manifest.settings.iter().map(|(key, default)| self.setting(key, default.as_deref())).collect();
        let notes = [
            (!body.is_empty() && kept != body)
                .then(|| format!("It was cut at {LONGEST_INSTRUCTIONS} characters.")),
            folder.map(|folder| format!("Its paths start in {folder}, which is read-only.")),
            listed("Its files, for skill_view's file_path", &skill.files()),
            listed("Its settings, from skills.config", &settings),
            self.lacks(skill).map(|lacking| format!("It is not set up: it needs {lacking}.")),
            listed("Related skills", &manifest.related),
        ];
        let notes: String = notes.into_iter().flatten().map(|note| format!(" {note}")).collect();
        Ok(format!(
            "[Your owner's skill \"{}\". Follow it:]\n{kept}\n[End of the skill.{notes}]",
            manifest.name
        ))
    }

    fn setting(&self, key: &str, default: Option<&str>) -> String {
        let nested = key.split('.').fold(&self.values, |value, name| &value[name]);
        let set = [nested, &self.values[key]].into_iter().find(|value| !value.is_null() && *value != "");
        match set.cloned().or(default.map(Value::from)) {
            // In the sandbox, `~` is another folder than the one that the owner means.
            Some(Value::String(text)) if text.starts_with('~') => {
                let path = expand_tilde(Path::new(&text)).map(|path| path.display().to_string());
                format!("{key} = {}", Value::from(path.unwrap_or(text)))
            }
            Some(value) => format!("{key} = {value}"),
            None => format!("{key} is not set"),
        }
    }
}

fn not_loaded(name: &str, why: &Unusable) -> String {
    format!("The skill \"{}\" was not loaded: {why}", text::one_line(name, 100))
}
