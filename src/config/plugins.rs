//! The folders in `plugins/`. A manifest is read like `config.yaml`: each feature takes its own section,
//! and a mistake in it is the plugin's problem, never the gateway's.

use std::path::{Path, PathBuf};

use super::{Config, ConfigError, Finding, Home, misnamed, read_text};

const MANIFESTS: [&str; 2] = ["plugin.yaml", "plugin.yml"];
const IN_PROCESS: &str = "it is a Python plugin that runs inside Hermes, and those are not supported";

pub(crate) struct Plugin {
    /// Its folder's.
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    pub(crate) is_in_process: bool,
    /// The manifest as written, if it can be read.
    pub(crate) text: Option<String>,
    manifest: Result<Config, ConfigError>,
}

impl Plugin {
    pub(crate) const FOLDER: &str = "plugins";
    pub(crate) const ENABLED: &str = "plugins.enabled";
    pub(crate) const DISABLED: &str = "plugins.disabled";

    pub(crate) fn read(config: &Config, folder: &Path) -> Self {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let is_manifest = |path: &PathBuf| MANIFESTS.contains(&name_of(path).to_lowercase().as_str());
        let file = entries.map(|entry| entry.path()).filter(is_manifest).min();
        let text = match &file {
            Some(file) => read_text(file),
            None => Err(match misnamed(folder, &MANIFESTS).pop() {
                Some((file, problem)) => ConfigError::in_file(&file, None, problem),
                None => ConfigError::in_file(folder, None, "has no plugin.yaml"),
            }),
        };
        let manifest = text.clone().and_then(|text| config.beside(&file.unwrap_or_default(), &text));
        // These are for people, and asking makes them known.
        for key in ["name", "version", "description", "author", "license"] {
            manifest.iter().for_each(|manifest| drop(manifest.get::<String>(key)));
        }
        let is_in_process = Self::runs_in_hermes(folder);
        Self {
            name: name_of(folder),
            folder: folder.to_owned(),
            is_in_process,
            text: text.ok(),
            manifest: if is_in_process {
                Err(ConfigError::in_file(folder, None, IN_PROCESS))
            } else {
                manifest
            },
        }
    }

    /// Enabled or not, by name.
    pub(crate) fn folders(home: &Home) -> Vec<PathBuf> {
        let entries = home.join(Self::FOLDER).read_dir().into_iter().flatten().flatten();
        let mut folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        folders.retain(|path| !name_of(path).starts_with(['.', '_']) && !path.is_file());
        folders.sort();
        folders
    }

    pub(crate) fn runs_in_hermes(folder: &Path) -> bool {
        folder.join("__init__.py").exists()
    }

    pub(crate) fn is_called(folder: &Path, name: &str) -> bool {
        name_of(folder).eq_ignore_ascii_case(name.trim())
    }

    pub(super) fn enabled(config: &Config) -> Vec<Self> {
        let names = |key: &str| config.get::<Vec<String>>(key).unwrap_or_default();
        let (mut wanted, disabled) = (names(Self::ENABLED), names(Self::DISABLED));
        wanted.retain(|name| !disabled.iter().any(|other| other.trim().eq_ignore_ascii_case(name.trim())));
        if wanted.is_empty() {
            return Vec::new();
        }
        let mut folders = Self::folders(config.home());
        for name in wanted.iter().filter(|name| !folders.iter().any(|folder| Self::is_called(folder, name))) {
            let problem =
                format!("{name} is not in plugins/, so none of its hooks, guards included, can run");
            config.warn(Self::ENABLED, problem);
        }
        folders.retain(|folder| wanted.iter().any(|name| Self::is_called(folder, name)));
        folders.iter().map(|folder| Self::read(config, folder)).collect()
    }

    /// Its home is the plugin's folder.
    pub(crate) fn manifest(&self) -> Option<&Config> {
        self.manifest.as_ref().ok()
    }

    /// Whether a section that has been read holds no error. `""` is the whole manifest.
    pub(crate) fn is_sound(&self, section: &str) -> bool {
        self.manifest()
            .is_some_and(|it| !it.findings().errors.iter().any(|error| error.key.starts_with(section)))
    }

    /// Errors and warnings, once every feature has read its section.
    pub(crate) fn problems(&self) -> Vec<Finding> {
        match &self.manifest {
            Ok(manifest) => {
                let findings = manifest.findings();
                [findings.errors, findings.warnings].concat()
            }
            Err(error) => error.errors.clone(),
        }
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
