//! The names that Hermes 0.19 knows, to tell a setting that we lack from a misspelt one.

/// Each row is a section and the keys in it. `*` stands for any one name.
const KEYS: &[(&str, &str)] = &[
    (
        "",
        "agent always_log_local approvals auxiliary base_url bedrock browser checkpoints code_execution \
         command_allowlist compression computer_use context context_file_max_chars context_length \
         credential_pool_strategies cron curator custom_providers dashboard delegation desktop display \
         fallback_model fallback_providers file_read_max_chars filter_silence_narration gateway goals \
         group_sessions_per_user honcho hooks hooks_auto_accept human_delay image_gen kanban \
         known_plugin_toolsets logging lsp max_concurrent_sessions max_live_sessions max_turns mcp \
         mcp_discovery_timeout mcp_servers memory moa model model_catalog multiplex_profiles network \
         onboarding openrouter paste_collapse_char_threshold paste_collapse_threshold \
         paste_collapse_threshold_fallback personalities platform_hints platform_toolsets platforms \
         plugins prefill_messages_file privacy profile_routes prompt_caching provider providers \
         quick_commands require_mention reset_triggers secrets security session_reset sessions skills \
         smart_model_routing streaming stt stt_echo_transcripts terminal thread_sessions_per_user \
         timezone tool_loop_guardrails tool_output tools toolsets tts unauthorized_dm_behavior updates \
         vertex video_gen voice web x_search",
    ),
    (
        "agent",
        "api_max_retries clarify_timeout coding_context coding_instructions disabled_toolsets \
         environment_hint environment_probe gateway_auto_continue_freshness gateway_notify_interval \
         gateway_timeout gateway_timeout_warning image_input_mode intent_ack_continuation \
         local_stream_stale_timeout max_turns max_verify_nudges parallel_tool_call_guidance personalities \
         reasoning_effort reasoning_overrides restart_drain_timeout service_tier system_prompt \
         task_completion_guidance tool_use_enforcement verify_guidance verify_on_stop",
    ),
    ("approvals", "cron_mode deny destructive_slash_confirm mcp_reload_confirm mode timeout"),
    (
        "auxiliary",
        "approval background_review compression curator goal_judge kanban_decomposer mcp \
         memory_query_rewrite moa_aggregator moa_reference monitor profile_describer skills_hub \
         title_generation transient_retries triage_specifier tts_audio_tags vision web_extract",
    ),
    (
        "auxiliary.*",
        "api_key base_url download_timeout enabled extra_body language model provider reasoning_effort \
         timeout",
    ),
    ("bedrock", "discovery guardrail region"),
    (
        "browser",
        "allow_private_urls allow_unsafe_evaluate auto_local_for_private_urls camofox cdp_url \
         command_timeout dialog_policy dialog_timeout_s engine headed inactivity_timeout record_sessions \
         restrict_evaluate",
    ),
    (
        "checkpoints",
        "auto_prune delete_orphans enabled max_file_size_mb max_snapshots max_total_size_mb \
         min_interval_hours retention_days",
    ),
    ("code_execution", "max_tool_calls mode timeout"),
    (
        "compression",
        "abort_on_summary_failure codex_app_server_auto codex_gpt55_autoraise \
         codex_gpt55_autoraise_notice enabled hygiene_hard_message_limit in_place protect_first_n \
         protect_last_n target_ratio threshold",
    ),
    (
        "cron",
        "chronos max_parallel_jobs mirror_delivery output_retention provider session_db_timeout_seconds \
         wrap_response",
    ),
    (
        "dashboard",
        "basic_auth compute_host_heartbeat_secs compute_host_respawn_max drain_auth oauth \
         show_token_analytics theme turn_isolation",
    ),
    (
        "delegation",
        "api_key api_mode base_url child_timeout_seconds inherit_mcp_toolsets max_concurrent_children \
         max_iterations max_spawn_depth max_summary_chars model orchestrator_enabled provider \
         reasoning_effort subagent_auto_approve",
    ),
    (
        "display",
        "bell_on_complete busy_input_mode busy_steer_ack_enabled cli_refresh_interval compact \
         copy_shortcut credits_notices ephemeral_system_ttl file_mutation_verifier \
         final_response_markdown friendly_tool_labels inline_diffs interface interim_assistant_messages \
         language memory_notifications persist_prompts persistent_output persistent_output_max_lines \
         personality pet platforms reasoning_full reasoning_style resume_display resume_exchanges \
         resume_max_assistant_chars resume_max_assistant_lines resume_max_user_chars \
         resume_skip_tool_only runtime_footer show_commentary show_cost show_reasoning skin \
         status_phrases streaming timestamp_format timestamps tool_preview_length tool_progress \
         tool_progress_command tool_progress_grouping tool_progress_overrides tui_agents_nudge \
         tui_auto_resume_recent tui_status_indicator turn_completion_explainer user_message_preview",
    ),
    ("display.platforms.*", "show_reasoning streaming tool_preview_length tool_progress"),
    (
        "gateway",
        "api_server delivery_ledger max_inbound_media_bytes media_delivery_allow_dirs message_timestamps \
         platform_connect_timeout respawn_storm restart_loop_guard scale_to_zero strict \
         trust_recent_files trust_recent_files_seconds write_sessions_json",
    ),
    ("logging", "backup_count level max_size_mb"),
    ("mcp_servers.*", "args auth command connect_timeout enabled env headers timeout tools transport url"),
    (
        "memory",
        "memory_char_limit memory_enabled nudge_interval provider user_char_limit user_profile_enabled \
         write_approval",
    ),
    ("model", "api_base api_key api_mode base_url context_length default max_tokens model name provider"),
    (
        "platforms.*",
        "allow_admin_from allow_from api_key channel_overrides channel_prompts channel_skill_bindings \
         cron_continuable_surface dm_policy enabled extra free_response_channels \
         gateway_restart_notification group_allow_admin_from group_allow_from group_policy \
         group_user_allowed_commands home_channel mention_patterns notice_delivery reply_in_thread \
         reply_prefix reply_to_mode require_mention token typing_indicator typing_status_text \
         unauthorized_dm_behavior user_allowed_commands",
    ),
    ("platforms.*.home_channel", "chat_id name platform thread_id"),
    (
        "platforms.discord",
        "allow_any_attachment allowed_channels approval_mentions auto_thread bots_require_inline_mention \
         dm_role_auth_guild history_backfill history_backfill_limit ignored_channels max_attachment_bytes \
         missed_message_backfill no_thread_channels reactions server_actions thread_require_mention \
         voice_fx websocket_heartbeat_ack_max_age_seconds websocket_liveness_failure_threshold \
         websocket_liveness_interval_seconds websocket_max_latency_seconds",
    ),
    ("platforms.dingtalk", "allowed_users card_template_id webhook_url"),
    ("platforms.matrix", "allowed_rooms free_response_rooms"),
    ("platforms.mattermost", "allowed_channels"),
    ("platforms.slack", "allowed_channels strict_mention"),
    (
        "platforms.telegram",
        "allowed_chats allowed_topics base_file_url base_url exclusive_bot_mentions free_response_chats \
         group_allowed_chats ignored_threads local_mode observe_unmentioned_group_messages reactions \
         rich_drafts rich_messages",
    ),
    ("privacy", "redact_pii"),
    (
        "providers.*",
        "api api_key api_key_env api_mode base_url context_length default_model discover_models \
         extra_body extra_headers key_env model models name provider rate_limit_delay \
         request_timeout_seconds ssl_ca_cert ssl_verify stale_timeout_seconds transport url",
    ),
    ("quick_commands.*", "command target type"),
    (
        "security",
        "acked_advisories allow_lazy_installs allow_private_urls redact_secrets tirith_enabled \
         tirith_fail_open tirith_path tirith_timeout website_blocklist",
    ),
    ("session_reset", "at_hour bg_process_max_age_hours idle_minutes mode notify notify_exclude_platforms"),
    ("sessions", "auto_prune min_interval_hours retention_days vacuum_after_prune write_json_snapshots"),
    (
        "skills",
        "disabled external_dirs guard_agent_created inline_shell inline_shell_timeout template_vars \
         write_approval",
    ),
    ("streaming", "buffer_threshold cursor edit_interval enabled fresh_final_after_seconds mode transport"),
    ("stt", "deepinfra echo_transcripts elevenlabs enabled groq local mistral openai provider"),
    (
        "terminal",
        "auto_source_bashrc backend container_cpu container_disk container_memory container_persistent \
         cwd daemon_term_grace_seconds daytona_image docker_env docker_extra_args docker_forward_env \
         docker_image docker_mount_cwd_to_workspace docker_network docker_run_as_host_user docker_volumes \
         env_passthrough home_mode modal_image modal_mode persistent_shell shell_init_files \
         singularity_image timeout",
    ),
    ("tool_loop_guardrails", "hard_stop_after hard_stop_enabled warn_after warnings_enabled"),
    ("tool_output", "max_bytes max_line_length max_lines"),
    ("tts", "deepinfra edge elevenlabs gemini kittentts minimax mistral neutts openai piper provider xai"),
    ("tts.*", "max_text_length model speed voice voice_id"),
    ("tts.providers.*", "max_text_length voice_compatible"),
    ("voice", "auto_tts beep_enabled max_recording_seconds record_key silence_duration silence_threshold"),
    ("web", "backend extract_backend extract_char_limit search_backend"),
];

