//! Which tools exist, and which a speaker is offered.

use std::collections::HashSet;
use std::sync::Arc;

use dashmap::DashMap;
use sha2::{Digest, Sha256};

use super::approvals::Approvals;
use super::hooks::Hooks;
use super::toolsets::{self, Choice, Placement, Toolsets};
use super::{Bench, Toolboxes, bridge};
use crate::config::Config;
use crate::domain::{Envelope, Role, Tool, ToolSpec, Toolbox, text};
use crate::sandbox::Sandbox;
use crate::store::StoreError;

const MOST_OFFERS: usize = 64;

type Plan = Vec<(String, Placement)>;
type Tools = Arc<[Arc<dyn Tool>]>;

pub(crate) struct Registry {
    /// By toolset, in the order of registration.
    pub(super) built_in: Vec<(String, Tools)>,
    pub(super) toolboxes: Toolboxes,
    pub(super) toolsets: Toolsets,
    pub(super) approvals: Approvals,
    pub(crate) hooks: Hooks,
    pub(super) bench: Bench,
    offers: DashMap<(Role, Plan), Arc<Offer>>,
}

/// A tool with its spec, which is costly to build.
#[derive(Clone)]
pub(super) struct Listed {
    pub(super) spec: ToolSpec,
    pub(super) tool: Arc<dyn Tool>,
}

/// The tools that one kind of speaker has. Shared by all their sessions.
pub(crate) struct Offer {
    pub(crate) specs: Vec<ToolSpec>,
    pub(crate) guidance: Vec<String>,
    /// The same digest means the same bytes in a request.
    pub(crate) digest: [u8; 32],
    /// Of the names, descriptions and schemas in `specs`.
    pub(crate) bytes: usize,
    role: Role,
    direct: Vec<Listed>,
    /// What `direct` was made from, to notice a change.
    sources: Vec<Tools>,
    bridged: Vec<String>,
}

/// A toolset, built in or not.
pub(super) enum Source<'a> {
    BuiltIn(&'a str, &'a Tools),
    Server(String, Arc<dyn Toolbox>),
}

impl Source<'_> {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::BuiltIn(name, _) => name,
            Self::Server(name, _) => name,
        }
    }

    pub(super) fn tools(&self) -> Tools {
        match self {
            Self::BuiltIn(_, tools) => (*tools).clone(),
            Self::Server(_, toolbox) => toolbox.tools(),
        }
    }

    pub(super) fn place(&self, choice: &Choice) -> Placement {
        choice.place(self.name(), matches!(self, Self::Server(..)))
    }

    /// An owner's first turn does not wait for a server just to learn that it has tools.
    fn serves(&self, role: Role) -> bool {
        matches!(self, Self::Server(..)) && role == Role::Owner
            || self.tools().iter().any(|tool| usable(tool, role))
    }
}

/// A server whose name is taken, such as `memory`, is the toolset `mcp-memory`.
fn sources<'a>(built_in: &'a [(String, Tools)], toolboxes: &Toolboxes) -> Vec<Source<'a>> {
    let servers = toolboxes().into_iter().map(|server| {
        let lower = server.name().to_lowercase();
        let taken = toolsets::is_reserved(&lower) || built_in.iter().any(|(name, _)| *name == lower);
        Source::Server(format!("{}{}", if taken { "mcp-" } else { "" }, server.name()), server)
    });
    built_in.iter().map(|(name, tools)| Source::BuiltIn(name, tools)).chain(servers).collect()
}

fn usable(tool: &Arc<dyn Tool>, role: Role) -> bool {
    tool.least_role() <= role && tool.missing().is_none()
}

fn listed(tools: &Tools, role: Role) -> Vec<Listed> {
    tools
        .iter()
        .filter(|tool| usable(tool, role))
        .map(|tool| Listed { spec: tool.spec(), tool: tool.clone() })
        .collect()
}

