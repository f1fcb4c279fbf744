//! Both files as loaded, and the record of what was asked of them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;

use parking_lot::Mutex;
use strum::VariantNames;

use super::convert::{Misfit, Reader};
use super::files::{misnamed, read_text};
use super::tree::Value;
use super::variables::Variables;
use super::{
    ConfigError, ENV_FILE, Finding, Home, Node, PlatformConfig, Plugin, Secrets, Setting, YAML_FILE, unread,
    yaml,
};
use crate::domain::text::one_line;

/// Of names kept for suggestions, and of findings of each severity.
const MAX_RECORDED: usize = 4096;

pub(crate) struct Config {
    home: Home,
    /// Where `tree` comes from.
    pub(super) file: PathBuf,
    pub(super) tree: Value,
    pub(super) variables: Variables,
    secrets: Secrets,
    record: Mutex<Record>,
    plugins: OnceLock<Vec<Plugin>>,
}

#[derive(Clone, Copy)]
pub(super) enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) keys: BTreeSet<String>,
    pub(super) variables: BTreeSet<String>,
    /// Keys that are set in vain, each with the variable that wins.
    pub(super) overruled: BTreeSet<(String, String)>,
    errors: BTreeSet<Finding>,
    warnings: BTreeSet<Finding>,
}

pub(super) struct Findings {
    pub(super) errors: Vec<Finding>,
    pub(super) warnings: Vec<Finding>,
}

impl Record {
    fn add(&mut self, severity: Severity, finding: Finding) {
        match severity {
            Severity::Error => keep(&mut self.errors, finding),
            Severity::Warning => keep(&mut self.warnings, finding),
        }
    }
}

fn keep<T: Ord>(set: &mut BTreeSet<T>, item: T) {
    if set.len() < MAX_RECORDED {
        set.insert(item);
    }
}

impl Config {
    /// Reads both files, if they exist. The process environment is read and never changed.
    pub(crate) fn load(home: &Home) -> Result<Self, ConfigError> {
        let (yaml, env) = (read_text(&home.join(YAML_FILE))?, read_text(&home.join(ENV_FILE))?);
        let config = Self::from_texts(home, &yaml, &env)?;
        config.warn_of_misnamed(home.path(), &[YAML_FILE, ENV_FILE]);
        Ok(config)
    }

    /// Warns of each of these files that is there, but has another name or cannot be read as text.
    pub(crate) fn check_files(&self, folder: &Path, names: &[&str]) {
        self.warn_of_misnamed(folder, names);
        let errors = names.iter().filter_map(|name| read_text(&folder.join(name)).err());
        errors
            .flat_map(|error| error.errors)
            .for_each(|found| self.record.lock().add(Severity::Warning, found));
    }

    fn warn_of_misnamed(&self, folder: &Path, names: &[&str]) {
        for (file, problem) in misnamed(folder, names) {
            self.record.lock().add(Severity::Warning, Finding::new(&file, None, "", problem));
        }
    }

    /// As if the home's files held these texts.
    pub(crate) fn from_texts(home: &Home, yaml: &str, env: &str) -> Result<Self, ConfigError> {
        let process = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::parse(home, yaml, env, process)
    }

    #[cfg(test)]
    pub(crate) fn for_test(yaml: &str, env: &str) -> Self {
        Self::parse(&Home::at("/nonexistent"), yaml, env, std::iter::empty()).unwrap()
    }

    pub(super) fn parse(
        home: &Home,
        yaml: &str,
        env: &str,
        process: impl Iterator<Item = (String, String)>,
    ) -> Result<Self, ConfigError> {
        let secrets = Secrets::default();
        let safe = |error: ConfigError| ConfigError { errors: presentable(error.errors, &secrets) };
        let mut variables = Variables::new(process, &secrets);
        let env_warnings = variables.overlay(&home.join(ENV_FILE), env, &secrets).map_err(safe)?;
        let (tree, yaml_warnings) =
            yaml::parse(&home.join(YAML_FILE), yaml, &variables, &secrets).map_err(safe)?;
        let warnings = env_warnings.into_iter().chain(yaml_warnings).take(MAX_RECORDED).collect();
        let record = Mutex::new(Record { warnings, ..Record::default() });
        let (file, plugins) = (home.join(YAML_FILE), OnceLock::new());
        Ok(Self { home: home.clone(), file, tree, variables, secrets, record, plugins })
    }

