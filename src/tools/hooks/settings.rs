//! Where hooks are declared: `config.yaml`, plugins' manifests, and `hooks/NAME/HOOK.yaml`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;

use super::Consent;
use super::queue::Queue;
use crate::config::{Config, Node, Plugin, YAML_FILE, expand_tilde, misnamed, read_text, yaml_as_text};
use crate::domain::{Command, Tool, text};
use crate::sandbox::Sandbox;

pub(crate) const GUARD: &str = "pre_tool_call";
pub(crate) const CONTEXT: &str = "pre_llm_call";
pub(super) const RESULT: &str = "post_tool_call";
const EVENTS: &str = "pre_tool_call post_tool_call pre_llm_call post_llm_call on_session_start on_session_end \
    on_session_finalize on_session_reset subagent_start subagent_stop gateway:startup gateway:* session:start \
    session:end session:reset session:* agent:start agent:step agent:end agent:* command:*";
/// Hermes has these too.
const UNSUPPORTED: &str = "transform_terminal_output transform_tool_result transform_llm_output pre_verify \
    pre_api_request post_api_request api_request_error pre_gateway_dispatch \
    pre_approval_request post_approval_response kanban_task_claimed kanban_task_completed kanban_task_blocked \
    session:compress output_spill";
const SECTION: &str = "hooks";
const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(300);
const MOST_PER_EVENT: usize = 100;
const SCRIPT_ENDINGS: [&str; 11] = ["sh", "bash", "zsh", "fish", "py", "rb", "pl", "lua", "js", "mjs", "ts"];
const INTERPRETERS: [&str; 9] = ["sh", "bash", "dash", "zsh", "python", "python3", "node", "perl", "ruby"];
const HANDLER: &str = "handler.py";
const MANIFEST: &str = "HOOK.yaml";
const NOT_LOADED: &str = "(not loaded)";

pub(crate) struct Hook {
    pub(crate) event: String,
    pub(crate) command: String,
    /// Where it is declared, as seen from the home.
    pub(crate) source: String,
    pub(crate) matcher: Option<String>,
    pub(crate) timeout: Duration,
    pub(crate) state: State,
    /// A tool call or a command waits for its answer, and is blocked without one.
    pub(crate) is_guard: bool,
    pattern: Option<Regex>,
    pub(super) words: Vec<PathBuf>,
    /// Never a workspace, where others could plant files that an unconfined program obeys.
    pub(super) folder: PathBuf,
    pub(super) queue: Queue,
}

#[derive(Clone, PartialEq)]
pub(crate) enum State {
    Ready,
    NotAccepted,
    /// Why, and what to do.
    Unusable(String),
}

/// The event's name in its usual spelling, or what is wrong with it.
pub(crate) fn known_event(written: &str) -> Result<String, String> {
    let event = written.trim().to_lowercase();
    if EVENTS.split(' ').any(|known| known == event)
        || event.strip_prefix("command:").is_some_and(Command::is_name)
    {
        return Ok(event);
    }
    Err(match text::nearest(&event, EVENTS.split(' ')) {
        _ if is_unsupported(&event) => {
            "this Hermes event is not supported, so its hooks never run".to_owned()
        }
        Some(near) => format!("unknown event; did you mean `{near}`?"),
        None => format!("unknown event; the events are: {EVENTS}"),
    })
}

fn is_unsupported(event: &str) -> bool {
    UNSUPPORTED.split(' ').any(|known| known.eq_ignore_ascii_case(event.trim()))
}

pub(super) fn all(config: &Config, sandbox: &Sandbox, tools: &[Arc<dyn Tool>]) -> Vec<Hook> {
    let mut hooks = declared(config, YAML_FILE);
    let accepts_all = [config.get::<bool>("hooks_auto_accept"), config.var("PETASOS_ACCEPT_HOOKS")];
    if !hooks.is_empty() && !accepts_all.contains(&Some(true)) {
        let consent = Consent::read(config.home()).inspect_err(|problem| config.warn(SECTION, problem));
        let consent = consent.unwrap_or_default();
        hooks
            .iter_mut()
            .filter(|hook| !consent.covers(hook))
            .for_each(|hook| hook.state = State::NotAccepted);
    }
    hooks.extend(config.plugins().iter().flat_map(of_plugin));
    hooks.extend(handlers(config));
    for hook in &mut hooks {
        let exposed = hook.scripts().find(|script| sandbox.lets_the_agent_write(script));
        if let Some(script) = exposed {
            let why = format!("the agent can change {}; move it to hooks/ in the home", script.display());
            hook.state = State::Unusable(why);
        }
        // A wildcard may be meant for a server's tools, which are not known yet.
        let is_exact = |matcher: &&String| !matcher.contains(['*', '+']) && !matcher.contains("mcp");
        if let Some(matcher) = hook.matcher.as_ref().filter(is_exact)
            && !tools.iter().any(|tool| hook.hears(&hook.event, Some(&tool.spec().name)))
        {
            let label = hook.label();
            config.warn(
                SECTION,
                format!("{label} has the matcher `{matcher}`, which fits no built-in tool; see /tools"),
            );
        }
        hook.fault().into_iter().for_each(|fault| config.warn(SECTION, fault));
    }
    hooks
}

