//! From settings to a provider, an address and a key.

use secrecy::ExposeSecret;

use super::{Model, Models, NoModel, Selection, Task};
use crate::config::Config;

/// The id and the key.
fn described(model: &Model) -> String {
    format!("{} {}", model.id(), model.key.secret.as_ref().map_or("-", ExposeSecret::expose_secret))
}

fn main_of(yaml: &str, env: &str) -> Result<String, NoModel> {
    let config = Config::for_test(yaml, &env.replace(' ', "\n"));
    let models = Models::from_config(&config);
    config.finish().unwrap();
    models.main().map(|model| described(&model))
}

#[test]
fn a_key_goes_only_to_its_own_provider() {
    let both = "OPENROUTER_API_KEY=router OPENAI_API_KEY=openai";
    let moved = &format!("{both} OPENAI_BASE_URL=http://box/v1");
    for (yaml, env, expected) in [
        ("model: m", both, "openrouter:openrouter.ai/api/v1:m router"),
        ("model: m", "OPENAI_API_KEY=openai", "openai-api:api.openai.com/v1:m openai"),
        ("model: m", "HF_TOKEN=hf ZAI_API_KEY=z", "zai:api.z.ai/api/paas/v4:m z"),
        ("model: m", "GLM_API_KEY=z GLM_BASE_URL=https://box/v4", "zai:box/v4:m z"),
        ("model: m\nbase_url: https://openrouter.ai", both, "openrouter:openrouter.ai/api/v1:m router"),
        ("model: m", moved, "custom:box/v1:m openai"),
        ("model: m", "OPENROUTER_API_KEY=router OPENAI_BASE_URL=http://box/v1", "custom:box/v1:m -"),
        ("model: m\nprovider: openrouter", moved, "openrouter:openrouter.ai/api/v1:m router"),
        ("model: {name: m, api_key: own}", both, "openrouter:openrouter.ai/api/v1:m router"),
        ("model: {name: m, api_key: own}", moved, "custom:box/v1:m own"),
        ("model: m\nbase_url: http://other/v1", moved, "custom:other/v1:m -"),
        ("model: m\nbase_url: http://openrouter.ai/api/v1", both, "custom:openrouter.ai/api/v1:m -"),
        ("model: m\nbase_url: https://openrouter.ai.example/v1", both, "custom:openrouter.ai.example/v1:m -"),
        ("model: m\nprovider: openrouter\nbase_url: http://box/v1", both, "openrouter:box/v1:m -"),
        (
            "model: {model: m, provider: custom, base_url: 'https://openrouter.ai/api/v1'}",
            both,
            "openrouter:openrouter.ai/api/v1:m router",
        ),
    ] {
        assert_eq!(main_of(yaml, env).unwrap(), expected, "{yaml} with {env}");
    }
}

#[test]
fn every_spelling_of_the_settings_names_the_same_model() {
    for (yaml, env) in [
        ("model: {default: m, provider: custom, base_url: 'http://box:1/v1'}", ""),
        ("model: {name: ' m ', provider: Ollama, api_base: 'http://box:1/v1/'}", ""),
        ("model: {model: m, provider: auto, api_mode: chat_completions}\nbase_url: http://box:1/v1", ""),
        ("model: m\nbase_url: http://me:pw@box:1/v1/chat/completions?key=k", ""),
        ("model: m\nprovider: vllm", "OPENAI_BASE_URL=http://box:1/v1 PETASOS_INFERENCE_PROVIDER=xai"),
        ("", "OPENAI_BASE_URL=http://box:1/v1 HERMES_INFERENCE_MODEL=m"),
    ] {
        assert_eq!(main_of(yaml, env).unwrap(), "custom:box:1/v1:m -", "{yaml}");
    }
    let config = Config::for_test("model: m\nbase_url: http://box\ncontext_length: '8192'", "");
    let model = Models::from_config(&config).main().unwrap();
    assert_eq!((model.name(), model.context_length()), ("m", Some(8192)));
}

#[test]
fn without_a_usable_model_the_error_says_what_to_set() {
    for (yaml, env, words) in [
        ("", "", "OPENROUTER_API_KEY"),
        ("", "OPENROUTER_API_KEY=k", "model.default"),
        ("model: m", "OPENROUTER_API_KEY=k HERMES_INFERENCE_PROVIDER=deepseek", "DEEPSEEK_API_KEY"),
        ("model: m", "OPENROUTER_API_KEY=k€y", "Paste it again"),
        ("model: m", "GH_TOKEN=k", "No model provider"),
        ("model: m\nprovider: custom", "", "model.base_url"),
        ("model: m\nprovider: nous", "", "NOUS_API_KEY"),
        ("model: m\nprovider: openai-codex", "", "petasos auth add openai-api"),
        ("model: m\nprovider: openruoter", "", "Did you mean openrouter?"),
        ("model: m\nprovider: custom:mine", "", "custom:mine is not supported"),
        ("model: {default: m, api_mode: smoke}", "OPENAI_API_KEY=k", "codex_responses"),
    ] {
        let error = main_of(yaml, env).unwrap_err().to_string();
        assert!(error.contains(words), "{yaml} with {env}: {error}");
    }
}

#[test]
fn bad_values_are_configuration_errors_and_a_withheld_key_is_a_warning() {
    let findings = |yaml: &str| {
        let config = Config::for_test(yaml, "OPENROUTER_API_KEY=k");
        Models::from_config(&config);
        config.finish()
    };
    for yaml in ["base_url: ftp://box", "context_length: 0", "agent: {reasoning_effort: lots}", "model: [a]"]
    {
        assert!(findings(yaml).is_err(), "{yaml}");
    }
    let warnings = findings("model: {default: m, provider: openrouter, base_url: 'http://box'}").unwrap();
    assert!(warnings[0].to_string().contains("model.api_key to ${OPENROUTER_API_KEY}"), "{warnings:?}");
}

