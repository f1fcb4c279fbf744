//! What a message holds besides its text: a file, or something to describe in brackets.

use petasos_adapter::http::items;
use petasos_adapter::{Attachment, MediaKind};
use serde_json::Value;

/// How the fields of service messages begin. Nobody wrote those, so they get no answer.
const SERVICE_FIELDS: &str = "boost_added channel_chat_created chat_background_set chat_owner_ chat_shared \
    checklist_tasks_ connected_website delete_chat_photo direct_message_price_changed forum_topic_ \
    general_forum_topic_ gift giveaway_completed giveaway_created group_chat_created left_chat_member \
    managed_bot_created message_auto_delete_timer_changed migrate_ new_chat_ paid_message_price_changed \
    passport_data pinned_message poll_option_ proximity_alert_triggered refunded_payment successful_payment \
    suggested_post_approv suggested_post_declined suggested_post_paid suggested_post_refunded \
    supergroup_chat_created unique_gift users_shared video_chat_ write_access_allowed";

/// Field, kind, and the name of a file that has none. An animation is also listed as a document.
const FILES: [(&str, MediaKind, &str); 7] = [
    ("photo", MediaKind::Image, "photo.jpg"),
    ("voice", MediaKind::Voice, "voice.ogg"),
    ("audio", MediaKind::Audio, "audio.mp3"),
    ("video", MediaKind::Video, "video.mp4"),
    ("video_note", MediaKind::Video, "video-note.mp4"),
    ("animation", MediaKind::Video, "animation.mp4"),
    ("document", MediaKind::Document, "document"),
];

pub(super) fn is_service(message: &Value) -> bool {
    let mut fields = message.as_object().into_iter().flat_map(|fields| fields.keys());
    fields.any(|field| SERVICE_FIELDS.split(' ').any(|start| field.starts_with(start)))
}

/// The name that Telegram shows for a user or a chat.
pub(super) fn name(who: &Value) -> Option<String> {
    let full_name = joined([&who["first_name"], &who["last_name"]], " ");
    let names = [text(&who["title"]), &full_name, text(&who["username"])];
    names.into_iter().find(|name| !name.is_empty()).map(str::to_owned)
}

pub(super) fn origin(origin: &Value) -> Option<String> {
    let known = ["sender_user", "sender_chat", "chat"].iter().find_map(|key| name(&origin[key]));
    known.or_else(|| origin["sender_user_name"].as_str().map(str::to_owned))
}

pub(super) fn attachment(message: &Value) -> Option<Attachment> {
    let (file, kind, default_name) =
        FILES.into_iter().find_map(|(field, kind, name)| Some((message.get(field)?, kind, name)))?;
    let area = |size: &&Value| {
        size["width"].as_u64().unwrap_or(0).saturating_mul(size["height"].as_u64().unwrap_or(0))
    };
    let file = items(file).iter().max_by_key(area).unwrap_or(file);
    // A picture that was sent "as a file" is still a picture.
    let is_picture = matches!(text(&file["mime_type"]), "image/jpeg" | "image/png" | "image/webp");
    Some(Attachment {
        source: file["file_id"].as_str()?.to_owned(),
        kind: if is_picture { MediaKind::Image } else { kind },
        name: file["file_name"].as_str().unwrap_or(default_name).to_owned(),
        size: file["file_size"].as_u64(),
    })
}

/// Describes content that is neither text nor a file.
pub(super) fn content(message: &Value) -> Option<String> {
    if let Some(rich) = message.get("rich_message").filter(|_| message.get("text").is_none()) {
        let mut written = String::new();
        rich_text(rich, &mut written);
        // The bracket keeps a leading slash from reading as a command.
        return Some(format!("[formatted message]\n{}", written.trim()));
    }
    message.as_object()?.iter().find_map(|(field, value)| {
        let details = match field.as_str() {
            // A venue repeats its location as a field of the message.
            "location" if message.get("venue").is_none() => place(value),
            "venue" => format!(
                "{}, at {}",
                joined([&value["title"], &value["address"]], ", "),
                place(&value["location"])
            ),
            "sticker" => text(&value["emoji"]).to_owned(),
            "contact" => format!("{}, {}", name(value).unwrap_or_default(), text(&value["phone_number"])),
            "dice" => format!("{} shows {}", text(&value["emoji"]), value["value"]),
            "poll" => {
                let options = joined(items(&value["options"]).iter().map(|option| &option["text"]), "; ");
                format!("{} Options: {options}", text(&value["question"]))
            }
            "checklist" => {
                let tasks: Vec<_> = items(&value["tasks"]).iter().map(task).collect();
                format!("{}: {}", text(&value["title"]), tasks.join("; "))
            }
            "game" | "invoice" => joined([&value["title"], &value["description"]], ", "),
            "story" => format!("by {}, which bots cannot open", name(&value["chat"])?),
            "paid_media" => "bots cannot open it".to_owned(),
            "giveaway" | "giveaway_winners" => text(&value["prize_description"]).to_owned(),
            "web_app_data" => text(&value["data"]).to_owned(),
            _ => return None,
        };
        let colon = if details.is_empty() { "" } else { ": " };
        Some(format!("[{}{colon}{details}]", field.replace('_', " ")))
    })
}

/// The one task or poll option of `source` that `reply` answers.
pub(super) fn chosen_item<'a>(reply: &Value, source: &'a Value) -> Option<&'a str> {
    let find = |list: &'a Value, key: &str, field: &str| {
        let id = reply.get(field)?;
        items(list).iter().find(|item| item[key] == *id)?["text"].as_str()
    };
    find(&source["checklist"]["tasks"], "id", "reply_to_checklist_task_id")
        .or_else(|| find(&source["poll"]["options"], "persistent_id", "reply_to_poll_option_id"))
}

fn place(location: &Value) -> String {
    let live = if location.get("live_period").is_some() { " (live; later moves are not shown)" } else { "" };
    format!("latitude {}, longitude {}{live}", location["latitude"], location["longitude"])
}

fn task(task: &Value) -> String {
    let done = task["completion_date"].as_i64().is_some_and(|date| date != 0);
    format!("{}{}", text(&task["text"]), if done { " (done)" } else { "" })
}

/// The words of a rich message, a block to a line. The JSON parser has bounded the depth.
fn rich_text(node: &Value, written: &mut String) {
    match node {
        Value::String(text) => written.push_str(text),
        Value::Array(nodes) => nodes.iter().for_each(|node| rich_text(node, written)),
        Value::Object(_) => {
            for field in ["summary", "text", "expression", "alternative_text", "caption", "credit"] {
                rich_text(&node[field], written);
            }
            if let Some(url) = node["url"].as_str() {
                written.push_str(&format!(" ({url})"));
            }
            for line in ["blocks", "items", "cells"].iter().flat_map(|field| items(&node[field])) {
                if !written.ends_with('\n') {
                    written.push('\n');
                }
                let cells = line.as_array().map_or(std::slice::from_ref(line), Vec::as_slice);
                for (column, cell) in cells.iter().enumerate() {
                    written.push_str(if column > 0 { " | " } else { "" });
                    rich_text(cell, written);
                }
            }
        }
        _ => {}
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn joined<'a>(values: impl IntoIterator<Item = &'a Value>, separator: &str) -> String {
    values.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator)
}