    /// Another file in the same form, which may refer to our variables. Its folder is its home.
    pub(super) fn beside(&self, file: &Path, text: &str) -> Result<Self, ConfigError> {
        let (tree, warnings) = yaml::parse(file, text, &self.variables, &self.secrets)
            .map_err(|error| ConfigError { errors: presentable(error.errors, &self.secrets) })?;
        let warnings = warnings.into_iter().take(MAX_RECORDED).collect();
        Ok(Self {
            home: Home::at(file.parent().unwrap_or(file)),
            file: file.to_owned(),
            tree,
            variables: Variables::new(std::iter::empty(), &self.secrets),
            secrets: self.secrets(),
            record: Mutex::new(Record { warnings, ..Record::default() }),
            plugins: OnceLock::new(),
        })
    }

    /// The enabled ones, broken or not.
    pub(crate) fn plugins(&self) -> &[Plugin] {
        self.plugins.get_or_init(|| Plugin::enabled(self))
    }

    /// For trying a plugin out.
    pub(crate) fn with_only(self, plugin: Plugin) -> Self {
        Self { plugins: vec![plugin].into(), ..self }
    }

    /// Makes its secrets and those of an earlier reading one set, so that each masks both.
    pub(crate) fn sharing(self, secrets: &Secrets) -> Self {
        secrets.absorb(&self.secrets);
        Self { secrets: secrets.clone(), ..self }
    }

    pub(crate) fn home(&self) -> &Home {
        &self.home
    }

    /// What `HTTPS_PROXY` and its like say, in `.env` too.
    pub(crate) fn proxies(&self) -> Vec<reqwest::Proxy> {
        let unusable = |name: &str| self.warn(name, "is not a proxy's URL, and is ignored");
        petasos_adapter::client::proxies(|name| self.var(name), unusable)
    }

    pub(crate) fn secrets(&self) -> Secrets {
        self.secrets.clone()
    }