/// Top-level keys that may also stand under `gateway`.
const UNDER_GATEWAY: &str = "group_sessions_per_user platforms quick_commands session_reset streaming thread_sessions_per_user unauthorized_dm_behavior";

/// Each platform's section name, the prefix of its variables, and the variables that switch it on.
pub(super) const PLATFORMS: &[(&str, &str, &[&str])] = &[
    ("api_server", "API_SERVER_", &["API_SERVER_KEY"]),
    ("dingtalk", "DINGTALK_", &["DINGTALK_CLIENT_SECRET"]),
    ("discord", "DISCORD_", &["DISCORD_BOT_TOKEN"]),
    ("email", "EMAIL_", &["EMAIL_PASSWORD"]),
    ("feishu", "FEISHU_", &["FEISHU_APP_SECRET"]),
    ("homeassistant", "HASS_", &["HASS_TOKEN"]),
    ("matrix", "MATRIX_", &["MATRIX_ACCESS_TOKEN", "MATRIX_PASSWORD"]),
    ("mattermost", "MATTERMOST_", &["MATTERMOST_TOKEN"]),
    ("qqbot", "QQ_", &["QQ_CLIENT_SECRET"]),
    ("signal", "SIGNAL_", &["SIGNAL_ACCOUNT"]),
    ("slack", "SLACK_", &["SLACK_BOT_TOKEN"]),
    ("sms", "SMS_", &["TWILIO_AUTH_TOKEN"]),
    ("telegram", "TELEGRAM_", &["TELEGRAM_BOT_TOKEN"]),
    ("webhook", "WEBHOOK_", &["WEBHOOK_ENABLED"]),
    ("whatsapp", "WHATSAPP_", &["WHATSAPP_ENABLED"]),
    ("whatsapp_cloud", "WHATSAPP_CLOUD_", &["WHATSAPP_CLOUD_ACCESS_TOKEN"]),
    // No build has these.
    ("bluebubbles", "BLUEBUBBLES_", &["BLUEBUBBLES_SERVER_URL"]),
    ("google_chat", "GOOGLE_CHAT_", &["GOOGLE_CHAT_PROJECT_ID", "GOOGLE_CHAT_SERVICE_ACCOUNT_JSON"]),
    ("irc", "IRC_", &["IRC_SERVER"]),
    ("line", "LINE_", &["LINE_CHANNEL_ACCESS_TOKEN"]),
    ("msgraph_webhook", "MSGRAPH_WEBHOOK_", &["MSGRAPH_WEBHOOK_ENABLED"]),
    ("ntfy", "NTFY_", &["NTFY_TOPIC"]),
    ("photon", "PHOTON_", &["PHOTON_PROJECT_ID"]),
    ("raft", "RAFT_", &["RAFT_PROFILE"]),
    ("relay", "GATEWAY_RELAY_", &["GATEWAY_RELAY_URL"]),
    ("simplex", "SIMPLEX_", &["SIMPLEX_WS_URL"]),
    ("teams", "TEAMS_", &["TEAMS_CLIENT_ID"]),
    ("wecom", "WECOM_", &["WECOM_BOT_ID"]),
    ("wecom_callback", "WECOM_CALLBACK_", &["WECOM_CALLBACK_CORP_ID"]),
    ("weixin", "WEIXIN_", &["WEIXIN_TOKEN"]),
    ("yuanbao", "YUANBAO_", &["YUANBAO_APP_SECRET"]),
];

