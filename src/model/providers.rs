//! The providers, as a table. One that speaks a known wire needs only a row.

use super::Wire;

pub(super) struct Provider {
    /// As written in `model.provider`; the first is its own name.
    pub(super) names: &'static [&'static str],
    /// Empty for a server of the user's own. `{region}` stands for the AWS region.
    pub(super) base_url: &'static str,
    pub(super) base_url_variable: &'static str,
    pub(super) key_variables: &'static [&'static str],
    pub(super) wire: Wire,
    pub(super) effort_field: EffortField,
    /// Refuses a history in which an assistant message has no `reasoning_content`.
    pub(super) needs_reasoning_content: bool,
    /// Where a GET checks the key, if the list of models is open to all.
    pub(super) key_path: Option<&'static str>,
    /// On Chat Completions, the system prompt has the role `developer`.
    pub(super) has_developer_role: bool,
    /// What Chat Completions calls `model.max_tokens` here.
    pub(super) output_limit_field: &'static str,
    /// On Chat Completions, refuses call ids that are long or hold other signs than `_` and `-`.
    pub(super) needs_plain_ids: bool,
    /// Its models tend to announce a tool call and stop.
    pub(super) needs_tool_guidance: bool,
    /// Hands `cache_control` on from Chat Completions to Anthropic.
    pub(super) passes_cache_marks: bool,
    /// Knows the latest version of Messages, and not only the first.
    pub(super) has_current_messages_api: bool,
    /// Takes the token of GitHub's device flow.
    pub(super) has_github_login: bool,
    /// Serves GPT-5 and later on Responses alone.
    pub(super) has_wire_by_model: bool,
}

/// How a request says how long to reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EffortField {
    /// `"reasoning_effort": "high"`
    ReasoningEffort,
    /// `"reasoning": {"effort": "high"}`
    Reasoning,
    /// `"thinking": {"type": "enabled"}`
    Thinking,
    /// `thinking`, and `reasoning_effort` when it is enabled.
    ThinkingWithEffort,
    /// `"enable_thinking": true`
    EnableThinking,
}

impl Provider {
    const fn new(
        names: &'static [&'static str],
        base_url: &'static str,
        base_url_variable: &'static str,
        key_variables: &'static [&'static str],
    ) -> Self {
        Self {
            names,
            base_url,
            base_url_variable,
            key_variables,
            effort_field: EffortField::ReasoningEffort,
            wire: Wire::Chat,
            needs_reasoning_content: false,
            key_path: None,
            has_developer_role: false,
            output_limit_field: "max_tokens",
            needs_plain_ids: false,
            needs_tool_guidance: false,
            passes_cache_marks: false,
            has_current_messages_api: false,
            has_github_login: false,
            has_wire_by_model: false,
        }
    }

    const fn wire(self, wire: Wire) -> Self {
        Self { wire, ..self }
    }

    const fn needs_tool_guidance(self) -> Self {
        Self { needs_tool_guidance: true, ..self }
    }

    const fn passes_cache_marks(self) -> Self {
        Self { passes_cache_marks: true, ..self }
    }

    const fn has_current_messages_api(self) -> Self {
        Self { has_current_messages_api: true, ..self }
    }

    const fn has_openai_chat_rules(self) -> Self {
        Self {
            has_developer_role: true,
            output_limit_field: "max_completion_tokens",
            needs_plain_ids: true,
            ..self
        }
    }

    const fn has_github_login(self) -> Self {
        Self { has_github_login: true, ..self }
    }

    const fn has_wire_by_model(self) -> Self {
        Self { has_wire_by_model: true, ..self }
    }

    const fn effort(self, effort_field: EffortField) -> Self {
        Self { effort_field, ..self }
    }

    const fn needs_reasoning_content(self) -> Self {
        Self { needs_reasoning_content: true, ..self }
    }

    const fn key_path(self, path: &'static str) -> Self {
        Self { key_path: Some(path), ..self }
    }

    pub(super) fn name(&self) -> &'static str {
        self.names.first().copied().unwrap_or_default()
    }
}

pub(super) static CUSTOM: Provider = Provider::new(
    &["custom", "local", "ollama", "vllm", "llamacpp", "llama.cpp", "lmstudio"],
    "",
    "OPENAI_BASE_URL",
    &[],
);

/// A program, not a server. Its address is only a name.
pub(super) static AGENT: Provider =
    Provider::new(&["copilot-acp", "github-copilot-acp"], "acp://copilot", "COPILOT_ACP_BASE_URL", &[])
        .has_github_login();