/// A misspelt event is an error, since it may be a guard.
fn declared(config: &Config, source: &str) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for (written, node) in config.node(SECTION).entries() {
        match (known_event(&written), node.items()) {
            (Ok(_), items) if items.len() > MOST_PER_EVENT => {
                node.reject("", format!("passes the limit of {MOST_PER_EVENT} hooks; delete some"));
            }
            (Ok(event), items) => {
                let folder = config.home().path();
                hooks.extend(items.iter().filter_map(|item| Hook::read(&event, item, source, folder)));
            }
            (Err(problem), _) if is_unsupported(&written) => node.warn("", problem),
            (Err(problem), _) => node.reject("", problem),
        }
    }
    hooks
}

/// Enabling the plugin was the consent. A guard that did not load leaves one in its place that blocks.
fn of_plugin(plugin: &Plugin) -> Vec<Hook> {
    let source = format!("{}/{}", Plugin::FOLDER, plugin.name);
    let mut hooks = plugin.manifest().map(|manifest| declared(manifest, &source)).unwrap_or_default();
    if !plugin.is_sound(SECTION) {
        hooks.clear();
    }
    let names_a_guard = |line: &str| {
        let key = line.split('#').next().unwrap_or_default().to_lowercase().replace(['_', '-'], "");
        key.contains("pretool") && !key.starts_with("description") && !key.trim_end().ends_with("[]")
    };
    let may_guard = plugin.text.as_ref().is_none_or(|text| text.lines().any(names_a_guard));
    if may_guard && !hooks.iter().any(|hook| hook.event == GUARD) {
        let why =
            format!("its plugin is broken; see `petasos plugins list`, and mend or disable {}", plugin.name);
        hooks.push(Hook {
            state: State::Unusable(why),
            ..Hook::new(GUARD, NOT_LOADED, &source, &plugin.folder)
        });
    }
    hooks
}

pub(crate) fn loses_a_guard(plugin: &Plugin) -> bool {
    of_plugin(plugin).iter().any(|hook| hook.state != State::Ready)
}

/// Hermes's Python handlers, each run by a shim. Putting one in `hooks/` was the consent.
fn handlers(config: &Config) -> Vec<Hook> {
    let entries = config.home().join(SECTION).read_dir().into_iter().flatten().flatten();
    let mut folders: Vec<_> = entries.map(|entry| (entry.path(), entry.file_name())).collect();
    folders.retain(|(folder, _)| folder.join(MANIFEST).exists() || folder.join(HANDLER).exists());
    folders.sort();
    let mut hooks = Vec::new();
    for (folder, name) in folders {
        let source = format!("{SECTION}/{}", name.display());
        let manifest = folder.join(MANIFEST);
        let (manifest, events) = match misnamed(&folder, &[MANIFEST]).pop().filter(|_| !manifest.exists()) {
            Some((file, problem)) => (file.clone(), Err(format!("{} {problem}", file.display()))),
            None => (manifest, handled_events(&folder)),
        };
        let events = events.unwrap_or_else(|problem| {
            if !manifest.exists() {
                return vec![Err(problem)];
            }
            let text = read_text(&manifest).ok();
            let is_guard = text.is_none_or(|text| text.to_lowercase().contains("command:"));
            let event = if is_guard { "command:*" } else { "unknown" };
            let state = State::Unusable(format!("{problem}; mend or delete it"));
            hooks.push(Hook { state, is_guard, ..Hook::new(event, NOT_LOADED, &source, &folder) });
            Vec::new()
        });
        for event in events {
            match event {
                Ok(event) => hooks.push(Hook {
                    words: ["python3", "-B", "-c", include_str!("shim.py"), HANDLER]
                        .map(PathBuf::from)
                        .into(),
                    is_guard: event.starts_with("command:"),
                    ..Hook::new(&event, HANDLER, &source, &folder)
                }),
                Err(problem) => config.warn(SECTION, format!("{source}: {problem}")),
            }
        }
    }
    hooks
}