    pub(crate) fn node(&self, key: &str) -> Node<'_> {
        Node::root(self).node(key)
    }

    pub(crate) fn platform(&self, name: &str) -> PlatformConfig<'_> {
        PlatformConfig::new(self, name)
    }

    /// The value at a dotted key. `null` and `""` are unset.
    pub(crate) fn get<T: Setting>(&self, key: &str) -> Option<T> {
        self.node(key).value()
    }

    /// The first of several spellings that is set. All of them become known.
    pub(crate) fn first<T: Setting>(&self, keys: &[&str]) -> Option<T> {
        Node::root(self).first(keys)
    }

    pub(crate) fn bounded(&self, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
        Node::root(self).bounded(key, range)
    }

    pub(crate) fn choice<E: FromStr + VariantNames>(&self, key: &str) -> Option<E> {
        Node::root(self).choice(key)
    }

    /// A variable from `.env`, else the process environment, else a top-level key of the same name.
    pub(crate) fn var<T: Setting>(&self, name: &str) -> Option<T> {
        self.read_variable(name, &Reader::typed())
    }

    /// Records an error. A name without lower-case letters is a variable. `problem` says what to do.
    pub(crate) fn reject(&self, key_or_variable: &str, problem: impl AsRef<str>) {
        self.report(Severity::Error, key_or_variable, problem.as_ref());
    }

    pub(crate) fn warn(&self, key_or_variable: &str, problem: impl AsRef<str>) {
        self.report(Severity::Warning, key_or_variable, problem.as_ref());
    }

    /// Call this once every feature has read its settings. `Ok` holds the warnings.
    pub(crate) fn finish(&self) -> Result<Vec<Finding>, ConfigError> {
        let Findings { errors, mut warnings } = self.findings();
        warnings.extend(self.plugins.get().into_iter().flatten().flat_map(Plugin::problems));
        if errors.is_empty() { Ok(warnings) } else { Err(ConfigError { errors }) }
    }

    pub(super) fn findings(&self) -> Findings {
        let mut record = self.asked();
        for (severity, finding) in unread::review(self, &record) {
            record.add(severity, finding);
        }
        Findings {
            errors: presentable(record.errors, &self.secrets),
            warnings: presentable(record.warnings, &self.secrets),
        }
    }

    pub(super) fn asked(&self) -> Record {
        self.record.lock().clone()
    }

    pub(super) fn note_overruled(&self, key: &str, variable: &str) {
        keep(&mut self.record.lock().overruled, (key.to_owned(), variable.to_owned()));
    }

    pub(super) fn read_variable<T>(&self, name: &str, reader: &Reader<'_, T>) -> Option<T> {
        let read = |name: String| {
            let written = Node::root(self).child(&name).read(reader);
            let value = self.variables.get(&name).map(|variable| Value::from_text(&variable.value));
            let given = value.filter(|value| !value.is_unset()).and_then(|value| {
                self.note_secret(reader, &value);
                (reader.convert)(&value).map_err(|misfit| self.reject_variable(&name, misfit)).ok()
            });
            keep(&mut self.record.lock().variables, name);
            given.or(written)
        };
        spellings(name).map(read).fold(None, Option::or)
    }

    fn reject_variable(&self, name: &str, misfit: Misfit) {
        let problem = match misfit {
            Misfit::Shape(shape) => format!("must be {shape}"),
            Misfit::Content(problem) => problem,
        };
        self.report_variable(Severity::Error, name, &problem);
    }

    fn report(&self, severity: Severity, name: &str, problem: &str) {
        if name.contains(|letter: char| letter.is_lowercase()) {
            self.node(name).report(severity, problem);
        } else {
            self.report_variable(severity, name, problem);
        }
    }

    /// Blames the spelling and the place that gave the value, or `.env` if nothing did.
    pub(super) fn report_variable(&self, severity: Severity, name: &str, problem: &str) {
        for name in spellings(name) {
            if let Some(variable) = self.variables.get(&name).filter(|variable| !variable.value.is_empty()) {
                return self
                    .record
                    .lock()
                    .add(severity, self.variable_finding(&name, variable.line, problem));
            }
            let written = Node::root(self).child(&name);
            if written.is_set() {
                return written.report(severity, problem);
            }
        }
        self.record.lock().add(severity, Finding::new(&self.home.join(ENV_FILE), None, name, problem));
    }

    pub(super) fn variable_finding(&self, name: &str, line: Option<usize>, problem: &str) -> Finding {
        match line {
            Some(_) => Finding::new(&self.home.join(ENV_FILE), line, name, problem),
            None => Finding::in_environment(name, problem),
        }
    }

    pub(super) fn report_key(&self, severity: Severity, key: &str, line: Option<usize>, problem: &str) {
        self.record.lock().add(severity, Finding::new(&self.file, line, key, problem));
    }

    pub(super) fn note_keys<'k>(&self, keys: impl Iterator<Item = &'k str>) {
        let mut record = self.record.lock();
        keys.for_each(|key| keep(&mut record.keys, key.to_owned()));
    }

    pub(super) fn note_secret<T>(&self, reader: &Reader<'_, T>, value: &Value) {
        if let Some(text) = value.text().filter(|_| reader.secret) {
            self.secrets.add(text);
        }
    }
}

/// A variable's name, then Hermes's name for it. Hermes's home is never ours.
fn spellings(name: &str) -> impl Iterator<Item = String> {
    let hermes =
        name.strip_prefix("PETASOS_").filter(|rest| *rest != "HOME").map(|rest| format!("HERMES_{rest}"));
    std::iter::once(name.to_owned()).chain(hermes)
}

/// Masked, and each on one line.
fn presentable(findings: impl IntoIterator<Item = Finding>, secrets: &Secrets) -> Vec<Finding> {
    let clean = |finding: Finding| Finding {
        key: one_line(&secrets.mask(&finding.key), 200),
        problem: one_line(&secrets.mask(&finding.problem), 1000),
        ..finding
    };
    findings.into_iter().map(clean).collect()
}