/// Variables that by themselves give Hermes a model provider, a browser or `sudo`.
const SWITCHES: &str = "ALIBABA_CODING_PLAN_API_KEY ARCEEAI_API_KEY AZURE_FOUNDRY_API_KEY BROWSERBASE_API_KEY \
    BROWSER_USE_API_KEY CAMOFOX_URL CLAUDE_CODE_OAUTH_TOKEN DEEPINFRA_API_KEY FIREWORKS_API_KEY GMI_API_KEY \
    KILOCODE_API_KEY KIMI_CN_API_KEY KIMI_CODING_API_KEY LM_API_KEY MINIMAX_CN_API_KEY NOVITA_API_KEY \
    OPENCODE_GO_API_KEY OPENCODE_ZEN_API_KEY STEPFUN_API_KEY SUDO_PASSWORD TOKENHUB_API_KEY UPSTAGE_API_KEY \
    XIAOMI_API_KEY Z_AI_API_KEY";

pub(super) fn is_switch(variable: &str) -> bool {
    SWITCHES.split_whitespace().any(|listed| listed == variable)
}

/// The Cargo feature of a platform that a build can leave out.
pub(super) fn feature(platform: &str) -> Option<&str> {
    match platform {
        "qqbot" => Some("qq"),
        "whatsapp_cloud" => Some("whatsapp"),
        "dingtalk" | "email" | "feishu" | "homeassistant" | "matrix" | "mattermost" | "signal" | "sms" => {
            Some(platform)
        }
        _ => None,
    }
}