fn handled_events(folder: &Path) -> Result<Vec<Result<String, String>>, String> {
    let text = read_text(&folder.join(MANIFEST)).map_err(|error| error.to_string())?;
    let manifest = yaml_as_text(&text).map_err(|problem| format!("HOOK.yaml, {problem}"))?;
    let listed =
        manifest["events"].as_array().map_or(std::slice::from_ref(&manifest["events"]), Vec::as_slice);
    let written = listed.iter().filter_map(|event| event.as_str());
    let names: Vec<&str> = written.flat_map(|events| events.split(',')).collect();
    if names.len() > MOST_PER_EVENT {
        return Err(format!("HOOK.yaml passes the limit of {MOST_PER_EVENT} events"));
    }
    if names.is_empty() || !folder.join(HANDLER).is_file() {
        return Err(format!("it needs {HANDLER} and a HOOK.yaml that lists `events`"));
    }
    let read = |name: &str| match known_event(name) {
        Ok(event) if event.contains(':') => Ok(event),
        Ok(event) => Err(format!("{event} is for `hooks` in {YAML_FILE}, and never reaches a handler")),
        Err(problem) => Err(format!("{name}: {problem}")),
    };
    Ok(names.into_iter().map(read).collect())
}

impl Hook {
    fn new(event: &str, command: &str, source: &str, folder: &Path) -> Self {
        Self {
            event: event.to_owned(),
            command: command.to_owned(),
            source: source.to_owned(),
            matcher: None,
            timeout: USUAL_TIMEOUT,
            state: State::Ready,
            is_guard: event == GUARD,
            pattern: None,
            words: Vec::new(),
            folder: folder.to_owned(),
            queue: Queue::default(),
        }
    }

    fn read(event: &str, node: &Node, source: &str, folder: &Path) -> Option<Self> {
        let command = node.get::<String>("command").unwrap_or_default();
        let mut hook = Self::new(event, command.trim(), source, folder);
        hook.timeout = node.get("timeout").unwrap_or(USUAL_TIMEOUT);
        if hook.timeout.is_zero() || hook.timeout > LONGEST_TIMEOUT {
            hook.timeout = if hook.timeout.is_zero() { USUAL_TIMEOUT } else { LONGEST_TIMEOUT };
            node.warn(
                "timeout",
                format!("must be more than 0 and at most 300; {} is used", hook.timeout.as_secs()),
            );
        }
        let matcher = node.get::<String>("matcher").map(|matcher| matcher.trim().to_owned());
        hook.matcher = matcher.filter(|matcher| !matcher.is_empty());
        if ![GUARD, RESULT].contains(&event) && hook.matcher.take().is_some() {
            node.warn("matcher", "has no effect, since this event is not about a tool");
        }
        match hook.matcher.as_ref().map(|matcher| Regex::new(&format!("(?i)^(?:{matcher})$"))).transpose() {
            Ok(pattern) => hook.pattern = pattern,
            Err(error) => node.reject(
                "matcher",
                format!("must be a regular expression, such as terminal|.*_file: {error}"),
            ),
        }
        let Some(words) = shlex::split(&hook.command).filter(|words| !words.is_empty()) else {
            node.reject("", "needs a `command`: a program and its arguments, with every quote closed");
            return None;
        };
        hook.words =
            words.iter().map(|word| expand_tilde(word.as_ref()).unwrap_or_else(|| word.into())).collect();
        if words[0].contains('/') {
            hook.words[0] = folder.join(&hook.words[0]);
        }
        Some(hook)
    }

    /// Without a `tool`, for any.
    pub(super) fn hears(&self, event: &str, tool: Option<&str>) -> bool {
        let is_wanted =
            self.event.strip_suffix('*').map_or(self.event == event, |kind| event.starts_with(kind));
        is_wanted && self.pattern.as_ref().zip(tool).is_none_or(|(pattern, tool)| pattern.is_match(tool))
    }

    /// The files that its command appears to run.
    pub(super) fn scripts(&self) -> impl Iterator<Item = PathBuf> {
        let follows_interpreter = |at: usize| {
            let mut before = self.words[..at].iter().filter(|word| !word.to_string_lossy().starts_with('-'));
            let program = before.next_back().and_then(|word| word.file_name());
            program.is_some_and(|program| INTERPRETERS.iter().any(|known| program == *known))
        };
        let is_script = move |(at, word): &(usize, &PathBuf)| {
            *at == 0
                || follows_interpreter(*at)
                || word.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known))
        };
        self.words.iter().enumerate().filter(is_script).map(|(_, word)| self.folder.join(word))
    }

    pub(super) fn label(&self) -> String {
        format!("The {} hook `{}` of {}", self.event, text::one_line(&self.command, 120), self.source)
    }

    pub(crate) fn fault(&self) -> Option<String> {
        let why = match &self.state {
            State::Ready => return None,
            State::NotAccepted => "it is not accepted yet; run `petasos hooks accept`",
            State::Unusable(why) => why,
        };
        let effect = match self.is_guard {
            true if self.event == GUARD => "blocks every call that it guards",
            true => "blocks every command that it guards",
            false => "does not run",
        };
        Some(format!("{} {effect}: {why}, then /reload.", self.label()))
    }
}
