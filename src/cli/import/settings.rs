//! `config.yaml`, `.env`, the keys in `auth.json`, and webhook routes.
//!
//! A file comes whole, with its comments, unless this home has its own. Then its parts come one by one.

use regex_lite::{Captures, Regex, escape};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{Failure, Import, digest, make_folder, unwritable, word};
use crate::config::{Config, ENV_FILE, YAML_FILE, edit, read_text, set_variables, write_atomically, written};
use crate::model::{Models, POOL_SUFFIX};
use crate::serve::webhooks::Subscriptions;
use crate::store::Fate;

pub(super) const SUBSCRIPTIONS: &str = "webhook_subscriptions.json";
/// Mixing two of one of these could send a key to another server.
const WHOLE: [&str; 3] = ["model", "fallback_model", "delegation"];
const WHOLE_ENTRIES: [&str; 4] = ["providers", "auxiliary", "mcp_servers", "quick_commands"];

impl Import {
    pub(super) fn settings(&mut self) -> Result<(), Failure> {
        // `.env` first, so that no key ever refers to a variable that is missing.
        for name in [ENV_FILE, YAML_FILE] {
            let Some(text) = self.text(name) else { continue };
            let text = self.moved(&text);
            self.note_old_paths(name, &text);
            let fate = self.whole(name, &text)?;
            self.report.count("files of settings", usize::from(fate == Fate::Brought));
            match if name == ENV_FILE { self.variables(&text) } else { self.keys(&text) } {
                // The same text is here, and loading it will name the line.
                Err(Failure::Config(_)) if fate != Fate::Kept => {}
                Err(Failure::Config(problem)) => self.report.damaged(name, problem),
                other => other?,
            }
        }
        Ok(())
    }

    /// `None` if it is missing, empty or damaged.
    pub(super) fn text(&mut self, name: &str) -> Option<String> {
        let text = read_text(&self.source.join(name)).map_err(|problem| self.report.damaged(name, problem));
        text.ok().filter(|text| !text.trim().is_empty())
    }

    pub(super) fn whole(&self, name: &str, text: &str) -> Result<Fate, Failure> {
        let ours = read_text(&self.work.join(name))?;
        let ours = (!ours.is_empty()).then(|| digest(ours));
        self.bring(&format!("file {name}"), &digest(text), ours.as_deref(), || self.write(name, text))
    }

    pub(super) fn write(&self, name: &str, text: &str) -> Result<(), Failure> {
        let path = self.work.join(name);
        let folder = make_folder(path.parent().unwrap_or(&path));
        folder.and_then(|()| write_atomically(&path, text)).map_err(|error| unwritable(&path, error))
    }

    fn variables(&mut self, text: &str) -> Result<(), Failure> {
        let ours = written::variables(&self.work, &read_text(&self.work.join(ENV_FILE))?)?;
        for (name, value) in written::variables(&self.source, text)? {
            let write = || Ok(set_variables(&self.work, &[(&name, &value)])?);
            let here = ours.get(&name).map(digest);
            let fate = self.bring(&format!("variable {name}"), &digest(&value), here.as_deref(), write)?;
            self.report.tell("variables", format_args!("{name} in .env"), fate);
        }
        Ok(())
    }

    fn keys(&mut self, text: &str) -> Result<(), Failure> {
        let file = self.work.join(YAML_FILE);
        let (theirs, ours) =
            (written::keys(&self.source.join(YAML_FILE), text)?, written::keys(&file, &read_text(&file)?)?);
        let mut open = vec![(Vec::<&str>::new(), &theirs)];
        while let Some((path, value)) = open.pop() {
            let is_whole = matches!(path[..], [top] if WHOLE.contains(&top))
                || matches!(path[..], [top, _] if WHOLE_ENTRIES.contains(&top));
            if let Some(entries) = value.as_object().filter(|_| !is_whole) {
                open.extend(
                    entries.iter().rev().map(|(name, value)| ([&path[..], &[name.as_str()]].concat(), value)),
                );
            } else if !value.is_null() && !path.is_empty() {
                let here = path.iter().try_fold(&ours, |section, name| section.get(name));
                let here = here.filter(|here| !here.is_null()).map(|here| digest(here.to_string()));
                let (key, write) = (path.join("."), || Ok(edit::set(&self.work, &path, value)?));
                match self.bring(&format!("key {key}"), &digest(value.to_string()), here.as_deref(), write) {
                    Err(Failure::Config(problem)) => self.report.left(problem),
                    fate => self.report.tell("settings", format_args!("{key} in config.yaml"), fate?),
                }
            }
        }
        Ok(())
    }