/// In the order in which `auto` looks for a key.
#[rustfmt::skip]
pub(super) static HOSTED: &[Provider] = &[
    Provider::new(&["openrouter"], "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", &["OPENROUTER_API_KEY"])
        .effort(EffortField::Reasoning).key_path("/key").passes_cache_marks(),
    Provider::new(&["openai-api", "openai"], "https://api.openai.com/v1", "OPENAI_BASE_URL", &["OPENAI_API_KEY"])
        .wire(Wire::Responses).has_openai_chat_rules().needs_tool_guidance(),
    Provider::new(&["anthropic", "claude"], "https://api.anthropic.com", "ANTHROPIC_BASE_URL",
        &["ANTHROPIC_API_KEY", "ANTHROPIC_TOKEN"])
        .wire(Wire::Messages).has_current_messages_api(),
    Provider::new(&["gemini", "google"], "https://generativelanguage.googleapis.com/v1beta/openai",
        "GEMINI_BASE_URL", &["GOOGLE_API_KEY", "GEMINI_API_KEY"])
        .needs_tool_guidance(),
    Provider::new(&["deepseek"], "https://api.deepseek.com/v1", "DEEPSEEK_BASE_URL", &["DEEPSEEK_API_KEY"])
        .effort(EffortField::ThinkingWithEffort).needs_reasoning_content(),
    Provider::new(&["xai"], "https://api.x.ai/v1", "XAI_BASE_URL", &["XAI_API_KEY"])
        .wire(Wire::Responses).needs_tool_guidance(),
    Provider::new(&["zai", "glm"], "https://api.z.ai/api/paas/v4", "GLM_BASE_URL", &["GLM_API_KEY", "ZAI_API_KEY"])
        .effort(EffortField::Thinking),
    Provider::new(&["kimi-coding", "kimi", "moonshot"], "https://api.moonshot.ai/v1", "KIMI_BASE_URL", &["KIMI_API_KEY"])
        .effort(EffortField::Thinking).needs_reasoning_content(),
    Provider::new(&["minimax"], "https://api.minimax.io/anthropic", "MINIMAX_BASE_URL", &["MINIMAX_API_KEY"])
        .wire(Wire::Messages),
    Provider::new(&["alibaba", "dashscope"], "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE_BASE_URL", &["DASHSCOPE_API_KEY"])
        .effort(EffortField::EnableThinking),
    Provider::new(&["nvidia"], "https://integrate.api.nvidia.com/v1", "NVIDIA_BASE_URL", &["NVIDIA_API_KEY"]),
    Provider::new(&["ollama-cloud"], "https://ollama.com/v1", "OLLAMA_BASE_URL", &["OLLAMA_API_KEY"]),
    Provider::new(&["bedrock", "aws-bedrock"], "https://bedrock-runtime.{region}.amazonaws.com", "BEDROCK_BASE_URL",
        &["AWS_BEARER_TOKEN_BEDROCK"])
        .wire(Wire::Converse),
    Provider::new(&["nous"], "https://inference-api.nousresearch.com/v1", "NOUS_INFERENCE_BASE_URL", &["NOUS_API_KEY"])
        .effort(EffortField::Reasoning),
    Provider::new(&["copilot", "github-copilot"], "https://api.githubcopilot.com", "COPILOT_API_BASE_URL",
        &["COPILOT_GITHUB_TOKEN"])
        .has_github_login().has_wire_by_model(),
    // Last, because many machines have this token for downloads alone.
    Provider::new(&["huggingface"], "https://router.huggingface.co/v1", "HF_BASE_URL", &["HF_TOKEN"]),
];

/// A provider that Hermes logs in to with a client id that is not ours to use.
pub(super) struct Unsupported {
    pub(super) name: &'static str,
    /// The provider that serves the same models for a key.
    pub(super) instead: &'static str,
}

pub(super) static UNSUPPORTED: &[Unsupported] = &[
    Unsupported { name: "openai-codex", instead: "openai-api" },
    Unsupported { name: "xai-oauth", instead: "xai" },
    Unsupported { name: "qwen-oauth", instead: "alibaba" },
    Unsupported { name: "minimax-oauth", instead: "minimax" },
];

pub(super) fn all() -> impl Iterator<Item = &'static Provider> {
    HOSTED.iter().chain([&CUSTOM, &AGENT])
}
