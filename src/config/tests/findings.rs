//! What `finish` says about settings that nobody read.

use secrecy::SecretString;

use super::*;

#[test]
fn an_unknown_key_is_named_with_the_nearest_known_one() {
    let file =
        "agent:\n  max_turn: 4\n  idle_minutes: 5\nDisplay:\n  a: 1\nagent.max_turns: 4\nweather: fine\n";
    let config = Config::for_test(file, "");
    for key in ["agent.max_turns", "session_reset.idle_minutes"] {
        assert_eq!(config.get::<u32>(key), None);
    }
    assert_eq!(
        warnings(&config),
        [
            "config.yaml:2: agent.max_turn: unknown key; did you mean `max_turns`?",
            "config.yaml:3: agent.idle_minutes: unknown key; did you mean `session_reset.idle_minutes`?",
            "config.yaml:4: Display: unknown key; did you mean `display`?",
            "config.yaml:6: agent.max_turns: unknown key; write each part of a dotted name on its own line, \
             indented below the last",
            "config.yaml:7: weather: unknown key, which has no effect",
        ]
    );
}

#[test]
fn what_only_hermes_has_is_unsupported_and_a_whole_section_takes_one_line() {
    let file = "_config_version: 33\nkanban: {failure_limit: 2, auto_decompose: true}\n\
                display: {skin: mono, compact: true}\nagent: {max_turns: 4, service_tier: fast}\n\
                telegram: {extra: {rich_drafts: true}}\nhoncho: {}";
    let config = Config::for_test(file, "");
    assert_eq!(config.first(&["display.width", "agent.max_turns"]), Some(4_u32));
    assert_eq!(config.platform("telegram").get::<bool>("enabled", None), None);
    let expected = ["2: kanban", "3: display", "4: agent.service_tier", "5: telegram.extra.rich_drafts"]
        .map(|place| format!("config.yaml:{place}: this Hermes setting is not supported, and has no effect"));
    assert_eq!(warnings(&config), expected);
}

#[test]
fn variables_are_named_only_if_they_seem_meant_for_us() {
    let env = "TELEGRAM_TOKEN=1\nOPENROUTR_API_KEY=1\nDISCORD_BOT_TOKEN=1\nTELEGRAM_PROXY=1\nxai_api_key=1\n\
               EXA_API_KEY=1\nDISCORD_ALLOWED_USERS=1\nWHATSAPP_ENABLED=false\nSLACK_BOT_TOKEN=\nMY_SCRIPT=1";
    let config = Config::for_test("", env);
    for name in ["TELEGRAM_BOT_TOKEN", "OPENROUTER_API_KEY", "XAI_API_KEY"] {
        assert_eq!(config.var::<String>(name), None);
    }
    assert_eq!(
        warnings(&config),
        [
            ".env:1: TELEGRAM_TOKEN: unknown variable; did you mean `TELEGRAM_BOT_TOKEN`?",
            ".env:2: OPENROUTR_API_KEY: unknown variable; did you mean `OPENROUTER_API_KEY`?",
            ".env:3: DISCORD_BOT_TOKEN: the platform `discord` is not supported, so this has no effect",
            ".env:4: TELEGRAM_PROXY: this variable is not supported, and has no effect",
            ".env:5: xai_api_key: unknown variable; did you mean `XAI_API_KEY`?",
        ]
    );
}

#[test]
fn platforms_and_providers_that_only_hermes_has_are_named_by_their_variables() {
    let env = "WECOM_BOT_ID=1\nFIREWORKS_API_KEY=1\nNOVITA_API_KEY=1";
    let config = Config::for_test("api_key: ${NOVITA_API_KEY}\nplatforms: {line: {enabled: true}}", env);
    assert!(config.get::<SecretString>("api_key").is_some());
    assert_eq!(config.platform("telegram").get::<bool>("enabled", None), None);
    assert_eq!(
        warnings(&config),
        [
            ".env:1: WECOM_BOT_ID: the platform `wecom` is not supported, so this has no effect",
            ".env:2: FIREWORKS_API_KEY: this Hermes variable has no effect, unless a setting names it",
            "config.yaml:2: platforms.line: this Hermes setting is not supported, and has no effect",
        ]
    );
}

#[test]
fn a_reference_to_nothing_is_never_used_as_a_secret() {
    let config = Config::for_test("api_key: ${KEY}\ncommand: echo ${i}\nport: ${PORT}", "");
    assert!(config.get::<SecretString>("api_key").is_none());
    assert_eq!(text(&config, "command"), "echo ${i}");
    assert_eq!(
        warnings(&config)[0],
        "config.yaml:1: api_key: refers to KEY, which is not set; set it in .env"
    );
    assert_eq!(config.get::<u16>("port"), None);
    assert_eq!(errors(&config), ["config.yaml:3: port: refers to PORT, which is not set; set it in .env"]);
}

#[test]
fn a_feature_s_own_complaints_get_a_place_and_lose_their_secrets() {
    let config = Config::for_test("\nmodel:\n  provider: odd", "HERMES_X=1\nA_KEY=sk-very-secret");
    config.reject("model.default", "name a model");
    config.reject("model.provider", "cannot use\nsk-very-secret");
    config.reject("PETASOS_X", "too small");
    assert_eq!(
        errors(&config),
        [
            ".env:1: HERMES_X: too small",
            "config.yaml:2: model.default: name a model",
            "config.yaml:3: model.provider: cannot use [masked-secret]",
        ]
    );
}
