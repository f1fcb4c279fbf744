//! `petasos mcp`.

use std::path::Path;
use std::sync::Arc;

use clap::{Args, Subcommand, ValueEnum};
use serde_json::{Value, json};
use url::{Position, Url};

use super::assembly::Assembly;
use super::{Failure, ask, output, runtime};
use crate::config::{Config, Home, Secrets, edit, set_variables};
use crate::domain::text::one_line;
use crate::sandbox::Sandbox;
use crate::serve::mcp::Desk;
use crate::tools::mcp::{self, Servers, Settings, Transport};

const SECTION: &str = "mcp_servers";
const RELOAD: &str = "A running gateway picks this up at /reload-mcp.";

#[derive(Subcommand)]
pub(super) enum Command {
    /// Add a server to config.yaml
    Add(Addition),
    /// List the configured servers
    #[command(alias = "ls")]
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Connect to a server, and print its tools
    Test { name: String },
    /// Delete a server from config.yaml
    #[command(alias = "rm")]
    Remove { name: String },
    /// Be an MCP server on stdio, for other agents to read conversations and send messages
    Serve {
        /// Show everyone's conversations, and not only the owners'
        #[arg(long)]
        everyone: bool,
    },
}

#[derive(Args)]
pub(super) struct Addition {
    name: String,
    /// The address of a streamable HTTP server
    #[arg(long, required_unless_present = "command", conflicts_with_all = ["command", "env", "args"])]
    url: Option<Url>,
    /// A header for --url. A secret one is kept in .env
    #[arg(long, value_name = "NAME: VALUE", conflicts_with = "command")]
    header: Vec<String>,
    /// With `header`, read a bearer token from stdin, and keep it in .env
    #[arg(long, conflicts_with = "command")]
    auth: Option<Auth>,
    /// The program of a stdio server
    #[arg(long)]
    command: Option<String>,
    /// Variables for --command. Secret ones are kept in .env
    #[arg(long, num_args = 0.., value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Arguments for --command: all that follows
    #[arg(long, num_args = 0.., allow_hyphen_values = true)]
    args: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Auth {
    Header,
    #[value(hide = true)]
    Oauth,
}

impl Command {
    pub(super) fn run(self, home: &Home) -> Result<(), Failure> {
        match self {
            Self::Add(addition) => addition.save(home),
            Self::List { json } => list(home, json),
            Self::Test { name } => test(home, &name),
            Self::Serve { everyone } => serve(home, everyone),
            // Reads no settings, so that a broken entry can be removed too.
            Self::Remove { name } if edit::unset(home, &[SECTION, &name])? => {
                output::line(format_args!("Removed {name}. Its secrets, if any, stay in .env. {RELOAD}"))
            }
            Self::Remove { name } => Err(unknown(&name)),
        }
    }
}

fn serve(home: &Home, everyone: bool) -> Result<(), Failure> {
    Assembly::load(home)?.logging.start();
    let home = home.clone();
    let open = move || {
        let assembly = Assembly::load(&home).map_err(|failure| failure.to_string())?;
        Ok(Desk { store: assembly.store().clone(), courier: assembly.courier, everyone })
    };
    runtime::run(1, async |signalled| {
        signalled.run_until_cancelled(crate::serve::mcp::serve(Arc::new(open))).await;
        Ok(())
    })
}

fn load(home: &Home) -> Result<(Config, Vec<Settings>), Failure> {
    let config = Config::load(home)?;
    let all = Settings::all(&config);
    config.finish()?;
    Ok((config, all))
}

fn unknown(name: &str) -> Failure {
    Failure::Other(format!("there is no MCP server {name:?}; see `petasos mcp list`"))
}

fn list(home: &Home, as_json: bool) -> Result<(), Failure> {
    let (config, all) = load(home)?;
    let secrets = config.secrets();
    let rows = all.iter().map(|server| {
        let (transport, target) = match &server.transport {
            Transport::Stdio(program) => {
                ("stdio", format!("{} {}", program.command.display(), program.args.join(" ")))
            }
            // Without user, password and query, any of which may be a secret.
            Transport::Http(endpoint) => {
                let url = &endpoint.url;
                ("http", format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath]))
            }
        };
        (server, transport, secrets.mask(target.trim()).into_owned())
    });
    if as_json {
        let object = |(server, transport, target): (&Settings, _, _)| {
            json!({
                "name": server.name, "transport": transport, "target": target,
                "role": server.role, "enabled": server.enabled, "problem": server.obstacle,
            })
        };
        return output::json(&rows.map(object).collect::<Value>());
    }
    let cells = |(server, transport, target): (&Settings, &str, String)| {
        let state = if server.enabled { server.obstacle.as_deref().unwrap_or("enabled") } else { "disabled" };
        [server.name.clone(), transport.to_owned(), target, server.role.to_string(), state.to_owned()]
    };
    let header = ["NAME", "TRANSPORT", "TARGET", "ROLE", "STATE"];
    output::table(header, rows.map(cells), "There are no MCP servers. Add one with `petasos mcp add`.")
}