    /// Points paths to the old home's scripts, skills, hooks and plugins at their copies.
    pub(super) fn moved(&self, text: &str) -> String {
        let target = self.target.path().to_string_lossy();
        // Any other would need quotes, of a kind that depends on where it stands.
        let is_bare = target.chars().all(|sign| sign.is_alphanumeric() || "/._-".contains(sign));
        let profile =
            self.source.profile().map(|name| format!("/profiles/{}", escape(name))).unwrap_or_default();
        let usual = r"(?:~|\$HOME|\$\{HOME\}|/root|/(?:home|Users)/[\w.-]+)/\.hermes";
        let source = escape(&self.source.path().to_string_lossy());
        let homes = format!(r"{source}|\$HERMES_HOME|\$\{{HERMES_HOME\}}|{usual}{profile}");
        match Regex::new(&format!(
            r"(^|[^\w/.-])(?:{homes})(/(?:scripts|skills|hooks|agent-hooks|plugins)(?:$|[^\w.-]))"
        )) {
            Ok(paths) if is_bare => paths
                .replace_all(text, |found: &Captures| format!("{}{target}{}", &found[1], &found[2]))
                .into_owned(),
            _ => text.to_owned(),
        }
    }

    pub(super) fn points_back(&self, text: &str) -> bool {
        let source = self.source.path().to_string_lossy();
        let text = text.replace(&*self.target.path().to_string_lossy(), "");
        [&source, "/.hermes", "$HERMES_HOME", "${HERMES_HOME}"].iter().any(|home| text.contains(home))
    }

    fn note_old_paths(&mut self, name: &str, text: &str) {
        for (line, number) in text.lines().zip(1_usize..) {
            if !line.trim_start().starts_with('#') && self.points_back(line) {
                self.report.note(format!(
                    "Line {number} of Hermes's {name} points into the old home: keep what it names, or move it and change the line."
                ));
            }
        }
    }

    pub(super) fn pooled_keys(&mut self) -> Result<(), Failure> {
        let auth = self.json("auth.json").unwrap_or_default();
        let mut logins: Vec<&String> =
            auth["providers"].as_object().into_iter().flat_map(|all| all.keys()).collect();
        for (provider, entries) in auth["credential_pool"].as_object().into_iter().flatten() {
            let mut entries: Vec<&Value> = entries.as_array().into_iter().flatten().collect();
            entries.sort_by_key(|entry| entry["priority"].as_i64());
            for entry in entries {
                match word(&entry["access_token"]) {
                    _ if entry["auth_type"] == "oauth" => logins.push(provider),
                    Some(key) => self.pooled_key(provider, &key)?,
                    // It only refers to a variable.
                    None => {}
                }
            }
        }
        logins.sort();
        logins.dedup();
        for provider in logins {
            self.report.left(format!(
                "the log-in to {provider}, whose tokens are Hermes's own: see `petasos auth add`"
            ));
        }
        Ok(())
    }

    fn pooled_key(&mut self, provider: &str, key: &str) -> Result<(), Failure> {
        // Settings that cannot be read are reported when they are loaded.
        let Ok(config) = Config::load(&self.work) else { return Ok(()) };
        let models = Models::from_config(&config);
        let is_held =
            models.keyrings().iter().flat_map(|ring| &ring.keys).any(|(_, held)| held.expose_secret() == key);
        let item = format!("pooled key {key}");
        if is_held {
            return Ok(self.store.set_import_mark(&item, "")?);
        }
        let ring = models
            .keyring(provider)
            .ok()
            .filter(|_| key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b','));
        let Some((variable, ring)) = ring.and_then(|ring| Some((ring.variable.clone()?, ring))) else {
            self.report
                .left(format!("a key of {provider} in auth.json: list it under that provider's api_keys"));
            return Ok(());
        };
        let variable = if ring.keys.is_empty() { variable } else { format!("{variable}{POOL_SUFFIX}") };
        let held =
            ring.keys.iter().filter(|(setting, _)| *setting == variable).map(|(_, key)| key.expose_secret());
        let keys = held.chain([key]).collect::<Vec<_>>().join(",");
        let fate = self.bring(&item, "", None, || Ok(set_variables(&self.work, &[(&variable, &keys)])?))?;
        self.report.tell("API keys from auth.json", provider, fate);
        Ok(())
    }

    pub(super) fn subscriptions(&mut self) -> Result<(), Failure> {
        let (theirs, subscriptions) =
            (self.json(SUBSCRIPTIONS).unwrap_or_default(), Subscriptions::of(&self.work));
        for (name, route) in theirs.as_object().into_iter().flatten() {
            let here =
                subscriptions.read().map_err(Failure::Other)?.get(name).map(|here| digest(here.to_string()));
            let write = || {
                subscriptions
                    .change(|routes| drop(routes.insert(name.clone(), route.clone())))
                    .map_err(Failure::Other)
            };
            let fate =
                self.bring(&format!("webhook {name}"), &digest(route.to_string()), here.as_deref(), write)?;
            self.report.tell("webhook routes", format_args!("the webhook route {name}"), fate);
        }
        Ok(())
    }
}