impl Registry {
    pub(crate) fn new(
        config: &Config,
        bench: &Bench,
        tools: Vec<Arc<dyn Tool>>,
        toolboxes: Toolboxes,
    ) -> Self {
        let hooks = Hooks::from_config(config, bench, &tools);
        let mut sets: Vec<(String, Vec<Arc<dyn Tool>>)> = Vec::new();
        for tool in tools {
            match sets.iter_mut().find(|(name, _)| name == tool.toolset()) {
                Some((_, tools)) => tools.push(tool),
                None => sets.push((tool.toolset().to_owned(), vec![tool])),
            }
        }
        let built_in: Vec<_> = sets.into_iter().map(|(name, tools)| (name, tools.into())).collect();
        let sources = sources(&built_in, &toolboxes);
        let known: Vec<&str> = sources.iter().map(Source::name).collect();
        Self {
            toolsets: Toolsets::from_config(config, &bench.store, &known),
            built_in,
            toolboxes,
            approvals: Approvals::from_config(config, &bench.store),
            hooks,
            bench: bench.clone(),
            offers: DashMap::new(),
        }
    }

    pub(crate) fn sandbox(&self) -> Arc<Sandbox> {
        self.bench.sandbox.clone()
    }

    pub(super) fn sources(&self) -> Vec<Source<'_>> {
        sources(&self.built_in, &self.toolboxes)
    }

    pub(super) fn choice(&self, platform: &str, sources: &[Source]) -> Result<Choice<'_>, StoreError> {
        let servers: Vec<&str> =
            sources.iter().filter(|source| matches!(source, Source::Server(..))).map(Source::name).collect();
        self.toolsets.on(platform, &servers)
    }

    pub(crate) fn offer(&self, envelope: &Envelope) -> Result<Arc<Offer>, StoreError> {
        let (role, sources) = (envelope.speaker.role, self.sources());
        let mut choice = self.choice(envelope.source(), &sources)?;
        let known = || sources.iter().map(Source::name).collect::<Vec<&str>>();
        if let Some(errand) = &envelope.errand {
            let chat =
                errand.origin.as_ref().map(|origin| self.choice(origin.address.platform.as_str(), &sources));
            choice.narrow(
                errand.toolsets.as_deref(),
                &errand.without_toolsets,
                role,
                chat.transpose()?,
                &known(),
            );
        } else if let Some(wishes) = &envelope.visit {
            choice.narrow(wishes.toolsets.as_deref(), &wishes.door.withheld_toolsets(), role, None, &known());
        }
        let (mut plan, mut direct) = (Vec::new(), Vec::new());
        for source in &sources {
            let placement = source.place(&choice);
            if placement == Placement::Direct {
                direct.push(source.tools());
            }
            if placement == Placement::Direct || placement == Placement::Bridged && source.serves(role) {
                plan.push((source.name().to_owned(), placement));
            }
        }
        let key = (role, plan);
        // A tool can gain or lose what it needs without a reload, as by `/browser connect`.
        let ready = direct.iter().flat_map(|tools| tools.iter()).filter(|tool| usable(tool, role)).count();
        let current = |offer: &Arc<Offer>| {
            offer.direct.len() == ready
                && offer.sources.iter().zip(&direct).all(|(then, now)| Arc::ptr_eq(then, now))
        };
        if let Some(offer) = self.offers.get(&key).map(|offer| offer.clone()).filter(current) {
            return Ok(offer);
        }
        let bridged = key
            .1
            .iter()
            .filter(|(_, placement)| *placement == Placement::Bridged)
            .map(|(name, _)| name.clone());
        let offer = Arc::new(Offer::new(role, direct, bridged.collect()));
        if self.offers.len() >= MOST_OFFERS {
            self.offers.clear();
        }
        self.offers.insert(key, offer.clone());
        Ok(offer)
    }

    /// The tools behind the bridge, as they are now.
    pub(super) fn bridged(&self, offer: &Offer) -> Vec<Listed> {
        self.bridged_sources(offer).flat_map(|source| listed(&source.tools(), offer.role)).collect()
    }

    pub(super) fn bridged_sources<'a>(&'a self, offer: &'a Offer) -> impl Iterator<Item = Source<'a>> {
        self.sources().into_iter().filter(|source| offer.bridged.iter().any(|name| name == source.name()))
    }

    pub(super) fn find(&self, name: &str, offer: &Offer) -> Option<Listed> {
        let named = |listed: &Listed| listed.spec.name == name;
        offer
            .direct
            .iter()
            .find(|listed| named(listed))
            .cloned()
            .or_else(|| self.bridged(offer).into_iter().find(named))
    }

    /// The tool that the model meant by `written`, else a name that any provider will take back.
    pub(crate) fn repair_name(&self, written: &str, offer: &Offer) -> String {
        let exists =
            offer.specs.iter().any(|spec| spec.name == written) || self.built_in_tool(written).is_some();
        if exists || self.find(written, offer).is_some() {
            return written.to_owned();
        }
        // Drops a namespace in front, and leaked markup behind.
        let bare =
            written.split('<').next().unwrap_or(written).rsplit(['.', ':', '/']).next().unwrap_or(written);
        let plain: String =
            bare.trim().chars().take(64).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        // A server's tools share a long prefix, so a near miss among them may be another tool.
        let candidates = offer
            .specs
            .iter()
            .map(|spec| spec.name.as_str())
            .filter(|name| !name.contains("__") || name.eq_ignore_ascii_case(&plain));
        match text::nearest(&plain, candidates) {
            Some(name) => name.to_owned(),
            None if plain.is_empty() => "unnamed".to_owned(),
            None => plain,
        }
    }

    /// A name that an added tool shares with another.
    pub(crate) fn name_clash(&self) -> Option<String> {
        let mut taken: HashSet<String> =
            [bridge::SEARCH, bridge::DESCRIBE, bridge::CALL].map(str::to_owned).into();
        let mut names = self.built_in.iter().flat_map(|(_, tools)| tools.iter()).map(|tool| tool.spec().name);
        names.find(|name| !taken.insert(name.clone()))
    }

    pub(super) fn built_in_tool(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        self.built_in.iter().flat_map(|(_, tools)| tools.iter()).find(|tool| tool.spec().name == name)
    }
}