pub(super) fn may_be_under_gateway(name: &str) -> bool {
    UNDER_GATEWAY.split_whitespace().any(|listed| listed == name)
}

/// The keys that Hermes reads in a section, which is given as its path of names.
pub(super) fn keys_in(section: &[&str]) -> Vec<&'static str> {
    let is_platform = |name: &str| PLATFORMS.iter().any(|(platform, ..)| *platform == name);
    let section: &[&str] = match section {
        ["gateway", name, ..] if may_be_under_gateway(name) => return keys_in(&section[1..]),
        ["platforms", name, "extra"] | [name] | [name, "extra"] if is_platform(name) => &["platforms", name],
        [name, "home_channel"] if is_platform(name) => &["platforms", name, "home_channel"],
        ["custom_providers" | "fallback_providers" | "fallback_model"] => &["providers", "*"],
        _ => section,
    };
    let matches = |pattern: &str| {
        let names = || pattern.split_terminator('.');
        names().count() == section.len()
            && names().zip(section).all(|(wanted, name)| wanted == "*" || wanted == *name)
    };
    let rows = KEYS.iter().filter(|(pattern, _)| matches(pattern));
    let mut keys: Vec<_> = rows.flat_map(|(_, keys)| keys.split_whitespace()).collect();
    match section {
        [] | ["platforms"] | ["display", "platforms"] | ["platform_toolsets"] => {
            keys.extend(PLATFORMS.iter().map(|(name, ..)| *name));
        }
        ["gateway"] => keys.extend(UNDER_GATEWAY.split_whitespace()),
        _ => {}
    }
    keys
}