#[test]
fn titles_have_a_model_only_when_one_is_set() {
    for (section, expected) in [
        ("{}", None),
        ("{provider: auto, model: '', base_url: '', api_key: '', timeout: 30}", None),
        ("{model: small, enabled: false}", None),
        ("{provider: main}", Some("custom:box/v1:big own")),
        ("{model: small}", Some("custom:box/v1:small own")),
        ("{model: small, provider: custom}", Some("custom:box/v1:small own")),
        ("{model: small, base_url: 'http://other/v1'}", Some("custom:other/v1:small -")),
        ("{model: small, provider: xai}", Some("xai:api.x.ai/v1:small x")),
    ] {
        let yaml = format!(
            "model: {{default: big, base_url: 'http://box/v1', api_key: own}}\nauxiliary: {{title_generation: {section}}}"
        );
        let config = Config::for_test(&yaml, "XAI_API_KEY=x");
        let title = Models::from_config(&config).auxiliary(Task::Title);
        assert_eq!(title.map(|model| described(&model)).as_deref(), expected, "{section}");
        assert_eq!(config.finish().unwrap(), [], "{section}");
    }
}

const NAMED: &str = "providers:\n  Box: {url: 'http://box/v1', key_env: BOX_KEY, default_model: m, models: {m: {context_length: 99}}}\n\
    custom_providers:\n  - {name: My Shed, base_url: 'http://shed/v1', api_key: shed, models: [a, {id: b}]}\n";

#[test]
fn a_named_provider_keeps_its_key_at_its_own_address() {
    for (section, expected) in [
        ("{provider: box}", "custom:box/v1:m box"),
        ("{provider: 'custom:my-shed', default: a}", "custom:shed/v1:a shed"),
        ("{provider: custom, base_url: 'http://shed/v1/', default: a}", "custom:shed/v1:a shed"),
        ("{provider: box, base_url: 'http://other/v1'}", "custom:other/v1:m -"),
        ("{provider: ollama, default: 'q:8b'}", "custom:127.0.0.1:11434/v1:q:8b -"),
    ] {
        assert_eq!(main_of(&format!("{NAMED}model: {section}"), "BOX_KEY=box").unwrap(), expected);
    }
}

#[test]
fn a_selection_takes_nothing_of_the_main_provider_to_another() {
    let yaml =
        format!("{NAMED}model: {{default: big, base_url: 'http://own/v1', api_key: own, context_length: 5}}");
    let config = Config::for_test(&yaml, "OPENROUTER_API_KEY=router");
    let models = Models::from_config(&config);
    assert_eq!(config.finish().unwrap(), []);
    for (written, expected, window) in [
        ("big", "custom:own/v1:big own", Some(5)),
        ("q:8b", "custom:own/v1:q:8b own", None),
        ("custom:q:8b", "custom:own/v1:q:8b own", None),
        ("OpenRouter:a/b:free", "openrouter:openrouter.ai/api/v1:a/b:free router", None),
        ("box:", "custom:box/v1:m -", Some(99)),
        ("custom:my-shed:b", "custom:shed/v1:b shed", None),
        ("vllm:v", "custom:127.0.0.1:8000/v1:v -", None),
    ] {
        let model = models.select(&models.parse(written)).unwrap();
        assert_eq!((described(&model).as_str(), model.context_length()), (expected, window), "{written}");
    }
    assert!(models.change_to(&models.parse("box:m")).is_err(), "the address and key would be lost");
}

#[test]
fn a_price_comes_from_the_settings_or_the_table_and_is_otherwise_unknown() {
    let usage = crate::domain::Usage {
        input: 4_000_000,
        cached_input: 2_000_000,
        cache_write: 1_000_000,
        output: 1_000_000,
    };
    for (section, is_fast, cost) in [
        ("{provider: anthropic, default: claude-haiku-4-5}", false, Some(7.45)),
        ("{provider: openai, default: gpt-4o, price: {input: 1, output: '3'}}", false, Some(7.0)),
        ("{provider: openai, default: gpt-4o}", true, None),
        ("{base_url: 'http://box', default: gpt-4o}", false, None),
    ] {
        let config = Config::for_test(&format!("model: {section}"), "ANTHROPIC_API_KEY=a\nOPENAI_API_KEY=o");
        let selection = Selection { is_fast: Some(is_fast), ..Selection::default() };
        let price = Models::from_config(&config).select(&selection).unwrap().price();
        assert_eq!(price.map(|price| (price.cost(&usage) * 100.0).round() / 100.0), cost, "{section}");
    }
}

#[test]
fn copilot_takes_the_token_of_gh_once_chosen_and_a_wire_by_model() {
    use super::Wire::{Chat, Responses};
    for (name, wire) in
        [("gpt-4.1", Chat), ("gpt-5-mini", Chat), ("gpt-5.2-codex", Responses), ("claude-x", Chat)]
    {
        let config =
            crate::config::Config::for_test(&format!("model: {name}\nprovider: copilot"), "GH_TOKEN=k");
        let model = super::Models::from_config(&config).main().unwrap();
        assert_eq!((model.wire, model.key.setting.as_str()), (wire, "GH_TOKEN"), "{name}");
    }
}