impl Offer {
    fn new(role: Role, sources: Vec<Tools>, bridged: Vec<String>) -> Self {
        let direct: Vec<Listed> = sources.iter().flat_map(|tools| listed(tools, role)).collect();
        let specs: Vec<ToolSpec> =
            direct.iter().map(|listed| listed.spec.clone()).chain(bridge::specs(&bridged)).collect();
        let bytes =
            |spec: &ToolSpec| spec.name.len() + spec.description.len() + spec.parameters.to_string().len();
        Self {
            bytes: specs.iter().map(bytes).sum(),
            guidance: direct.iter().filter_map(|listed| listed.tool.guidance()).map(str::to_owned).collect(),
            digest: Sha256::digest(serde_json::to_vec(&specs).unwrap_or_default()).into(),
            specs,
            role,
            direct,
            sources,
            bridged,
        }
    }

    /// The same, less these toolsets.
    pub(crate) fn without(&self, toolsets: &[&str]) -> Self {
        let direct =
            self.sources.iter().filter(|tools| !tools.iter().any(|it| toolsets.contains(&it.toolset())));
        let bridged = self.bridged.iter().filter(|name| !toolsets.contains(&name.as_str()));
        Self::new(self.role, direct.cloned().collect(), bridged.cloned().collect())
    }

    pub(super) fn has_toolset(&self, name: &str) -> bool {
        let direct = self.direct.iter().map(|listed| listed.tool.toolset());
        direct.chain(self.bridged.iter().map(String::as_str)).any(|set| set.eq_ignore_ascii_case(name))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.specs.iter().any(|spec| spec.name == name)
    }
}
