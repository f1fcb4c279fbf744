//! The real binary against fake platforms and a scripted model. See `docs/testing.md`.

// A test fails by panicking, and so do the helpers that it calls.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod files;
mod harness;
#[path = "../interop/mod.rs"]
mod interop;

mod access;
mod alarms;
mod answering;
mod api;
mod approvals;
mod background;
mod backups;
mod batch;
mod browsing;
mod busy;
#[cfg(target_os = "linux")]
mod chaos;
mod commands;
mod compression;
mod configuration;
mod conformance;
mod context_files;
mod cron;
mod dashboard;
mod dashboard_pages;
mod dashboard_secrets;
mod delegation;
#[cfg(feature = "dingtalk")]
mod dingtalk;
mod discord;
mod doctor;
mod editors;
#[cfg(feature = "email")]
mod email;
mod endurance;
mod exits;
mod fakes;
#[cfg(feature = "feishu")]
mod feishu;
mod groups;
mod home_assistant;
#[cfg(feature = "homeassistant")]
mod home_events;
mod hooks;
mod import;
mod installing_skills;
mod layout;
mod library;
mod limits;
mod live;
mod logs;
#[cfg(feature = "matrix")]
mod matrix;
#[cfg(feature = "mattermost")]
mod mattermost;
mod mcp;
mod mcp_serve;
mod measuring;
mod media;
mod memory;
mod monitoring;
mod other_machines;
mod people;
mod plugins;
mod providers;
#[cfg(feature = "qq")]
mod qq;
mod recall;
mod recall_services;
mod receiving;
mod reloads;
mod rendering;
mod resets;
mod restarts;
#[cfg(target_os = "linux")]
mod sandbox;
mod saved_files;
mod scripts;
mod search;
mod send;
mod sending;
mod service;
mod settings;
mod setup;
mod shell;
#[cfg(feature = "signal")]
mod signal;
mod skills;
mod slack;
mod sms;
mod spend;
mod streams;
mod studio;
mod telegram;
mod terminal;
mod terminal_chat;
mod tools;
mod toolsets;
mod upgrades;
mod web;
mod webhooks;
mod whatsapp;