fn test(home: &Home, name: &str) -> Result<(), Failure> {
    let (config, all) = load(home)?;
    let settings = all.into_iter().find(|server| server.answers_to(name)).ok_or_else(|| unknown(name))?;
    let servers = Servers::from_config(&config, Arc::new(Sandbox::from_config(&config, None)));
    let outcome = runtime::run(1, async |interrupted| Ok(servers.try_out(settings, &interrupted).await))?;
    let tools =
        outcome.map_err(|trouble| Failure::Other(format!("cannot use the MCP server {name}: {trouble}")))?;
    output::note(format_args!("Connected to {name}. It offers {} tools.", tools.len()));
    let rows = tools
        .iter()
        .map(|tool| [tool.original.clone(), tool.spec.name.clone(), one_line(&tool.spec.description, 60)]);
    output::table(["TOOL", "OFFERED AS", "DESCRIPTION"], rows, "Check `tools.include` and `tools.exclude`.")
}

impl Addition {
    fn save(self, home: &Home) -> Result<(), Failure> {
        let name = self.name.trim();
        if name.is_empty() || name.len() > 64 || name.contains(|c: char| c.is_whitespace() || c.is_control())
        {
            return Err(usage("name the server with one word of up to 64 letters"));
        }
        if let Some(other) = load(home)?.1.iter().find(|server| server.answers_to(name)) {
            let other = &other.name;
            return Err(Failure::Other(format!(
                "there is a server {other}; first run `petasos mcp remove {other}`"
            )));
        }
        let mut hidden = Hidden {
            server: name,
            taken: std::fs::read_to_string(home.join("config.yaml")).unwrap_or_default(),
            variables: Vec::new(),
        };
        let entry = match &self.url {
            Some(url) => self.http(url, &mut hidden)?,
            None => self.stdio(&mut hidden)?,
        };
        let variables: Vec<(&str, &str)> =
            hidden.variables.iter().map(|(name, value)| (&**name, &**value)).collect();
        if !variables.is_empty() {
            set_variables(home, &variables)?;
        }
        edit::set(home, &[SECTION, name], &entry)?;
        variables.iter().for_each(|(name, _)| output::note(format_args!("Saved {name} in .env.")));
        output::line(format_args!("Added {name}. Try it with `petasos mcp test {name}`. {RELOAD}"))
    }

    fn http(&self, url: &Url, hidden: &mut Hidden) -> Result<Value, Failure> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(usage("--url must start with http:// or https://"));
        }
        // Parsing has escaped the braces of a reference in the path.
        let mut entry =
            json!({"url": hidden.hide("url", &url.as_str().replace("$%7B", "${").replace("%7D", "}"))?});
        for header in &self.header {
            let (name, value) =
                header.split_once(':').ok_or_else(|| usage("write --header 'Name: value'"))?;
            mcp::header(name, value).map_err(usage)?;
            entry["headers"][name.trim()] = hidden.hide(name.trim(), value.trim())?.into();
        }
        match self.auth {
            Some(Auth::Oauth) => return Err(usage(format!("{}, with --auth header", mcp::NO_OAUTH))),
            Some(Auth::Header) => {
                let token = ask::secret("Token (not shown)")
                    .map_err(|error| usage(format!("cannot read the token from stdin: {error}")))?;
                let token = token.trim().trim_start_matches("Bearer ");
                if token.is_empty() || mcp::header("Authorization", token).is_err() {
                    return Err(usage("--auth header reads a token from stdin, and there was none"));
                }
                entry["headers"]["Authorization"] =
                    format!("Bearer {}", hidden.hide("api_key", token)?).into();
            }
            None => {}
        }
        Ok(entry)
    }

    fn stdio(&self, hidden: &mut Hidden) -> Result<Value, Failure> {
        let command = self.command.as_deref().unwrap_or_default().trim();
        if command.is_empty() || (command.contains(' ') && !Path::new(command).exists()) {
            return Err(usage("--command takes only the program; put its arguments after --args"));
        }
        let mut entry = json!({"command": command});
        if !self.args.is_empty() {
            entry["args"] = self.args.clone().into();
        }
        // The gateway runs elsewhere, so a relative path must take its folder along.
        let mut paths = self.args.iter().map(String::as_str).chain([command]).map(Path::new);
        if paths.any(|path| path.is_relative() && path.exists())
            && let Ok(folder) = std::env::current_dir()
        {
            entry["cwd"] = folder.to_string_lossy().into();
        }
        for variable in &self.env {
            let pair =
                variable.split_once('=').filter(|(name, _)| !name.is_empty() && mcp::plain(name) == *name);
            let (name, value) = pair.ok_or_else(|| usage("write --env NAME=value"))?;
            entry["env"][name] = hidden.hide(name, value)?.into();
        }
        Ok(entry)
    }
}

/// The secrets of a new entry, on their way to `.env`.
struct Hidden<'a> {
    server: &'a str,
    /// Text that holds every reference in use, none of which may get a new value.
    taken: String,
    variables: Vec<(String, String)>,
}

impl Hidden<'_> {
    /// What to write in `config.yaml`: a reference if the value is secret, else the value.
    fn hide(&mut self, key: &str, value: &str) -> Result<String, Failure> {
        if Secrets::default().holds_mask(value) {
            return Err(usage(format!("{key} holds the mask of a secret; give the real value")));
        }
        if value.contains("${") || !Secrets::is_secret(key, value) {
            return Ok(value.to_owned());
        }
        let mut name = mcp::plain(&format!("MCP_{}_{key}", self.server)).to_uppercase();
        while self.taken.contains(&format!("${{{name}}}")) {
            name.push_str("_2");
        }
        let reference = format!("${{{name}}}");
        self.taken.push_str(&reference);
        self.variables.push((name, value.to_owned()));
        Ok(reference)
    }
}

fn usage(problem: impl Into<String>) -> Failure {
    Failure::Usage(problem.into())
}
